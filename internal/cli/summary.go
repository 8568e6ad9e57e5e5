package cli

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/boundary/all"
	"github.com/agent-room/room/internal/failure"
	"github.com/agent-room/room/internal/gate"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/room"
	"github.com/agent-room/room/internal/text"
)

// sayStarted describes a room as its command begins.
func (a *app) sayStarted(r *room.Room, request room.Request, s room.Started) {
	if s.Joined {
		a.Say("joined %s, which keeps its files and policy as they are", r.Name)
		return
	}
	a.Say("%s", headline(r, s))
	for _, note := range s.Notes {
		a.Stress("%s", note.Text)
		if a.showCodes && note.Code != "" {
			failure.PrintCode(os.Stderr, note.Code)
		}
	}
	if s.Desktop != "" {
		a.Stress("its desktop is on a socket; to see it: vncviewer %s", text.Shell(s.Desktop))
	}
	if len(s.LeftOut) > 0 && s.FirstLeftOut {
		a.Say("left out, since git ignores them: %s; bring one in with --include GLOB", text.List(s.LeftOut))
	}
	if len(s.AsCommitted) > 0 {
		a.Say("only as committed, since they may hold secrets: %s; bring in your version with --include GLOB", text.List(s.AsCommitted))
	}
	if len(s.IdleHides) > 0 {
		a.Say("nothing in the project matches --hide %s", text.List(s.IdleHides))
	}
	if s.SearchDepth > 0 {
		a.Stress("the project's build folders are large, so secrets were looked for only in their top %s; hide deeper ones with --hide GLOB", text.Count(s.SearchDepth, "level"))
	}
	if _, named := request.Flags.Get("from"); s.From != "" && !named {
		a.Say("the room stays at that commit, without the project's edits, until %s", r.Command("apply"))
	}
	switch {
	case s.Stayed != "":
		a.Stress("the room stays where it was, without the project's changes: %s", s.Stayed)
	case len(s.BothChanged) > 0 && r.Mode().Traits().InPlace:
		a.Say("you have edited the room's changes to these, so diff and undo now leave them out: %s", text.List(s.BothChanged))
	case len(s.BothChanged) > 0:
		a.Say("changed in both the project and the room, which keeps its own: %s", text.List(s.BothChanged))
	}
	a.saySkipped("not copied into the room", s.Skipped)
	for _, remark := range s.Remarks {
		a.Say("%s", remark)
	}
}

// headline sums up in one line what the room is and what it may do.
func headline(r *room.Room, s room.Started) string {
	var parts []string
	if r.Stack() != policy.Daily {
		parts = append(parts, string(r.Stack())+" stack")
	}
	parts = append(parts, describeBoundary(s), describeWorkspace(r, s), listed("allows", hosts(s.Policy.Allowed()), "no network"))
	if len(s.Policy.Deny) > 0 {
		parts = append(parts, "denies "+text.List(hosts(s.Policy.Deny)))
	}
	if s.Ask {
		parts = append(parts, "asks in "+r.Command("watch"))
	}
	for _, port := range s.Published {
		parts = append(parts, fmt.Sprintf("port %d at localhost:%d", port.Room, port.Host))
	}
	if limits := limits(s); len(limits) > 0 {
		parts = append(parts, "limits "+strings.Join(limits, ", "))
	}
	parts = append(parts, listed("secrets", grants(s), "no secrets"))
	name := r.Name
	if s.New {
		name += " (new)"
	}
	return name + ": " + strings.Join(parts, "; ")
}

// describeBoundary names the boundary, its image, and the layer that it lacks, if any.
func describeBoundary(s room.Started) string {
	traits := all.Traits(s.Boundary)
	words := s.Boundary + " boundary"
	switch {
	case s.Image != "" && traits.Machine:
		words += " in the image " + s.Image
	case s.Image != "":
		words += " in " + s.Image
	}
	switch {
	case traits.InPlace:
		words += " (weaker than on Linux: see room verify)"
	case s.Root:
		words += " (as its root)"
	case s.NoLandlock:
		words += " (no Landlock in its kernel)"
	case !s.Scoped && traits.Copies:
		words += " (no Landlock scopes on its kernel)"
	case !s.Scoped:
		words += " (no Landlock scopes on this kernel)"
	}
	return words
}

func describeWorkspace(r *room.Room, s room.Started) string {
	words := string(r.Mode()) + " workspace"
	if s.From != "" {
		words += " from " + s.From
	} else if r.Mode().Traits().InPlace {
		words += " (edits land in the project, and yours meanwhile count as the room's)"
	}
	if len(s.Hidden) > 0 {
		words += " without " + text.List(s.Hidden)
	}
	return words
}

