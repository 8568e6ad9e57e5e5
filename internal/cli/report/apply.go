package report

import (
	"github.com/agent-room/room/internal/cli/console"
	"github.com/agent-room/room/internal/room"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace/apply"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/merge"
	"github.com/agent-room/room/internal/workspace/scan"
)

// Risks names each reason why an apply takes a confirmation.
func (p Printer) Risks(risks apply.Risks) {
	if len(risks.Unreviewed) > 0 {
		p.Stress("the room changed after your last diff, or that left these out: %s", text.List(risks.Unreviewed))
	}
	for _, doubt := range risks.Doubts {
		p.Stress("%s", doubt)
	}
	p.CallOuts(risks.CallOuts)
}

// Conflicts names the conflicts that have stopped an apply, and the ways on.
func (p Printer) Conflicts(conflicts []merge.Conflict) {
	for _, c := range conflicts {
		console.Warn("conflict: %s: %s", c.Path, c.Reason)
	}
	console.Warn("nothing was applied; the ways on:")
	if !p.Room.Mode().Traits().EditsProject {
		console.Warn("  resolve it in the room:              %s", p.Room.Command("sync"))
	}
	console.Warn("  take some files:                     %s PATH...", p.Room.Command("apply"))
	console.Warn("  take the rest, and keep your side:   %s", p.Room.Command("apply", "--keep-mine"))
	console.Warn("  merge with git, from a branch:       %s", p.Room.Command("export", "--branch", "NAME"))
	console.Warn("  compare by hand, in another folder:  %s", p.Room.Command("export", "--worktree", "DIR"))
}

// Applied says what an apply has done, or in a dry run would do.
func (p Printer) Applied(result room.Applied, dryRun bool) {
	work := result.Work
	merged, kept, when := "merged", "kept yours", "now"
	if dryRun {
		merged, kept, when = "would merge", "would keep yours", "would be"
	}
	if len(result.Applied) > 0 {
		p.files(result.Applied, dryRun)
	} else if len(result.Deliveries) == 0 {
		p.Say("nothing to apply")
	}
	if len(result.Merged) > 0 {
		p.Say("%s with your edits: %s", merged, text.List(result.Merged))
	}
	var skipped []scan.Skip
	for _, conflict := range result.Conflicts {
		skipped = append(skipped, scan.Skip(conflict))
	}
	p.Skipped(kept, skipped)
	p.deliveries(result.Deliveries, when)
	p.TakenIn(work)
	if len(result.Deliveries) > 0 && len(work.Unseen) > 0 {
		p.Stress("the commits hold other versions of %s than the room's files and its diff; git log -p shows them", text.List(work.Unseen))
	}
	if result.Saved != "" {
		p.Say("the uncommitted versions that this replaced are in %s", result.Saved)
	}
	if result.Follows {
		p.Say("from its next start, the room follows the project again")
	}
}

// autoApplied says what run --apply has done, or why the work is still in the room.
func (p Printer) autoApplied(auto room.AutoApply, removed bool) {
	switch {
	case auto.Failure != nil:
		p.Stress("%v", auto.Failure)
	case len(auto.Conflicts) > 0:
		if !p.JSON {
			p.Conflicts(auto.Conflicts)
		}
	case !auto.Done:
		p.Risks(auto.Risks())
		p.Stress("nothing was applied, since that takes a confirmation; read %s, then confirm with %s", p.Room.Command("diff"), p.Room.Command("apply", "--yes"))
	case removed:
		if auto.Saved != "" {
			p.Say("the uncommitted versions that this replaced are kept with the removed room; to have them: %s", "room recover "+p.Room.Name)
			auto.Saved = ""
		}
		p.Applied(auto.Applied, false)
		p.Say("the room is thrown away")
	default:
		p.Applied(auto.Applied, false)
		p.LeftOut(auto.Work)
		if auto.Stays != nil {
			p.Stress("the room is not thrown away: %v", auto.Stays)
		}
	}
}

