package report

import (
	"fmt"

	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace/apply"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/review"
)

// LeftOut names what the room has that is not among the work under review, and any problem with that work.
func (p Printer) LeftOut(work review.Review) {
	if p.Room.Mode().Traits().EditsProject {
		p.Skipped("left out, and in the project", work.Skipped)
	} else {
		p.Skipped("left out, and kept in "+p.Room.Tree(), work.Skipped)
	}
	p.ignored(work.IgnoredPaths)
	p.workTrees(work.WorkTrees)
	if len(work.Elsewhere) > 0 {
		p.Say("left out work that is not checked out in the room: %s; merge or pop it there, or use %s", text.List(work.Elsewhere), p.Room.Command("export", "--bundle", "FILE"))
	}
	for _, name := range work.Repointed {
		p.Say("the room has another commit of %s checked out, whose files count as changes; after apply, git submodule update --force moves yours", name)
	}
	for _, problem := range work.Problems {
		p.Stress("%s", problem)
	}
	p.IfDiskFull()
}

// ignored names the ignored work that a review leaves out.
func (p Printer) ignored(paths []string) {
	if len(paths) == 0 {
		return
	}
	first := p.Room.Spell(paths[0])
	if p.Room.Mode().Traits().EditsProject {
		p.Say("left out what git ignores, which is in the project: %s; to see one, name it: %s", text.List(paths), p.Room.Command("diff", first))
	} else {
		p.Say("left out what git ignores: %s; to take one, name it: %s", text.List(paths), p.Room.Command("apply", first))
	}
}

// workTrees names the work in the room's linked work trees, which no diff shows and no apply takes.
func (p Printer) workTrees(trees []changes.WorkTree) {
	for _, t := range trees {
		if t.HasWork() {
			p.Stress("the room has work in the work tree %s; %s", t.Describe(text.List), t.Advice(p.Room.Command))
		}
		if t.InProject && !t.HasWork() {
			p.Stress("the room has put the work tree %.300s in the project; no diff shows its files, and undo leaves them", t.Path)
		}
		if t.Unkept {
			p.Stress("the work tree %.300s is in a folder that the room does not keep, so its uncommitted files do not outlast the run; make work trees inside the project, and forget this one with git worktree prune in the room", t.Path)
		}
	}
}

// CallOuts names every called-out file. A room could push one out of a list that is cut short.
func (p Printer) CallOuts(callOuts []review.CallOut) {
	for _, c := range callOuts {
		p.Stress("look at %s: %s", c.Path, c.Reason)
	}
}

// Commits names the commits that come with a diff of the files.
func (p Printer) Commits(work review.Review) {
	if len(work.Commits) == 0 {
		return
	}
	var subjects []string
	for _, c := range work.Commits {
		subjects = append(subjects, fmt.Sprintf("%.7s %.60s", c.ID, c.Subject))
	}
	p.Say("with %s: %s", text.Count(len(subjects), "commit"), text.List(subjects))
	if len(work.Unseen) > 0 {
		p.Stress("the commits hold other versions of %s than this diff shows; see %s", text.List(work.Unseen), p.Room.Command("diff", "--commits"))
	}
}

// Outlook says what an apply would do that a diff does not show.
func (p Printer) Outlook(o apply.Outlook) {
	for _, c := range o.Conflicts {
		p.Stress("conflict: %s: %s", c.Path, c.Reason)
	}
	if len(o.Conflicts) > 0 {
		p.Stress("apply would change nothing; %s leaves the conflict in the room to resolve", p.Room.Command("sync"))
		return
	}
	if len(o.Merged) > 0 {
		p.Say("apply would merge with your edits: %s", text.List(o.Merged))
	}
	p.deliveries(o.Deliveries, "would be")
	for _, doubt := range o.Doubts {
		p.Stress("apply would ask first: %s", doubt)
	}
}

// TakenIn warns of uncommitted files of the user's that the room's commits include.
func (p Printer) TakenIn(work review.Review) {
	if len(work.TakenIn) > 0 {
		p.Stress("the room's commits take in uncommitted files of yours: %s", text.List(work.TakenIn))
	}
}
