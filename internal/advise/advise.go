// Package advise picks the smallest stack and boundary that fit a use. What it advises does not depend on what
// this release or machine has: it says when that cannot be run, and what the nearest thing lacks.
package advise

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/doctor"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace/mode"
)

// Needs are the answers to the questions.
type Needs struct {
	Stranger, Unattended, APIs, GUI bool
	Command                         []string // none means a shell
}

// A Machine is this release on this host.
type Machine struct {
	Boundaries []string // the default first
	HasStack   func(name string) bool
	Try        func(boundary string, flags ...string) doctor.Check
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
	Why       []string    `json:"why"`
	Exposed   []string    `json:"exposed"`
	Next      []string    `json:"next"` // flags that only the user can fill in
	InRelease bool        `json:"in_release"`
	Runnable  bool        `json:"runnable"`
	Here      string      `json:"here"` // what the trial showed, or why there was none
	Fix       *doctor.Fix `json:"fix,omitempty"`
	Nearest   *Nearest    `json:"nearest,omitempty"`
}

// Nearest is what does run here when the advice does not. It always lacks something.
type Nearest struct {
	Setup
	Lacks []string `json:"lacks"`
}

const (
	daily, secret, stranger = string(policy.Daily), string(policy.Secret), string(policy.Stranger)
	gvisor, microvm, vm     = "gvisor", "microvm", "vm"
	seatbelt                = "seatbelt"
)

const longestUnattended = "4h"

// Give advises, and tries what it advises.
func Give(n Needs, m Machine) Advice {
	want := Setup{Stack: daily, Boundary: m.Boundaries[0]}
	switch {
	case n.Stranger:
		want = Setup{Stack: stranger, Boundary: microvm}
	case n.APIs:
		want.Stack = secret
	}
	if n.GUI {
		want.Boundary = vm
	}
	var a Advice
	var notes []string
	if missing := m.missing(want); len(missing) > 0 {
		a.Here = "this release of room has no " + strings.Join(missing, " and no ")
		if m.Boundaries[0] == seatbelt {
			a.Here += " on macOS; it has on Linux"
		}
	} else {
		c := m.Try(want.Boundary, flags(n, want)...)
		if !c.Works() && !n.Stranger && !n.GUI { // for your own code, any wall will do
			if other, check, ok := m.first(n, pair(want.Stack, m.Boundaries[1:])); ok {
				notes = append(notes, fmt.Sprintf("%s would be smaller, but does not work here (%s); room doctor has the fix", want.Boundary, c.Detail))
				want, c = other, check
			}
		}
		a.InRelease, a.Runnable, a.Here = true, c.Works(), c.Detail
		if a.Fix = c.Fix; a.Runnable {
			a.Here = strings.TrimSuffix("a trial room started with these flags; it "+c.Detail, "; it ")
		}
	}
	a.Setup, a.Why, a.Exposed, a.Next = spell(n, want), append(why(n, want), notes...), exposed(n, want), next(n)
	if !a.Runnable && (n.Stranger || n.GUI) {
		if near, _, ok := m.first(n, slices.DeleteFunc(m.lesser(want), func(s Setup) bool { return s == want })); ok {
			a.Nearest = &Nearest{spell(n, near), lacks(n, want, near)}
		}
	}
	return a
}

func (m Machine) missing(s Setup) (parts []string) {
	if !m.HasStack(s.Stack) {
		parts = append(parts, s.Stack+" stack")
	}
	if !slices.Contains(m.Boundaries, s.Boundary) {
		parts = append(parts, s.Boundary+" boundary")
	}
	return parts
}

func pair(stack string, boundaries []string) (setups []Setup) {
	for _, name := range boundaries {
		setups = append(setups, Setup{Stack: stack, Boundary: name})
	}
	return setups
}

// lesser lists what could stand in for a setup, the nearest first.
func (m Machine) lesser(want Setup) []Setup {
	if want.Stack != stranger {
		return pair(want.Stack, m.Boundaries)
	}
	strong := []string{want.Boundary, map[string]string{vm: microvm, microvm: vm}[want.Boundary], gvisor}
	others := slices.DeleteFunc(slices.Clone(m.Boundaries), func(name string) bool { return slices.Contains(strong, name) })
	return slices.Concat(pair(stranger, strong[:2]), pair(secret, strong), pair(secret, others))
}

// first tries at once all the setups that this release has, and gives the first that works.
func (m Machine) first(n Needs, setups []Setup) (Setup, doctor.Check, bool) {
	setups = slices.DeleteFunc(setups, func(s Setup) bool { return len(m.missing(s)) > 0 })
	checks := doctor.Each(setups, func(s Setup) doctor.Check { return m.Try(s.Boundary, flags(n, s)...) })
	if i := slices.IndexFunc(checks, doctor.Check.Works); i >= 0 {
		return setups[i], checks[i], true
	}
	return Setup{}, doctor.Check{}, false
}

// flags are all of a setup's but its boundary and the room's name.
func flags(n Needs, s Setup) (list []string) {
	if s.Stack != daily {
		list = append(list, "--stack", s.Stack)
	}
	if n.Stranger && s.Stack != stranger { // whatever the user's own file says
		list = append(list, "--workspace", string(mode.Copy), "--nested=false")
	}
	if n.GUI && s.Boundary == vm {
		list = append(list, "--desktop")
	}
	if n.Unattended {
		list = append(list, "--timeout", longestUnattended)
	}
	return list
}

func spell(n Needs, s Setup) Setup {
	words := []string{"room", "run"}
	if n.Stranger && s.Stack != stranger { // not the room in which your own code gets keys
		words = append(words, "-n", "untrusted")
	}
	words = append(words, "--boundary", s.Boundary) // the default too, so that the command is the one that was tried
	if words = append(words, flags(n, s)...); len(n.Command) > 0 {
		words = append(words, "--")
	}
	for _, word := range n.Command {
		words = append(words, text.Shell(word))
	}
	s.Command = strings.Join(words, " ")
	return s
}
