// Package advise picks the smallest stack and boundary that fit a use. What it advises does not depend on what
// this host has: it says when the advice cannot be run here, and what the nearest thing lacks.
package advise

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/boundary/all"
	"github.com/agent-room/room/internal/doctor"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace/mode"
)

// Needs are the answers to the questions.
type Needs struct {
	Stranger   bool     // the code is not the user's own
	Unattended bool     // nobody will watch the run
	APIs       bool     // it calls APIs with the user's keys
	GUI        bool     // it needs a desktop
	Command    []string // none means a shell
}

// A Host is where the advice would be followed.
type Host struct {
	Boundaries []string // those that its system has, the default first
	// Try starts a trial room behind a boundary, with more flags of room run.
	Try func(boundary string, flags ...string) doctor.Check
}

// A Setup is one way to run a room.
type Setup struct {
	Stack    string `json:"stack"`
	Boundary string `json:"boundary"`
	Command  string `json:"command"`
}

// Advice is the setup that fits, with its reasons.
type Advice struct {
	Setup
	Why      []string    `json:"why"`
	Exposed  []string    `json:"exposed"`
	Next     []string    `json:"next"` // flags that only the user can fill in
	Runnable bool        `json:"runnable"`
	Here     string      `json:"here"` // what the trial showed, or why there was none
	Fix      *doctor.Fix `json:"fix,omitempty"`
	Nearest  *Nearest    `json:"nearest,omitempty"`
}

// Nearest is what does run here when the advice does not. It always lacks something.
type Nearest struct {
	Setup
	Lacks []string `json:"lacks"`
}

const (
	daily    = string(policy.Daily)
	secret   = string(policy.Secret)
	stranger = string(policy.Stranger)
)

const longestUnattended = "4h"

// Give advises a setup, and tries it on the host.
func Give(n Needs, h Host) Advice {
	want := smallest(n, h)
	check := h.try(n, want)
	anyWillDo := !n.Stranger && !n.GUI // every boundary contains the mistakes of the user's own code
	var notes []string
	if !check.Works() && anyWillDo {
		if other, otherCheck, found := h.firstThatWorks(n, pair(want.Stack, h.Boundaries[1:])); found {
			notes = append(notes, fmt.Sprintf("%s would be smaller, but does not work here (%s); room doctor has the fix", want.Boundary, check.Detail))
			want = other
			check = otherCheck
		}
	}
	a := Advice{
		Setup:    withCommand(n, want),
		Why:      append(why(n, want), notes...),
		Exposed:  exposed(n, want),
		Next:     next(n),
		Runnable: check.Works(),
		Here:     check.Detail,
		Fix:      check.Fix,
	}
	if a.Runnable {
		a.Here = strings.TrimSuffix("a trial room started with these flags; it "+check.Detail, "; it ")
	} else if !anyWillDo {
		if near, _, found := h.firstThatWorks(n, h.fallbacks(want)); found {
			a.Nearest = &Nearest{withCommand(n, near), lacks(n, want, near)}
		}
	}
	return a
}

// smallest returns the least that meets the needs, whether or not the host can run it.
func smallest(n Needs, h Host) Setup {
	s := Setup{Stack: daily, Boundary: h.Boundaries[0]}
	switch {
	case n.Stranger:
		s = Setup{Stack: stranger, Boundary: all.DefaultMachine}
	case n.APIs:
		s.Stack = secret
	}
	if n.GUI {
		s.Boundary = all.DesktopMachine
	}
	return s
}

// try starts a trial room with a setup. Only macOS lacks any boundary that is advised.
func (h Host) try(n Needs, s Setup) doctor.Check {
	if !slices.Contains(h.Boundaries, s.Boundary) {
		return doctor.Check{Result: doctor.No, Detail: "this release of room has no " + s.Boundary + " boundary on macOS; it has on Linux"}
	}
	return h.Try(s.Boundary, flags(n, s)...)
}

// firstThatWorks tries all the setups at once, and returns the first that works.
func (h Host) firstThatWorks(n Needs, setups []Setup) (Setup, doctor.Check, bool) {
	checks := doctor.Each(setups, func(s Setup) doctor.Check { return h.try(n, s) })
	if i := slices.IndexFunc(checks, doctor.Check.Works); i >= 0 {
		return setups[i], checks[i], true
	}
	return Setup{}, doctor.Check{}, false
}

// fallbacks lists the setups that could take the place of the wanted one, the nearest first.
func (h Host) fallbacks(want Setup) []Setup {
	setups := pair(want.Stack, h.Boundaries)
	if want.Stack == stranger {
		strong := append([]string{want.Boundary}, without(all.OwnKernels(), want.Boundary)...)
		weak := without(h.Boundaries, strong...)
		setups = slices.Concat(pair(stranger, all.Machines()), pair(secret, strong), pair(secret, weak))
	}
	return without(setups, want)
}

func without[T comparable](items []T, unwanted ...T) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return slices.Contains(unwanted, item) })
}

// pair returns a setup of the stack behind each of the boundaries.
func pair(stack string, boundaries []string) (setups []Setup) {
	for _, name := range boundaries {
		setups = append(setups, Setup{Stack: stack, Boundary: name})
	}
	return setups
}

// flags returns the flags of room run for a setup, apart from --boundary and -n.
func flags(n Needs, s Setup) (list []string) {
	if s.Stack != daily {
		list = append(list, "--stack", s.Stack)
	}
	if n.Stranger && s.Stack != stranger { // These override whatever the user's own file says.
		list = append(list, "--workspace", string(mode.Copy), "--nested=false")
	}
	if n.GUI && all.Traits(s.Boundary).Desktop {
		list = append(list, "--desktop")
	}
	if n.Unattended {
		list = append(list, "--timeout", longestUnattended)
	}
	return list
}

// withCommand returns the setup with its command line.
func withCommand(n Needs, s Setup) Setup {
	words := []string{"room", "run"}
	if n.Stranger && s.Stack != stranger { // The code must not share the room in which the user's own gets keys.
		words = append(words, "-n", "untrusted")
	}
	words = append(words, "--boundary", s.Boundary) // The default is named too, so that the command is the one that was tried.
	words = append(words, flags(n, s)...)
	if len(n.Command) > 0 {
		words = append(words, "--")
	}
	for _, word := range n.Command {
		words = append(words, text.Shell(word))
	}
	s.Command = strings.Join(words, " ")
	return s
}
