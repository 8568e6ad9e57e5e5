package gate

import (
	"io"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/agent-room/room/internal/policy"
)

// A bodyMemory bounds the memory that the gate spends on request bodies which it reads before it sends them on.
type bodyMemory struct {
	holding   *semaphore.Weighted // counts the pushes and the bodies to sign
	scanning  *semaphore.Weighted // counts the bytes of the bodies to scan
	unpacking sync.Mutex          // is held while a compressed body is unpacked and scanned
}

func newBodyMemory() *bodyMemory {
	return &bodyMemory{holding: semaphore.NewWeighted(maxHeldBodies), scanning: semaphore.NewWeighted(scanningMax)}
}

// hold waits for a turn to keep a large part of a body in memory.
func (m *bodyMemory) hold(x *exchange) (release func(), err error) {
	if x.r.ContentLength >= 0 && x.r.ContentLength <= maxSmallBody && x.Action != policy.Push { // a small pack can inflate
		return func() {}, nil
	}
	if err := m.holding.Acquire(x.ctx, 1); err != nil {
		return nil, err
	}
	return sync.OnceFunc(func() { m.holding.Release(1) }), nil
}

// heldBody returns a reader of data. Once all has been read, it drops the data and calls release.
func heldBody(data []byte, release func()) io.Reader { return &held{data, release} }

type held struct {
	data    []byte
	release func()
}

func (h *held) Read(p []byte) (int, error) {
	n := copy(p, h.data)
	h.data = h.data[n:]
	if len(h.data) > 0 {
		return n, nil
	}
	h.data = nil
	h.release()
	return n, io.EOF
}
