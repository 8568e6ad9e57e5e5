package terminal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"golang.org/x/term"

	"github.com/agent-room/room/internal/wire"
)

// A Key is a character that is typed with Ctrl.
type Key byte

// ParseKey reads ctrl-X.
func ParseKey(name string) (Key, error) {
	letter, ok := strings.CutPrefix(strings.ToLower(name), "ctrl-")
	if !ok || len(letter) != 1 || !strings.ContainsAny(letter, `abcdefgklnopqrstuvwxyz\]^_`) { // the others are Enter, Tab and so on
		return 0, fmt.Errorf(`%.40q is no key to detach with; write one like ctrl-q or 'ctrl-\'`, name)
	}
	return Key(letter[0]), nil
}

// index finds the key as terminals send it plainly, and in the kitty and xterm keyboard protocols.
func (k Key) index(keys []byte) int {
	for i := range keys {
		if k != 0 && (keys[i] == byte(k)&0x1f || keys[i] == 0x1b && k.encodedAt(keys[i:])) {
			return i
		}
	}
	return -1
}

func (k Key) encodedAt(keys []byte) bool {
	const capsLock, numLock = 64, 128
	for _, ctrl := range []int{5, 5 + capsLock, 5 + numLock, 5 + capsLock + numLock} {
		for _, form := range []string{"\x1b[%d;%du", "\x1b[%d;%d:1u", "\x1b[27;%[2]d;%[1]d~"} {
			if bytes.HasPrefix(keys, fmt.Appendf(nil, form, k, ctrl)) {
				return true
			}
		}
	}
	return false
}

// ErrDetached ends an Attach while the command goes on.
var ErrDetached = errors.New("detached")

// Attach shows a Detached at the other end of the session, until its command ends or the user leaves. It
// passes on no signal, so the command outlives this terminal.
func (c *Console) Attach(ctx context.Context, session *wire.Session, detach Key) (status uint8, err error) {
	c.detachKey, c.detached = detach, make(chan struct{})
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH, syscall.SIGCONT)
	defer signal.Stop(resized)
	var start wire.Start
	c.Describe(&start)
	control, err := session.Open()
	if err != nil {
		return 0, err
	}
	if err := errors.Join(c.Connect(session), wire.Send(control, start)); err != nil {
		return 0, err
	}
	defer c.Release()
	drained, ended := c.Relay(), make(chan *uint8, 1)
	go func() {
		event, _ := wire.Receive[wire.Event](control, wire.MaxGuestMessage) // with none, another viewer has taken over
		<-drained
		ended <- event.Exited
	}()
	for {
		select {
		case <-resized:
			c.Resume()
			_ = wire.Send(control, wire.Order{Resize: new(c.Size())}) // a failure shows as the end
		case status := <-ended:
			if status == nil {
				return 0, ErrDetached
			}
			return *status, nil
		case <-c.detached:
			session.Close()
			<-drained
			return 0, ErrDetached
		case <-ctx.Done():
			return 0, context.Cause(ctx)
		}
	}
}

// Show writes what a command once wrote to its terminal, and then undoes what that left switched on.
// A terminal gets it through the filter.
func Show(w *os.File, output []byte) error {
	if term.IsTerminal(int(w.Fd())) {
		filter := newFilter()
		output = filter.Append(nil, output)
	}
	var m modes
	m.watch(output)
	_, err := w.Write(append(output, m.undo()...))
	return err
}
