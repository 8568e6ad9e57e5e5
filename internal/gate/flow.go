package gate

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agent-room/room/internal/policy"
)

// recheckEvery is how soon an open stream ends once its rule or secret has.
const recheckEvery = 100 * time.Millisecond

// A flow is one request or tunnel, from its decision to its line in the log.
type flow struct {
	entry                  Entry // its own goroutine's
	sent, received, masked atomic.Int64
	ctx                    context.Context // ends when the flow is cut

	cancel  context.CancelCauseFunc
	mu      sync.Mutex
	recheck func(policy.Policy) error
	unblock func()
	onward  []policy.Host
}

// flows are those that are open.
type flows struct {
	mu       sync.Mutex
	open     map[*flow]bool
	watching bool
	closed   bool
	done     sync.WaitGroup
}

// A cutOff is why the gate ended a flow that it had allowed.
type cutOff string

func (c cutOff) Error() string { return string(c) }

const errRunEnded cutOff = "the run ended"

// begin opens a flow, which the caller must end. Unblock frees whatever waits on the room, if the flow is cut.
func (g *Gate) begin(ctx context.Context, unblock func()) *flow {
	f := &flow{entry: Entry{Time: time.Now(), Verdict: Allowed}, unblock: unblock}
	f.ctx, f.cancel = context.WithCancelCause(ctx)
	g.flows.mu.Lock()
	defer g.flows.mu.Unlock()
	if g.flows.closed {
		f.cut(errRunEnded)
		return f
	}
	g.flows.open[f] = true
	g.flows.done.Add(1)
	if !g.flows.watching {
		g.flows.watching = true
		go g.watch()
	}
	return f
}

// keepWhile has the flow cut when recheck fails.
func (f *flow) keepWhile(recheck func(policy.Policy) error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.recheck = recheck
}

// noteOnward keeps, for the log, a host that the service was asked to connect to.
func (f *flow) noteOnward(host policy.Host) {
	const most = 8
	f.mu.Lock()
	defer f.mu.Unlock()
	if host != "" && len(f.onward) < most && !slices.Contains(f.onward, host) {
		f.onward = append(f.onward, host)
	}
}

func (f *flow) cut(why error) {
	f.cancel(cutOff(why.Error()))
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.unblock != nil {
		f.unblock()
	}
	f.recheck, f.unblock = nil, nil
}

func (g *Gate) end(f *flow) {
	f.mu.Lock()
	f.recheck, f.unblock = nil, nil
	f.entry.Onward = slices.Clone(f.onward)
	f.mu.Unlock()
	if why, ok := errors.AsType[cutOff](context.Cause(f.ctx)); ok && why != errRunEnded && f.entry.Verdict == Allowed {
		f.entry.Reason = "cut off: " + string(why)
	}
	f.cancel(nil)
	f.entry.Sent, f.entry.Received, f.entry.Masked = f.sent.Load(), f.received.Load(), f.masked.Load()
	f.entry.Millis = time.Since(f.entry.Time).Milliseconds()
	g.record(f.entry)

	g.flows.mu.Lock()
	defer g.flows.mu.Unlock()
	if g.flows.open[f] {
		delete(g.flows.open, f)
		g.flows.done.Done()
	}
}

// watch runs for as long as any flow is open.
func (g *Gate) watch() {
	for {
		time.Sleep(recheckEvery)
		g.flows.mu.Lock()
		open := slices.Collect(maps.Keys(g.flows.open))
		g.flows.watching = len(open) > 0
		g.flows.mu.Unlock()
		if len(open) == 0 {
			return
		}
		// Each check is taken before the policy is, so that no flow is held to rules older than its own decision.
		checks := make([]func(policy.Policy) error, len(open))
		for i, f := range open {
			f.mu.Lock()
			checks[i] = f.recheck
			f.mu.Unlock()
		}
		p, unreadable := g.current()
		for i, f := range open {
			if checks[i] == nil {
				continue
			}
			if err := cmp.Or(unreadable, checks[i](p)); err != nil {
				f.cut(err)
			}
		}
	}
}

// closeAll cuts every flow, and waits until each is in the log and no refresh of a token is half done.
func (fs *flows) closeAll() {
	fs.mu.Lock()
	fs.closed = true
	open := slices.Collect(maps.Keys(fs.open))
	fs.mu.Unlock()
	for _, f := range open {
		f.cut(errRunEnded)
	}
	fs.done.Wait()
}
