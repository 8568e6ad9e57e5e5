package gate

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/text"
)

// A ledger holds grants to their time and their number of requests.
type ledger struct {
	start time.Time

	mu   sync.Mutex
	used map[string]int64
}

// age returns the time since the gate started. It includes the machine's sleep, which only the wall clock counts, and does not
// shrink when that clock is set back.
func (l *ledger) age() time.Duration {
	return max(time.Since(l.start), time.Now().Round(0).Sub(l.start.Round(0)))
}

// current gives the policy as it is now, with the grants whose time is up marked as ended.
func (g *Gate) current() (policy.Policy, error) {
	p, err := g.Policy()
	if err != nil {
		return policy.Policy{}, refusal{Reason: "the room's rules cannot be read"}
	}
	p.Grants = slices.Clone(p.Grants)
	for i, grant := range p.Grants {
		if life := p.Stack.Life(grant); grant.Ended == "" && life > 0 && g.ledger.age() >= life {
			p.Grants[i].Ended = "expired after " + text.Duration(life)
		}
	}
	return p, nil
}

// admit decides on a request, and counts it against the grants that it gets. Using a grant up does not end its open streams.
func (l *ledger) admit(p policy.Policy, q policy.Request) policy.Verdict {
	if !slices.ContainsFunc(p.Grants, func(g policy.Grant) bool { return g.MaxRequests > 0 }) {
		return p.Request(q)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	p.Grants = slices.Clone(p.Grants)
	for i, grant := range p.Grants {
		if grant.Ended == "" && l.spent(grant) {
			p.Grants[i].Ended = fmt.Sprintf("has reached max_requests = %d", grant.MaxRequests)
		}
	}
	v := p.Request(q)
	l.count(v.Grants, 1)
	return v
}

// refund takes back the count of a request that the gate has refused or answered itself.
func (l *ledger) refund(grants []policy.Grant) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.count(grants, -1)
}

// again counts a request that is sent a second time, and reports whether all its grants had a request left.
func (l *ledger) again(grants []policy.Grant) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if slices.ContainsFunc(grants, l.spent) {
		return false
	}
	l.count(grants, 1)
	return true
}

func (l *ledger) spent(g policy.Grant) bool {
	return g.MaxRequests > 0 && l.used[g.Name] >= g.MaxRequests
}

func (l *ledger) count(grants []policy.Grant, n int64) {
	for _, grant := range grants {
		if grant.MaxRequests > 0 {
			l.used[grant.Name] += n
		}
	}
}

// stillHolds gives the check that an open request must keep passing.
func stillHolds(q policy.Request, first policy.Verdict) func(policy.Policy) error {
	return func(p policy.Policy) error {
		for _, grant := range p.Grants {
			if grant.Ended != "" && slices.ContainsFunc(first.Grants, func(used policy.Grant) bool { return used.Name == grant.Name }) {
				return refusal{Reason: "the secret " + grant.Name + " " + grant.Ended}
			}
		}
		if v := p.Request(q); v.Action == policy.Refuse {
			return refusalOf(v)
		}
		return nil
	}
}
