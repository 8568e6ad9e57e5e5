package room

import (
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/agent-room/room/internal/wire"
	"github.com/agent-room/room/internal/workspace"
)

// outlastJoined keeps the room up until the commands that have joined it end. If the user or a limit ends the room, they
// get the warning and the time that the first one does.
func (s *supervisor) outlastJoined() error {
	var deadline <-chan time.Time
	if !s.ending {
		s.waiting()
	}
	for !s.joined.empty() {
		if s.ending && deadline == nil {
			s.joined.shut()
			s.order(wire.Order{ToAll: syscall.SIGTERM})
			s.order(wire.Order{ToAll: syscall.SIGCONT})
			deadline = time.After(grace)
		}
		select {
		case <-time.After(min(workspace.Heartbeat, 20*time.Millisecond)):
		case <-s.expired:
			s.timedOut, s.ending = true, true
		case <-deadline:
			return nil
		case <-s.session.Done():
			return nil
		case sig := <-s.signals:
			s.ending = s.ending || slices.Contains([]os.Signal{syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM}, sig)
		}
		if s.guard != nil {
			if err := s.guard(); err != nil {
				return err
			}
		}
	}
	return nil
}

// A headcount is of the commands that have joined.
type headcount struct {
	mu     sync.Mutex
	in     int
	closed bool
	inputs map[string]int // how many have each standard input, by its identity
}

func (h *headcount) reads(identity string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.inputs[identity] > 0
}

// add reports whether the room still takes commands.
func (h *headcount) add(n int, input string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.inputs == nil {
		h.inputs = map[string]int{}
	}
	if h.inputs[input] += n; h.inputs[input] == 0 {
		delete(h.inputs, input)
	}
	h.in += n
	return !h.closed
}

// shut takes no more.
func (h *headcount) shut() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
}

// empty reports whether none is in, and if so takes no more.
func (h *headcount) empty() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = h.closed || h.in == 0
	return h.in == 0
}
