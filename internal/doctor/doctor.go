// Package doctor finds out what works on this machine by trying it, and names the fix for what does not.
//
// A trial is this program, run as a user would run it, on a scratch project with a state of its own. Facts
// about the machine only explain a trial's failure: they never stand in for one.
package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/agent-room/room/internal/room"
)

// A Result is how a check came out.
type Result string

// The results.
const (
	OK       Result = "ok"
	Limited  Result = "limited" // it works, and lacks something
	No       Result = "no"
	Untested Result = "untested"
)

// A Check is one row of the report.
type Check struct {
	Group  string `json:"group"`
	Name   string `json:"name"`
	Result Result `json:"result"`
	Detail string `json:"detail"`
	Fix    *Fix   `json:"fix,omitempty"`
}

// Works reports whether a run can use what was checked.
func (c Check) Works() bool { return c.Result == OK || c.Result == Limited }

// A Fix says what to do. Its commands, if any, can be pasted in order.
type Fix struct {
	Text     string   `json:"text"`
	Commands []string `json:"commands,omitempty"`
}

func fix(text string, commands ...string) *Fix { return &Fix{text, commands} }

func (c Check) as(group, name string) Check {
	c.Group, c.Name = group, name
	return c
}

// A Report is all that was found.
type Report struct {
	Boundary string  `json:"boundary"` // the default, or the one that was asked for
	Works    bool    `json:"works"`    // whether that one does
	TriedOn  string  `json:"tried_on"` // the boundary of the workspaces' and limits' trials, if there were any
	Checks   []Check `json:"checks"`
}

// Examine tries everything. The boundary may be empty, for the default, and so may the folder, for the current one.
func Examine(ctx context.Context, boundary, dir string) (Report, error) {
	names := room.TrialBoundaries()
	if err := room.CheckSystem(boundary); err != nil {
		return Report{}, err
	} else if boundary != "" && !slices.Contains(names, boundary) {
		return Report{}, fmt.Errorf("there is no boundary %.80q; use %s", boundary, strings.Join(names, " or "))
	} else if boundary != "" {
		names = []string{boundary}
	}
	place, err := room.Locate(dir)
	project := Check{Result: OK, Detail: place.Project.Root}
	if err != nil && dir != "" {
		return Report{}, err
	} else if err != nil {
		project = Check{Result: Untested, Detail: "none here: " + strings.SplitN(failed(err).Detail, ": ", 2)[0]}
	}
	b := Open(ctx)
	defer b.Close()

	r := Report{Boundary: names[0], Checks: Each(names, func(name string) Check { return b.Try(ctx, name).as("boundary", name) })}
	r.Works = r.Checks[0].Works()
	if i := slices.IndexFunc(r.Checks, Check.Works); i >= 0 {
		r.TriedOn = names[i]
	}
	r.Checks = append(r.Checks, b.tryFeatures(ctx, r.TriedOn, place.Project.Root)...)
	r.Checks = append(r.Checks, b.state.as("machine", "state"), configCheck().as("machine", "config"), project.as("machine", "project"))
	r.Checks = append(r.Checks, b.facts.checks(place.Project.Root)...)
	return r, context.Cause(ctx)
}

// Each makes a check of every item, all at once.
func Each[T any](items []T, try func(T) Check) []Check {
	checks := make([]Check, len(items))
	var all sync.WaitGroup
	for i, item := range items {
		all.Go(func() { checks[i] = try(item) })
	}
	all.Wait()
	return checks
}

func configCheck() Check {
	if _, _, err := room.TrialFolders(); err != nil {
		return Check{Result: Untested, Detail: "the state's trouble comes first"}
	} else if err := room.TrialConfig(); err != nil {
		return Check{Result: No, Detail: err.Error(), Fix: fix("mend that file: every run reads it, though these trials do not")}
	}
	return Check{Result: OK}
}

// failed makes a check of one of room's errors, which give the cause and then the next step.
func failed(err error) Check {
	cause, next, found := strings.Cut(err.Error(), "; ")
	if !found || next == "" {
		return Check{Result: No, Detail: cause, Fix: fix("no fix is known; to see all of the failure, use it in a room run --rm")}
	}
	return Check{Result: No, Detail: cause, Fix: fix(next)}
}
