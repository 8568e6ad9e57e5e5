package gate

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/text"
)

// A refusal is the gate's own no, as opposed to a failure upstream.
type refusal policy.Verdict

func (r refusal) Error() string { return r.Reason }

// answer tells the room why its request went nowhere.
func (g *Gate) answer(w http.ResponseWriter, to policy.Target, err error) {
	where := "this request"
	if to.Host != "" {
		where = string(to.Scheme) + "://" + to.Authority()
	}
	r, refused := errors.AsType[refusal](err)
	if !refused {
		// The error can quote what the service sent.
		message := []byte(err.Error())
		g.needles().mask(message)
		http.Error(w, text.Line(fmt.Sprintf("room: %s is allowed, but the gate got no answer from it: %s", where, message)), http.StatusBadGateway)
		return
	}
	g.refusals.add(to, r)
	message := text.Line(fmt.Sprintf("room: refused %s: %s.", where, r.Reason))
	if r.Missing != "" {
		message += "\nTo allow it, the user can run this outside the room: " + g.AllowCommand(r.Missing)
	}
	http.Error(w, message, http.StatusForbidden)
}

// Refused is a host that the gate said no to.
type Refused struct {
	Host   string `json:"host"`
	Count  int    `json:"count"`
	Reason string `json:"reason"`         // of the first refusal
	Rule   string `json:"rule,omitempty"` // that would have allowed the first
}

type refusals struct {
	mu    sync.Mutex
	hosts []Refused
}

func (rs *refusals) add(to policy.Target, r refusal) {
	const most = 100
	rs.mu.Lock()
	defer rs.mu.Unlock()
	host := to.Authority()
	switch i := slices.IndexFunc(rs.hosts, func(seen Refused) bool { return seen.Host == host }); {
	case i >= 0:
		rs.hosts[i].Count++
	case to.Host != "" && len(rs.hosts) < most:
		rs.hosts = append(rs.hosts, Refused{Host: host, Count: 1, Reason: r.Reason, Rule: r.Missing})
	}
}

// Refused lists the first hundred hosts that were refused, in order.
func (g *Gate) Refused() []Refused {
	g.refusals.mu.Lock()
	defer g.refusals.mu.Unlock()
	return append([]Refused{}, g.refusals.hosts...)
}
