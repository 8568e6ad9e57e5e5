package gate

import (
	"io"
	"sync"

	"github.com/agent-room/room/internal/policy"
)

// hold waits for a turn to keep a large part of a body in memory.
func (g *Gate) hold(x *exchange) (release func(), err error) {
	if x.r.ContentLength >= 0 && x.r.ContentLength <= maxSmallBody && x.Action != policy.Push { // a small pack can inflate
		return func() {}, nil
	}
	if err := g.holding.Acquire(x.ctx, 1); err != nil {
		return nil, err
	}
	return sync.OnceFunc(func() { g.holding.Release(1) }), nil
}

// heldBody gives data, and lets go of it and of the turn once that has been read.
func heldBody(data []byte, release func()) io.Reader { return &held{data, release} }

type held struct {
	data    []byte
	release func()
}

func (h *held) Read(p []byte) (int, error) {
	n := copy(p, h.data)
	if h.data = h.data[n:]; len(h.data) > 0 {
		return n, nil
	}
	h.data = nil
	h.release()
	return n, io.EOF
}
