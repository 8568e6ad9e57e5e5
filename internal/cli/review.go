package cli

import (
	"github.com/agent-room/room/internal/room"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/review"
)

// This file has the messages that diff, apply and export share.

// A workReport begins the JSON of each command that shows or takes the room's work.
type workReport struct {
	Room string `json:"room"`
	review.Review
	CallOuts []review.CallOut `json:"call_outs"`
}

// sayLeftOut names what the room has that is not among the work under review, and any problem with that work.
func (a *app) sayLeftOut(r *room.Room, work review.Review) {
	if r.Mode().Traits().InPlace {
		a.saySkipped("left out, and in the project", work.Skipped)
	} else {
		a.saySkipped("left out, and kept in "+r.Tree(), work.Skipped)
	}
	a.sayIgnored(r, work.IgnoredPaths)
	a.sayWorkTrees(r, work.WorkTrees)
	if len(work.Elsewhere) > 0 {
		a.Say("left out work that is not checked out in the room: %s; merge or pop it there, or use %s", text.List(work.Elsewhere), r.Command("export", "--bundle", "FILE"))
	}
	for _, name := range work.Repointed {
		a.Say("the room has another commit of %s checked out, whose files count as changes; after apply, git submodule update --force moves yours", name)
	}
	for _, problem := range work.Problems {
		a.Stress("%s", problem)
	}
	a.sayIfFull(r)
}

// sayIgnored names the ignored work that a review leaves out.
func (a *app) sayIgnored(r *room.Room, paths []string) {
	if len(paths) == 0 {
		return
	}
	first := r.Spell(paths[0])
	if r.Mode().Traits().InPlace {
		a.Say("left out what git ignores, which is in the project: %s; to see one, name it: %s", text.List(paths), r.Command("diff", first))
	} else {
		a.Say("left out what git ignores: %s; to take one, name it: %s", text.List(paths), r.Command("apply", first))
	}
}

// sayWorkTrees names the work in the room's linked work trees, which no diff shows and no apply takes.
func (a *app) sayWorkTrees(r *room.Room, trees []changes.WorkTree) {
	for _, t := range trees {
		if t.HasWork() {
			a.Stress("the room has work in the work tree %s; %s", t.Describe(text.List), t.Advice(r.Command))
		}
		if t.InProject && !t.HasWork() {
			a.Stress("the room has put the work tree %.300s in the project; no diff shows its files, and undo leaves them", t.Path)
		}
		if t.Unkept {
			a.Stress("the work tree %.300s is in a folder that the room does not keep, so its uncommitted files do not outlast the run; make work trees inside the project, and forget this one with git worktree prune in the room", t.Path)
		}
	}
}

// sayFiles names the files of an apply: those that it writes, those that it moves to ignored places, and those that it deletes.
func (a *app) sayFiles(r *room.Room, changed []changes.Change, dryRun bool) {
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
	case r.Mode().Traits().InPlace:
		write, move, remove = "accepted", "accepted the move of", "accepted the deletion of"
	}
	if len(written) > 0 {
		a.Say("%s %s: %s", write, text.Count(len(written), "file"), text.List(written))
	}
	if len(moves) > 0 {
		a.Say("%s %s to where git ignores it: %s", move, text.Count(len(moves), "file"), text.List(moves))
	}
	if len(deleted) > 0 {
		a.Say("%s %s: %s", remove, text.Count(len(deleted), "file"), text.List(deleted))
	}
	if len(untracked) > 0 {
		a.Stress("of the deleted files, git does not have %s; %s brings back what an apply deletes", text.List(untracked), r.Command("undo"))
	}
}

// sayCallOuts names every one: a room could otherwise push one out of a short list.
func (a *app) sayCallOuts(callOuts []review.CallOut) {
	for _, c := range callOuts {
		a.Stress("look at %s: %s", c.Path, c.Reason)
	}
}
