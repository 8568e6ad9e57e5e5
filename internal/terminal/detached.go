package terminal

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/agent-room/room/internal/wire"
)

const (
	// Scrollback is how much of a detached command's output a new viewer gets.
	Scrollback = 256 << 10
	// A viewer that takes nothing for this long is dropped, or the command would wait with it.
	viewerPatience = 5 * time.Second
)

// Questions that programs ask a terminal. Shown again later, their answers would arrive as typing.
var questions = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\x1b\[([>=]?0?c|\??[0-9]+n|\?u|>0?q|\??[0-9]+\$p|(1[14689]|2[01])t)|\x1b\][0-9;a-z]*\?(\x07|\x1b\\)|\x1bP[+$]q[^\x1b]*\x1b\\|\x1b\]52;[^\x07\x1b]*(\x07|\x1b\\)`)
})

// Some programs do not start until these are answered: where the cursor is, and what the terminal is.
var standInAnswers = map[string]string{"\x1b[6n": "\x1b[1;1R", "\x1b[c": "\x1b[?62c", "\x1b[0c": "\x1b[?62c"}

// A Detached is the terminal of a command that runs in the background. One viewer at a time can attach to it.
type Detached struct {
	terminal *wire.Stream
	copy     io.Writer     // gets all of the output
	input    io.ReadCloser // if set, the command reads this in place of the terminal
	pipe     *wire.Stream  // which carries input

	mu      sync.Mutex
	size    wire.Size
	output  []byte
	earlier modes // as the output that has been dropped left them
	viewer  *viewer
	status  *uint8
}

type viewer struct{ control, screen *wire.Stream }

// Detached returns a terminal for a command in the background. It has the size of c's terminal, if c has one.
func (c *Console) Detached() *Detached {
	return &Detached{copy: io.Discard, input: c.kept, size: cmp.Or(c.Size(), wire.Size{Rows: 24, Cols: 80})}
}

// CopyTo says, before Relay, where all of the output goes besides. Failures of w are ignored.
func (d *Detached) CopyTo(w io.Writer) { d.copy = w }

// Describe fills in what the guest must know of the streams.
func (d *Detached) Describe(start *wire.Start) {
	start.Stdio = [3]wire.Descriptor{wire.Terminal, wire.Terminal, wire.Terminal}
	if d.input != nil {
		start.Stdio[0] = wire.Pipe
	}
	start.Terminal = &wire.TerminalSetup{Size: d.Size()}
}

// Size is that of the last viewer.
func (d *Detached) Size() wire.Size {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.size
}

// Connect opens the streams that Describe announced.
func (d *Detached) Connect(session *wire.Session) (err error) {
	d.terminal, err = session.Open()
	if err == nil && d.input != nil {
		d.pipe, err = session.Open()
	}
	return err
}

// Relay starts keeping the output. The channel is closed once all of it has been taken.
func (d *Detached) Relay() <-chan struct{} {
	drained, answers := make(chan struct{}), make(chan string, 16)
	if d.input != nil {
		go func() {
			_, _ = io.Copy(d.pipe, d.input) // the command need not read it all
			d.pipe.Close()
			d.input.Close()
		}()
	}
	go func() {
		for answer := range answers {
			_, _ = io.WriteString(d.terminal, answer)
		}
	}()
	go func() {
		defer close(drained)
		defer close(answers)
		for buffer := make([]byte, 32<<10); ; {
			n, err := d.terminal.Read(buffer)
			_, _ = d.copy.Write(buffer[:n])
			if !d.show(buffer[:n]) {
				for _, question := range questions().FindAll(buffer[:n], cap(answers)) {
					select {
					case answers <- standInAnswers[string(question)]:
					default: // the command is not reading them
					}
				}
			}
			if err != nil {
				return
			}
		}
	}()
	return drained
}

// show keeps output, and reports whether a viewer has it too.
func (d *Detached) show(output []byte) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.output = append(d.output, output...); len(d.output) > 2*Scrollback {
		dropped := len(d.output) - Scrollback
		dropped += bytes.IndexByte(d.output[dropped:][:4096], '\n') + 1
		d.earlier.watch(d.output[:dropped])
		d.output = slices.Delete(d.output, 0, dropped)
	}
	d.write(output)
	return d.viewer != nil
}

func (d *Detached) write(output []byte) {
	if d.viewer == nil {
		return
	}
	_ = d.viewer.screen.SetWriteDeadline(time.Now().Add(viewerPatience))
	if _, err := d.viewer.screen.Write(output); err != nil {
		d.drop()
	}
}

func (d *Detached) drop() {
	if d.viewer != nil {
		d.viewer.screen.Close()
		d.viewer.control.Close()
		d.viewer = nil
	}
}

// Replay gives what brings a terminal to the command's state.
func (d *Detached) Replay() []byte {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.replay()
}

func (d *Detached) replay() []byte {
	return append([]byte(d.earlier.redo()), questions().ReplaceAll(d.output, nil)...)
}

// Serve plays the guest to a viewer's Console until that leaves. It takes the place of any other.
func (d *Detached) Serve(session *wire.Session, order func(wire.Order)) error {
	control, err := session.Accept()
	if err != nil {
		return err
	}
	start, err := wire.Receive[wire.Start](control, wire.MaxHostMessage)
	if err != nil || start.Terminal == nil {
		return errors.Join(err, errors.ErrUnsupported)
	}
	v := &viewer{control: control}
	if v.screen, err = session.Accept(); err != nil {
		return err
	}
	if start.Stdio[2] == wire.Pipe { // the command has only the terminal
		if unused, err := session.Accept(); err == nil {
			unused.Close()
		}
	}
	resize := func(size wire.Size) {
		d.mu.Lock()
		defer d.mu.Unlock()
		if size.Rows > 0 && size.Cols > 0 && d.viewer == v {
			if size == d.size { // the kernel signals only a change, and the signal is what makes a program draw
				size.Width++
			}
			d.size = size
			order(wire.Order{Resize: &size})
		}
	}
	d.mu.Lock()
	d.drop()
	d.viewer = v
	if d.write(d.replay()); d.status != nil {
		d.tell()
	}
	d.mu.Unlock()
	resize(start.Terminal.Size)

	go func() { _, _ = io.Copy(d.terminal, v.screen) }()
	for o, err := wire.Receive[wire.Order](control, wire.MaxHostMessage); err == nil; o, err = wire.Receive[wire.Order](control, wire.MaxHostMessage) {
		if o.Resize != nil {
			resize(*o.Resize)
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.viewer == v {
		d.drop()
	}
	return nil
}

// End gives the command's status to the viewer, and to any that is just attaching.
func (d *Detached) End(status uint8) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.status = &status
	d.tell()
}

func (d *Detached) tell() {
	if d.viewer != nil {
		_ = d.viewer.screen.CloseWrite()
		_ = wire.Send(d.viewer.control, wire.Event{Exited: d.status}) // it may have gone
	}
}

// Interactive is true, since every key is the command's.
func (*Detached) Interactive() bool { return true }

// Suspend returns at once, and the command is continued: no shell is there to do that.
func (*Detached) Suspend(wire.Stopped) {}

// SuspendTyped is false.
func (*Detached) SuspendTyped() bool { return false }

// LeavePipeline does nothing.
func (*Detached) LeavePipeline(func(string) bool) {}

// Resume does nothing.
func (*Detached) Resume() {}

// Release does nothing.
func (*Detached) Release() {}

// Err is always nil.
func (*Detached) Err() error { return nil }
