package gate

import (
	"io"
	"sync"
)

const recordSize = 16 << 10

var recordPool = sync.Pool{New: func() any { return new([recordSize]byte) }}

// A prefetch reads a body a little ahead on a goroutine of its own, so that one core decrypts while another encrypts.
type prefetch struct {
	body  io.ReadCloser
	parts chan []byte // each is the start of an array of recordPool's
	err   error       // is set before parts is closed
	stop  func()

	part []byte
	read int
}

func newPrefetch(body io.ReadCloser) *prefetch {
	stopped := make(chan struct{})
	p := &prefetch{body: body, parts: make(chan []byte, batchSize/recordSize), stop: sync.OnceFunc(func() { close(stopped) })}
	go func() {
		defer close(p.parts)
		for p.err == nil {
			var n int
			part := recordPool.Get().(*[recordSize]byte)
			n, p.err = body.Read(part[:])
			select {
			case p.parts <- part[:n]:
			case <-stopped:
				p.err = io.ErrClosedPipe
			}
		}
	}()
	return p
}

func (p *prefetch) Read(to []byte) (int, error) {
	for p.read == len(p.part) {
		if p.part != nil {
			recordPool.Put((*[recordSize]byte)(p.part[:recordSize]))
		}
		var more bool
		p.read = 0
		if p.part, more = <-p.parts; !more {
			return 0, p.err
		}
	}
	n := copy(to, p.part[p.read:])
	p.read += n
	return n, nil
}

func (p *prefetch) Close() error {
	p.stop()
	return p.body.Close()
}
