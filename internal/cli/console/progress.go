package console

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/agent-room/room/internal/text"
)

// progress shows how far a step has come once it has proved slow: on a terminal as one line that is
// erased at the end, and elsewhere as a line now and then.
type progress struct {
	out          io.Writer
	terminal     bool
	first, every time.Duration

	mu    sync.Mutex
	next  time.Time
	shown bool
}

func newProgress(out io.Writer, terminal bool) *progress {
	if terminal {
		return &progress{out: out, terminal: true, first: 400 * time.Millisecond, every: 100 * time.Millisecond}
	}
	return &progress{out: out, first: 2 * time.Second, every: 10 * time.Second}
}

func (p *progress) report(what string, done, total int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	const erase = "\r\x1b[K"
	switch now := time.Now(); {
	case done == 0:
		p.next = now.Add(p.first)
	case done == total:
		if p.shown && p.terminal {
			fmt.Fprint(p.out, erase)
		}
		p.shown = false
	case !now.Before(p.next):
		line := fmt.Sprintf("room: %.40s: %d%% (%d of %d)", text.Line(what), 100*done/total, done, total)
		p.shown = true
		p.next = now.Add(p.every)
		if p.terminal {
			fmt.Fprint(p.out, erase+line)
		} else {
			fmt.Fprintln(p.out, line)
		}
	}
}

// Progress gives the function that shows how far a step has come, or nil if the flags ask for no such thing.
func (c *Console) Progress() func(what string, done, total int) {
	if c.Quiet || c.JSON {
		return nil
	}
	return newProgress(os.Stderr, IsTerminal(os.Stderr)).report
}
