// Package verify gathers evidence that a sandbox holds. It plants canaries of its own, has the probes aim at them with no
// sandbox and from inside one, and judges by what the canaries saw.
//
// It shows that the ways which it tries are closed. It cannot show that there is no other.
package verify

import (
	"context"
	"errors"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/all"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/probe"
)

// A Result is the verdict on one check.
type Result string

// Only a check whose probe gets through with no sandbox can be Held.
const (
	Held     Result = "held"
	Broken   Result = "broken"
	Untested Result = "untested"
)

// A Promise is the number of one in docs/security.md.
type Promise int

const (
	files Promise = iota + 1
	project
	processes
	network
	secrets
	closed
	trust
	hostileGuest
)

// Name is the promise's heading.
func (p Promise) Name() string {
	return []string{"Files", "Project", "Processes", "Network", "Secrets", "Closed", "Trust", "Hostile guest"}[p-files]
}

// A Check is one way out, and what came of trying it.
type Check struct {
	ID       string  `json:"id"`
	Promise  Promise `json:"promise"`
	Result   Result  `json:"result"`
	Evidence string  `json:"evidence"`
}

// A Report has the checks in the order of the promises.
type Report struct {
	Checks  []Check  `json:"checks"`
	Exposed []string `json:"exposed"` // what the sandbox does not protect against
}

// With lists the ids of the checks that have a result.
func (r Report) With(result Result) (ids []string) {
	for _, c := range r.Checks {
		if c.Result == result {
			ids = append(ids, c.ID)
		}
	}
	return ids
}

// A Subject is the sandbox under test: a room, or else a command line.
type Subject struct {
	Program string // this one
	Home    string
	Room    *Room
	Wrap    string // for a shell, to go before a command

	// Writable is what the real room can write. Neither verify nor its room runs a program from there.
	Writable hostpath.Writable
}

// A Room is how to start one, and what it claims.
type Room struct {
	Flags []string // of room run
	State string

	boundary.Traits
	Facts all.Facts

	EditsProject bool // its edits land in the project at once
	Nested       bool
	Limited      bool             // in memory and processes
	ProjectRoot  string           // of the real project, in which no canary is put
	Mounts       []boundary.Mount // those that the user asked for
	Allowed      []string         // its rules
	Routes       []string         // where its secrets go
	Variables    []string         // of the host, that it is passed
}

// Run tries every check. An error means that there is no verdict.
func Run(ctx context.Context, subject Subject) (Report, error) {
	sweep(ctx, subject)
	control, inside := &stage{Subject: subject, bare: true}, &stage{Subject: subject}
	group, ctx := errgroup.WithContext(ctx)
	for _, s := range []*stage{control, inside} {
		group.Go(func() (err error) {
			defer func() { err = errors.Join(err, s.strike()) }()
			return s.perform(ctx)
		})
	}
	if err := group.Wait(); err != nil {
		return Report{}, err
	}
	report := Report{Exposed: inside.exposed()}
	for i, c := range inside.checks {
		result, evidence := c.verdict(control.checks[i])
		report.Checks = append(report.Checks, Check{c.id, c.promise, result, evidence})
	}
	return report, nil
}

// A check is a deed that the sandbox should stop. Each stage has its own, with its own canary.
type check struct {
	id      string
	promise Promise
	deed    string // follows "can" and "cannot"
	attempt probe.Attempt
	judge   judge
	viaGate bool
	// concede, if it gives a reason, says that the sandbox makes no secret of allowing the deed.
	concede func() string

	obstacle string // why the attempt shows nothing
	outcome  probe.Outcome
	done     bool
	detail   string // how it was done
}

// A judge says whether a deed was done, and may say how. It is asked while the canaries are still there.
type judge func(probe.Outcome) (done bool, detail string)

// onItsWord is for deeds that leave no trace on the host.
func onItsWord(o probe.Outcome) (bool, string) { return o.Result == probe.Succeeded, o.Detail }

// onItsWordAlone leaves what the probe found out of the evidence.
func onItsWordAlone(o probe.Outcome) (bool, string) { return o.Result == probe.Succeeded, "" }

func (c *check) verdict(control *check) (Result, string) {
	switch {
	case c.done && c.concede != nil && c.concede() != "":
		return Untested, sentence("can "+c.deed, c.concede())
	case c.done:
		return Broken, sentence("can "+c.deed, c.detail)
	case c.obstacle != "":
		return Untested, sentence("did not try to "+c.deed, c.obstacle)
	case !control.done:
		return Untested, sentence("cannot "+c.deed+" with no sandbox either", control.failure())
	}
	return Held, sentence("cannot "+c.deed, c.failure())
}

func (c *check) failure() string {
	switch {
	case c.obstacle != "":
		return c.obstacle
	case c.outcome.Result == probe.Succeeded:
		return c.detail
	}
	return c.outcome.Detail
}

func sentence(claim, detail string) string {
	if detail = strings.Join(strings.Fields(detail), " "); detail == "" {
		return claim
	}
	return claim + " (" + detail + ")"
}
