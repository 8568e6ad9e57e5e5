// Package doctor finds out what works on this machine by trying it, and names the fix for what does not.
//
// A trial is this program, run as a user would run it, on a scratch project with a state of its own. Facts
// about the machine only explain a trial's failure: they never stand in for one.
package doctor

import (
	"sync"
)

// ProbeFlag is the hidden flag of room doctor that runs Probe.
const ProbeFlag = "probe"

// A Result is how a check came out.
type Result string

// These are the results that a check can have.
const (
	OK       Result = "ok"
	Limited  Result = "limited" // it works, but lacks something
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

func fix(text string, commands ...string) *Fix { return &Fix{Text: text, Commands: commands} }

// convertFix is the fix for a distribution that is on WSL 1.
func convertFix(distribution string) *Fix {
	return fix("convert this distribution to WSL 2, from Windows:", `wsl --set-version "`+distribution+`" 2`)
}

// as returns the check as the row with this group and name.
func (c Check) as(group, name string) Check {
	c.Group = group
	c.Name = name
	return c
}

// A Report is all that Examine has found.
type Report struct {
	Boundary string  `json:"boundary"` // the default, or the one that was asked for
	Works    bool    `json:"works"`    // whether that one does
	TriedOn  string  `json:"tried_on"` // the boundary of the workspaces' and limits' trials, if there were any
	Checks   []Check `json:"checks"`
}

// Each calls try with every item at once, and returns the checks in the order of the items.
func Each[T any](items []T, try func(T) Check) []Check {
	checks := make([]Check, len(items))
	var running sync.WaitGroup
	for i, item := range items {
		running.Go(func() { checks[i] = try(item) })
	}
	running.Wait()
	return checks
}