func limits(s room.Started) (list []string) {
	if s.Limits.Memory > 0 {
		list = append(list, fmt.Sprint(s.Limits.Memory>>20, " MiB"))
	}
	if s.Limits.CPUs > 0 {
		list = append(list, fmt.Sprint(s.Limits.CPUs, " CPU"))
	}
	if s.Limits.Pids > 0 {
		list = append(list, fmt.Sprint(s.Limits.Pids, " pids"))
	}
	if s.Timeout > 0 {
		list = append(list, text.Duration(s.Timeout))
	}
	return list
}

// grants names each secret, with its limits.
func grants(s room.Started) []string {
	names := slices.Clone(s.Secrets)
	for i, name := range names {
		grant := s.Policy.Grants[slices.IndexFunc(s.Policy.Grants, func(g policy.Grant) bool { return g.Name == name })]
		var limits []string
		if life := s.Policy.Stack.Life(grant); life > 0 {
			limits = append(limits, text.Duration(life))
		}
		if grant.MaxRequests > 0 {
			limits = append(limits, text.Count(int(grant.MaxRequests), "request"))
		}
		if len(limits) > 0 {
			names[i] += " (" + strings.Join(limits, ", ") + ")"
		}
	}
	return names
}

// hosts names each host of some rules once: by its rule if it has one, and else by how many it has.
func hosts(rules []policy.Rule) []string {
	var names []string
	for i, rule := range rules {
		sameHost := func(other policy.Rule) bool { return other.Hosts() == rule.Hosts() }
		if slices.IndexFunc(rules, sameHost) != i {
			continue
		}
		if others := slices.DeleteFunc(slices.Clone(rules), sameHost); len(rules)-len(others) > 1 {
			names = append(names, fmt.Sprintf("%s (%d rules)", rule.Hosts(), len(rules)-len(others)))
		} else {
			names = append(names, rule.String())
		}
	}
	return names
}

// sayRefused names the hosts that the gate has refused, and how to allow the first that a rule could.
func (a *app) sayRefused(r *room.Room, refusals []gate.Refused, throwaway bool) {
	if len(refusals) == 0 {
		return
	}
	var names []string
	rule := ""
	for _, refused := range refusals {
		if refused.Rule == "" {
			names = append(names, fmt.Sprintf("%s (%s)", refused.Host, refused.Reason))
		} else {
			names = append(names, refused.Host)
			rule = cmp.Or(rule, refused.Rule)
		}
	}
	switch {
	case rule == "":
		a.Say("refused %s", text.List(names))
	case throwaway:
		a.Say("refused %s; to allow one, add --allow %s", text.List(names), text.Shell(rule))
	default:
		a.Say("refused %s; to allow one: %s", text.List(names), r.Command("allow", rule))
	}
}

// sayEnded sums up a run, and names the next step.
func (a *app) sayEnded(r *room.Room, request room.Request, e room.Ended) {
	a.sayRefused(r, e.Refused, request.Remove)
	if e.TimedOut {
		a.Stress("the command reached its time limit and was ended; its files are kept, and --timeout gives it longer")
	}
	if e.MemoryKills > 0 {
		killed := "processes were"
		if e.MemoryKills == 1 {
			killed = "a process was"
		}
		a.Stress("%s killed at the limit on memory; --memory gives the room more", killed)
	}
	if len(e.Echoes) > 0 {
		a.Stress("%s sent a secret back, which the gate masked; one in another encoding would pass, so narrow its routes", text.List(e.Echoes))
	}
	for _, remark := range e.Remarks {
		a.Stress("%s", remark)
	}
	if e.LogFailure != nil {
		a.Stress("the gate's log is incomplete: %v", e.LogFailure)
	}
	changed := text.Count(len(e.Files), "file") + " changed"
	if len(e.Files) == 0 && !request.Remove {
		changed = "no files changed"
	}
	if e.Committed {
		changed += ", with new commits"
	}
	if r.Mode().Traits().InPlace {
		a.sayCallOuts(e.CallOuts)
		for _, s := range e.Skipped {
			a.Stress("%.200s: %s", s.Path, s.Reason)
		}
		if e.Ignored > 0 {
			a.Say("%s that git ignores changed too, which diff and undo do not cover", text.Count(e.Ignored, "path"))
		}
	} else if !request.Remove {
		a.saySkipped("cannot be applied", e.Skipped)
	}
	if !request.Remove {
		a.sayWorkTrees(r, e.WorkTrees)
	}
	switch {
	case request.Remove && r.Mode().Traits().InPlace:
		a.Stress("%s; the edits stay in the project, and the room is thrown away with its commits and its undo", changed)
	case request.Remove:
		a.Say("%s; the room is thrown away", changed)
	case len(e.Files) == 0 && !e.Committed:
		a.Say("%s", changed)
	case r.Mode().Traits().InPlace:
		a.Say("%s, in the project itself; next: %s, then %s to accept that or %s to take it back", changed, r.Command("diff"), r.Command("apply"), r.Command("undo"))
	default:
		a.Say("%s; next: %s, then %s", changed, r.Command("diff"), r.Command("apply"))
	}
}
