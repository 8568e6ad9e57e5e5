package direct

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"

	"github.com/agent-room/room/internal/workspace/apply"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/discard"
	"github.com/agent-room/room/internal/workspace/merge"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/snapshot"
	"github.com/agent-room/room/internal/workspace/store"
)

// finishUndo comes before a direct room's start, which would take the half of an undo for the user's edits, and drop
// the room's versions before any snapshot had them.
func (s *syncSteps) finishUndo(ctx context.Context) error {
	applies, err := s.ReadApplies()
	if err != nil || !apply.HalfUndone(applies) {
		return err
	}
	report, err := apply.Undo(ctx, s.Workspace)
	for _, kept := range report.Kept {
		s.Report.Skipped = append(s.Report.Skipped, scan.Skip(kept))
	}
	s.Report.Remarks = append(s.Report.Remarks, "an undo that was cut short is now finished; what it took back is in the snapshots")
	s.Report.Remarks = append(s.Report.Remarks, report.Remarks...)
	return err
}

// TakeBackRun ends a direct room's undo. The room's changes and commits go into a snapshot, and with
// revert out of the project too.
func (w Mode) TakeBackRun(ctx context.Context, turn *apply.Writer, changed changes.Set, revert bool, report *apply.UndoReport) error {
	saved, err := snapshot.Save(ctx, w.Workspace, snapshot.FreeLabel(w.Workspace, "before-undo-"), !revert)
	if err != nil {
		return err
	}
	report.Snapshot = saved.Label
	if revert {
		if err := revertRun(ctx, turn, changed, saved, report); err != nil {
			return err
		}
	}
	for _, r := range w.Repos() {
		if err := discard.RewindGit(ctx, w.Workspace, r); err != nil {
			return fmt.Errorf("the files are back, and the room's git is not: %w", err)
		}
	}
	return reconcileNow(ctx, w.Workspace)
}

// revertRun takes a direct room's changes, which a snapshot has just saved, out of the project.
func revertRun(ctx context.Context, w *apply.Writer, changed changes.Set, saved *snapshot.Listing, report *apply.UndoReport) error {
	var steps []*merge.Step
	var older []merge.Conflict
	for _, c := range changed.Files {
		e := w.Files[c.Path]
		if w.Direct.Older[c.Path] {
			older = append(older, merge.Conflict{Path: c.Path, Reason: "it was there before the run, under a name that git ignores"})
			continue
		}
		steps = append(steps, newStep(c.Path, saved.Changed[c.Path].To, e.File(), e.Perm()))
	}
	conflicts, err := apply.PlanRestore(ctx, w.Workspace, steps)
	if err != nil {
		return err
	}
	for _, kept := range older { // they are the user's, so the next undo goes further back
		base := saved.Changed[kept.Path].To
		w.SetBase(kept.Path, store.Entry{Base: base})
		if w.Contents().Fetch(ctx, base) != nil {
			delete(w.Files, kept.Path)
		}
	}
	report.Add(steps, append(conflicts, older...))
	return writeDirectly(ctx, w, steps)
}

// newStep returns the step that takes one of the project's files from one version to another.
func newStep(name string, from, to content.Digest, perm fs.FileMode) *merge.Step {
	return &merge.Step{Effect: store.Effect{Path: name, NewPerm: perm}, From: from, To: to}
}

// writeDirectly carries out planned steps in a direct room's project.
func writeDirectly(ctx context.Context, w *apply.Writer, steps []*merge.Step) error {
	if err := w.StageAll(ctx, store.WithoutIdle(steps)); err != nil {
		return err
	}
	folders := map[string]fs.FileMode{}
	for name, e := range w.Files {
		if e.Base.Kind != content.Folder || e.Ignored {
			continue
		}
		if _, err := w.Tree.Stat(name); err != nil || w.TreeHasFile(name) { // the room has removed it
			folders[name] = cmp.Or(e.Perm(), 0o777)
		}
	}
	return w.Restore(store.WithoutIdle(steps), folders, func(dir string) bool { return w.Files[dir].Base.Kind != content.Folder })
}

// reconcileNow brings the tree and the bases up to a project in which the host has just written.
func reconcileNow(ctx context.Context, w *store.Workspace) error {
	staging, done := w.LazyScratch()
	defer done()
	_, _, err := reconcile(ctx, w, staging)
	return err
}
