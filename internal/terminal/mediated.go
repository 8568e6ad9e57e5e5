package terminal

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/wire"
)

// A Mediator takes the place of plain copying between this process's standard streams and a command's. It returns when
// the command's output has ended, or cannot be written. It must write nothing that a terminal would obey.
type Mediator func(own [3]*os.File, input io.WriteCloser, output, errors io.Reader) error

// Mediated returns a console on the same standard streams whose command has three pipes, whatever those streams are.
func (c *Console) Mediated(m Mediator) *Console {
	return &Console{files: c.files, kinds: [3]wire.Descriptor{wire.Pipe, wire.Pipe, wire.Pipe}, mediator: m}
}

func (c *Console) relayMediated() <-chan struct{} {
	output, errs := c.outputOf(c.pipes[1]), c.outputOf(c.pipes[2])
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		err := c.mediator(c.files, c.pipes[0], output, errs)
		c.pipes[1].Close()
		if !errors.Is(err, unix.EPIPE) {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.failure = err
		}
	}()
	return drained
}