// files names the files of an apply: those that it writes, those that it moves to ignored places, and those that it deletes.
func (p Printer) files(changed []changes.Change, dryRun bool) {
	var written, moves, deleted, untracked []string
	moved := map[string]bool{}
	for _, c := range changed {
		if c.MovedFrom != "" {
			moved[c.MovedFrom] = true
		}
	}
	for _, c := range changed {
		switch {
		case c.MovedFrom != "":
			moves = append(moves, c.MovedFrom+" to "+c.Path)
		case c.Status != changes.Deleted:
			written = append(written, c.Path)
		case !moved[c.Path]:
			deleted = append(deleted, c.Path)
			if c.NotInGit {
				untracked = append(untracked, c.Path)
			}
		}
	}
	write, move, remove := "applied", "moved", "deleted"
	switch {
	case dryRun:
		write, move, remove = "would apply", "would move", "would delete"
	case p.Room.Mode().Traits().EditsProject:
		write, move, remove = "accepted", "accepted the move of", "accepted the deletion of"
	}
	if len(written) > 0 {
		p.Say("%s %s: %s", write, text.Count(len(written), "file"), text.List(written))
	}
	if len(moves) > 0 {
		p.Say("%s %s to where git ignores it: %s", move, text.Count(len(moves), "file"), text.List(moves))
	}
	if len(deleted) > 0 {
		p.Say("%s %s: %s", remove, text.Count(len(deleted), "file"), text.List(deleted))
	}
	if len(untracked) > 0 {
		p.Stress("of the deleted files, git does not have %s; %s brings back what an apply deletes", text.List(untracked), p.Room.Command("undo"))
	}
}

// deliveries says which branches the commits are on. when is "now" after an apply, and "would be" before one.
func (p Printer) deliveries(deliveries []apply.Delivery, when string) {
	for _, d := range deliveries {
		where := d.Branch
		if d.Submodule != "" {
			where += " of " + d.Submodule
		}
		switch {
		case d.Count == 0:
			p.Say("the room's commits add nothing to %s", where)
		case d.Rebased:
			p.Say("%s %s on %s, rebased because that has moved", text.Count(d.Count, "commit"), when, where)
		default:
			p.Say("%s %s on %s", text.Count(d.Count, "commit"), when, where)
		}
		p.Unsigned(d.Unsigned)
	}
}

// Unsigned says why commits could not be signed, if there is a reason.
func (p Printer) Unsigned(reason string) {
	if reason != "" {
		p.Stress("your git signs commits, and these could not be signed: %s; git rebase --gpg-sign --force-rebase signs them", reason)
	}
}

// Exported says what an export has made, and how to use it.
func (p Printer) Exported(kind room.ExportKind, result room.Exported) {
	switch {
	case kind == room.ExportPatch:
		p.Say("wrote a patch of %s; take it with git apply %s", text.Count(len(result.Work.Files), "file"), text.Shell(result.Path))
		if len(result.Work.Commits) > 0 {
			p.Say("a patch has no commits; --bundle and --branch keep them")
		}
	case kind == room.ExportBundle:
		p.Say("wrote a bundle; in a clone of the project, take it with git fetch %s %s:%[2]s", text.Shell(result.Path), result.Branch)
		if len(result.Refs) > 0 {
			p.Say("it also has %s", text.List(result.Refs))
		}
	case kind == room.ExportBranch && result.Previous == result.Commit:
		p.Say("the branch %s has all of the work already, at %.12s", result.Branch, result.Commit)
	case kind == room.ExportBranch && result.Previous != "":
		p.Say("moved the branch %s forward, from %.12s to %.12s", result.Branch, result.Previous, result.Commit)
	case kind == room.ExportBranch:
		p.Say("made the branch %s, at %.12s", result.Branch, result.Commit)
	case result.Branch != "":
		p.Say("made the work tree %s, on the branch %s", result.Path, result.Branch)
	default:
		p.Say("copied the room's files to %s", result.Path)
	}
}
