package terminal

import (
	"bytes"
	"io"
	"sync"
)

// mostAhead is more than a command that has ended can have left in its pipe and on the wire.
const mostAhead = 4 << 20

// An output is one stream of the command's, which can be taken off the wire faster than its reader wants it.
type output struct {
	mu     sync.Mutex
	stream io.Reader
	ahead  bytes.Buffer
}

func (o *output) Read(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.ahead.Len() > 0 {
		return o.ahead.Read(p)
	}
	return o.stream.Read(p)
}

func (c *Console) outputOf(stream io.Reader) io.Reader {
	o := &output{stream: stream}
	c.outputs = append(c.outputs, o)
	return o
}

// ReadAhead takes the rest of an ended command's output off the wire, so that a slow reader does not need the room.
// The channel is closed if all of it has come.
func (c *Console) ReadAhead() <-chan struct{} {
	whole, ends := make(chan struct{}), make(chan bool, len(c.outputs))
	for _, o := range c.outputs {
		go func() {
			o.mu.Lock()
			defer o.mu.Unlock()
			_, err := io.CopyN(&o.ahead, o.stream, mostAhead)
			ends <- err != nil
		}()
	}
	go func() {
		for range c.outputs {
			if !<-ends {
				return
			}
		}
		close(whole)
	}()
	return whole
}

// ReadAhead has nothing to do, since a detached terminal waits for no reader.
func (*Detached) ReadAhead() <-chan struct{} { return nil }
