package workspace

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
)

// finishUndo comes before a direct room's start, which would take the half of an undo for the user's edits, and drop
// the room's versions before any snapshot had them.
func (s *directSync) finishUndo(ctx context.Context) error {
	applies, err := s.readApplies()
	if err != nil || !halfUndone(applies) {
		return err
	}
	report, err := s.Undo(ctx)
	s.report.Skipped = append(s.report.Skipped, report.Kept...)
	s.report.Remarks = append(append(s.report.Remarks, "an undo that was cut short is now finished; what it took back is in the snapshots"), report.Remarks...)
	return err
}

// takeBackRun ends a direct room's undo. The room's changes and commits go into a snapshot, and with
// revert out of the project too.
func (w directMode) takeBackRun(ctx context.Context, turn *writer, changes Changes, revert bool, report *UndoReport) error {
	saved, err := w.snapshot(ctx, w.freeLabel("before-undo-"), !revert)
	if err != nil {
		return err
	}
	if report.Snapshot = saved.Label; revert {
		if err := revertRun(ctx, turn, changes, saved, report); err != nil {
			return err
		}
	}
	for _, r := range w.repos() {
		if err := w.rewind(ctx, r); err != nil {
			return fmt.Errorf("the files are back, and the room's git is not: %w", err)
		}
	}
	return w.reconcileNow(ctx)
}

// revertRun takes a direct room's changes, which a snapshot has just saved, out of the project.
func revertRun(ctx context.Context, w *writer, changes Changes, saved *snapshot, report *UndoReport) error {
	var steps []*step
	var older []Skip
	for _, c := range changes.Files {
		e := w.Files[c.Path]
		if w.Direct.Older[c.Path] {
			older = append(older, Skip{c.Path, "it was there before the run, under a name that git ignores"})
			continue
		}
		steps = append(steps, &step{effect: effect{Path: c.Path, NewPerm: e.perm()}, from: saved.Changed[c.Path].To, to: e.file()})
	}
	conflicts, err := w.planRestoring(ctx, steps)
	if err != nil {
		return err
	}
	for _, kept := range older { // they are the user's, so the next undo goes further back
		base := saved.Changed[kept.Path].To
		if w.setBase(kept.Path, entry{Base: base}); w.fetch(ctx, base) != nil {
			delete(w.Files, kept.Path)
		}
	}
	report.add(steps, append(conflicts, older...))
	return writeDirectly(ctx, w, steps)
}

// writeDirectly carries out planned steps in a direct room's project.
func writeDirectly(ctx context.Context, w *writer, steps []*step) error {
	if err := w.stageAll(ctx, busy(steps)); err != nil {
		return err
	}
	folders := map[string]fs.FileMode{}
	for name, e := range w.Files {
		if _, err := w.tree.Stat(name); e.Base.Kind == folder && !e.Ignored && (err != nil || w.hasFile(name)) { // the room has removed it
			folders[name] = cmp.Or(e.perm(), 0o777)
		}
	}
	return w.carryOutRestoring(busy(steps), folders, func(dir string) bool { return w.Files[dir].Base.Kind != folder })
}

func (w *Workspace) reconcileNow(ctx context.Context) error {
	staging, done := w.lazyScratch()
	defer done()
	_, _, err := w.reconcile(ctx, staging)
	return err
}
