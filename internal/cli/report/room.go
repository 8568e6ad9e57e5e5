package report

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/agent-room/room/internal/cli/console"
	"github.com/agent-room/room/internal/removed"
	"github.com/agent-room/room/internal/room"
	"github.com/agent-room/room/internal/suggest"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace/discard"
	"github.com/agent-room/room/internal/workspace/syncer"
)

// Synced says how a sync has left the room.
func (p Printer) Synced(result syncer.Report) {
	p.Skipped("not copied into the room", result.Skipped)
	for _, remark := range result.Remarks {
		p.Say("%s", remark)
	}
	for _, c := range result.Conflicts {
		p.Stress("conflict: %s: %s", c.Path, c.Reason)
	}
	switch conflicted := len(result.Conflicts) > 0; {
	case conflicted && p.Room.Mode().Traits().EditsProject:
		p.Stress("the room follows the project, whose files it shares; its commits are on a branch there, to cherry-pick in %s", p.Room.Command("run"))
	case conflicted && result.Stayed != "":
		p.Stress("the room is now in the middle of a rebase; in %s, resolve the conflict, git add the files and git rebase --continue", p.Room.Command("run"))
	case conflicted:
		p.Stress("the room is up to date, with conflicts in its files; resolve them in %s, and then %s", p.Room.Command("run"), p.Room.Command("apply"))
	case result.Stayed != "":
		p.Stress("nothing was synced: %s", result.Stayed)
	case len(result.BothChanged) > 0:
		p.Stress("the room is up to date, but keeps its own %s", text.List(result.BothChanged))
	default:
		p.Say("the room is up to date")
	}
}

// WouldDiscard lists what a discard is about to drop.
func (p Printer) WouldDiscard(plan discard.Plan) {
	const most = 40
	for _, d := range plan.Files[:min(most, len(plan.Files))] {
		size := ""
		if d.Size >= 1000 {
			size = fmt.Sprintf(" (%s)", text.Size(d.Size))
		}
		p.Stress("%-8s %s%s", d.Status, d.Path, size)
	}
	if rest := len(plan.Files) - most; rest > 0 {
		p.Stress("and %d more, which --json lists", rest)
	}
	for _, commit := range plan.Dropped {
		p.Stress("the room's commits, up to %.12s", commit)
	}
}

// Discarded says what a discard has dropped, and what it has left.
func (p Printer) Discarded(plan discard.Plan) {
	var paths []string
	for _, d := range plan.Files {
		paths = append(paths, d.Path)
	}
	if len(paths) > 0 {
		p.Say("discarded %s: %s", text.Count(len(paths), "change"), text.List(paths))
	} else {
		p.Say("%s has no changed files there", p.Room.Name)
	}
	for _, commit := range plan.Dropped {
		p.Say("took the room's commits off its branch; git in the room still has them, as %.12s", commit)
	}
	if plan.Committed && len(paths) > 0 {
		p.Stress("the room's commits stay as they are, and apply brings what they hold of these files; to drop them too, use git in %s", p.Room.Command("run"))
	}
	if plan.Snapshot != "" {
		p.Say("they are out of the project; to have them again: %s", p.Room.Command("restore", plan.Snapshot))
	}
	for _, kept := range plan.Left {
		console.Warn("left %s as it is: %s; edit or delete it by hand", kept.Path, kept.Reason)
	}
}

// Kept says what is kept of a removed room, and for how long.
func (p Printer) Kept(kept *room.Kept) {
	limit := text.Size(removed.KeptBytes)
	until := Time(kept.Expires)
	p.Say("removed %s; kept until %s (%s): %s; to have it back: %s", p.Room.Name, until, text.Size(kept.Disk), strings.Join(kept.Holds, ", "), p.Room.ProjectCommand("recover", p.Room.Name))
	if kept.CutShort() {
		p.Stress("%s is kept only until %s, since removed rooms get %s in all; to free the space now: %s", p.Room.Name, until, limit, p.Room.ProjectCommand("rm", "--removed", kept.ID))
	}
	for _, m := range kept.Displaced {
		fate := "is kept only until " + Time(m.Expires)
		if m.Expires.Before(time.Now()) {
			fate = "is now deleted"
		}
		p.Stress("removed rooms get %s in all, so %s of %s (%s) %s", limit, m.ID, m.Project, text.Size(m.Disk), fate)
	}
}

// Suggestions offers the rules that would allow what the gate has refused.
func (p Printer) Suggestions(suggestions []suggest.Suggestion) {
	const mostSuggestions = 10
	if len(suggestions) == 0 {
		return
	}
	p.Say("the narrowest rules that would allow these; add --save to keep one for the project:")
	for _, s := range suggestions[:min(len(suggestions), mostSuggestions)] {
		p.Say("  %s  # %s%s", p.Room.Command("allow", s.Rule), text.Count(s.Count, "refusal"), caution(s.Rule))
	}
	if more := len(suggestions) - mostSuggestions; more > 0 {
		p.Say("  and %d more, each refused no more often", more)
	}
}

// IfDiskFull says what has filled the disk, for a command that has worked all the same.
// The caller must not hold a room's lock.
func (p Printer) IfDiskFull() {
	if p.JSON || !p.Room.Where().Space().IsFull() {
		return
	}
	if advice := p.Room.Where().Space().Advice(context.Background()); advice != "" {
		console.Warn("the disk that holds room's state is full; %s", advice)
	}
}
