package terminal

import (
	"bytes"
	"errors"
	"regexp"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/wire"
)

const (
	ctrlD = 0x04
	ctrlZ = 0x1a
)

// Ctrl-Z as terminals send it to programs that ask for the kitty or xterm keyboard protocol.
var encodedCtrlZ = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\x1b\[(122[:;][0-9:;]*u|27;5;122~)`) })

// foreground reports whether we may read and change the terminal without being stopped for it.
func foreground() bool {
	group, err := unix.IoctlGetInt(0, unix.TIOCGPGRP)
	return err != nil || group == unix.Getpgrp()
}

// relayKeys passes on what the user types while room is in the foreground.
func (c *Console) relayKeys() {
	// A shell sends no signal when it brings a running job to the foreground.
	const recheck = 200 * time.Millisecond
	keys := make([]byte, 4096)
	for {
		ready, _ := posix.Readable(0, int(recheck.Milliseconds()))
		c.mu.Lock()
		released := c.released
		c.makeRaw()
		c.mu.Unlock()
		switch {
		case released:
			return
		case !ready:
			continue
		case !foreground():
			time.Sleep(recheck)
			continue
		}
		n, err := unix.Read(0, keys)
		if errors.Is(err, unix.EINTR) || errors.Is(err, unix.EAGAIN) {
			continue
		}
		if err != nil || n == 0 && !term.IsTerminal(0) { // hung up
			return
		}
		if i := c.detachKey.index(keys[:max(n, 0)]); i >= 0 {
			_, _ = c.terminal.Write(keys[:i])
			close(c.detached)
			return
		}
		if _, err := c.terminal.Write(c.typed(keys[:n])); err != nil {
			return
		}
	}
}

func (c *Console) typed(keys []byte) []byte {
	if !c.interactive && !bytes.HasSuffix(keys, []byte("\n")) {
		return append(keys, ctrlD) // which our own terminal took to end the read
	}
	if bytes.IndexByte(keys, ctrlZ) >= 0 || bytes.Contains(keys, []byte("122")) && encodedCtrlZ().Match(keys) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.suspendKey = true
	}
	return keys
}

func (c *Console) makeRaw() {
	if c.interactive && c.saved == nil && !c.released && foreground() {
		c.saved, _ = term.MakeRaw(0) // if it cannot be set, there is nothing to restore
	}
}

func (c *Console) restore() {
	if c.saved != nil && foreground() {
		_ = term.Restore(0, c.saved) // fails only if the terminal is gone
	}
	c.saved = nil
}

// Resume takes the terminal, again after a stop: the shell will have put back its own mode.
func (c *Console) Resume() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.restore()
	c.makeRaw()
}

// Release gives the terminal back as it was found, whatever the command left switched on.
func (c *Console) Release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if undo := c.screenModes.undo(); undo != "" && !c.released {
		_, _ = c.screen.WriteString(undo)
	}
	c.released = true
	c.restore()
}

// SuspendTyped reports whether the user has typed Ctrl-Z since the last stop.
func (c *Console) SuspendTyped() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.suspendKey
}

// Suspend shows the output that came before the command stopped, then stops this process as a job.
// It returns when that is continued.
func (c *Console) Suspend(stopped wire.Stopped) {
	for attempts := 1000; attempts > 0 && c.shown.Load() < stopped.Shown; attempts-- {
		time.Sleep(time.Millisecond)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.restore()
	// A typed Ctrl-Z is meant for the whole job, such as a script that runs room. A command that stops
	// itself stops room alone, because other processes are not the room's to stop.
	stop(c.suspendKey)
	c.suspendKey = false
	c.makeRaw()
}
