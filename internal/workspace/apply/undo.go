package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/merge"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/snapshot"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// An UndoReport says what Undo did.
type UndoReport struct {
	Files    []string         `json:"undone"`
	Kept     []merge.Conflict `json:"kept"`               // files that stay as they are, for an edit of the user's
	Branches []string         `json:"branches"`           // those that are back where they were
	Snapshot string           `json:"snapshot,omitempty"` // which holds a direct room's changes
	Remarks  []string         `json:"problems"`           // what else is not as it was
}

// Add starts the report afresh, with the files that the steps change and those that conflicts keep as they are.
func (r *UndoReport) Add(steps []*merge.Step, conflicts []merge.Conflict) {
	r.Kept = conflicts
	r.Files, r.Branches, r.Remarks = []string{}, []string{}, []string{} // JSON shows an empty list, not null
	for _, s := range store.WithoutIdle(steps) {
		r.Files = append(r.Files, s.Path)
	}
	slices.Sort(r.Files)
}

// A RunUndoer is a Mode whose runs change the project, so that undo takes back runs as well as applies.
type RunUndoer interface {
	// TakeBackRun ends an undo. The room's changes and commits go into a snapshot, and with revert out of the project too.
	TakeBackRun(ctx context.Context, writer *Writer, changed changes.Set, revert bool, report *UndoReport) error
}

// HalfUndone reports whether a direct room's undo was cut short. What then looks like the room's changes is the rest of
// the apply that was being undone.
func HalfUndone(applies []store.ApplyRecord) bool {
	return len(applies) > 0 && applies[len(applies)-1].Undoing
}

// Undo takes the last apply back out of the project, and its changes are the room's again. In a direct
// room with changes, it takes those back. A file that the user has edited since keeps the edit.
func Undo(ctx context.Context, w *store.Workspace) (report UndoReport, err error) {
	var changed changes.Set
	// Where the room has the project's undoesRun files, the manifest is up to date only after a look at the room.
	if w.Traits.SharesFiles {
		if err := w.RefuseRunning(); err != nil {
			return report, err
		}
		if changed, err = changes.List(ctx, w); err != nil {
			return report, err
		}
	}
	applies, err := w.ReadApplies()
	if err != nil {
		return report, err
	}
	undoesRun := w.Traits.EditsProject && (len(changed.Files) > 0 || changed.Committed) && !HalfUndone(applies)
	if len(applies) == 0 && !undoesRun {
		return report, store.Findingf("%s has no apply to undo; %s shows what it has not applied", w.Config.Name, w.Command("diff"))
	}
	writer, err := LockProject(w)
	if err != nil {
		return report, err
	}
	defer func() { err = store.WithRetryAdvice(w, "undo", errors.Join(err, writer.Finish(ctx))) }()
	if !undoesRun {
		if err := writer.takeBack(ctx, applies, &report); err != nil {
			return report, err
		}
		if err := w.Checkpoint(); err != nil {
			return report, err
		}
	}
	if m, ok := w.Mode.(RunUndoer); ok {
		err = m.TakeBackRun(ctx, writer, changed, undoesRun, &report)
	}
	if err == nil && !undoesRun { // last, so that until then another undo goes on with this one
		err = store.WriteGob(w, store.AppliesFile, applies[:len(applies)-1])
	}
	return report, errors.Join(err, w.SaveAndPrune())
}

// takeBack takes back the last of the applies.
func (w *Writer) takeBack(ctx context.Context, applies []store.ApplyRecord, report *UndoReport) error {
	a := &applies[len(applies)-1]
	var steps []*merge.Step
	for _, s := range store.WithoutIdle(a.Steps) {
		steps = append(steps, &merge.Step{Effect: store.Effect{Path: s.Path, NewPerm: s.Perm}, From: s.After, To: s.Before})
	}
	conflicts, err := PlanRestore(ctx, w.Workspace, steps)
	if err != nil {
		return err
	}
	report.Add(steps, conflicts)
	backs, err := planMovesBack(ctx, w.Workspace, a.Moves, report)
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		return err
	}
	if err := w.StageAll(ctx, store.WithoutIdle(steps)); err != nil {
		return err
	}
	a.Undoing = w.Traits.EditsProject
	if a.Undoing {
		if err := store.WriteGob(w.Workspace, store.AppliesFile, applies); err != nil {
			return err
		}
	}
	ctx = context.WithoutCancel(ctx)
	kept := map[string]bool{}
	for _, c := range conflicts {
		kept[c.Path] = true
	}
	undone := slices.DeleteFunc(slices.Clone(a.Steps), func(s *store.Effect) bool { return kept[s.Path] })
	if err := revertBase(ctx, w.Workspace, undone, report); err != nil {
		return err
	}
	for _, m := range backs {
		markUndelivered(w.Workspace, m)
	}
	if a.From != "" && w.Git.Fingerprint == a.From { // no start has moved the room from there
		w.From = a.From
	}
	if err := errors.Join(w.Checkpoint(), snapshot.AppendApplyLog(w.Workspace, merge.EffectsOf(steps))); err != nil {
		return err
	}
	if err := w.Restore(store.WithoutIdle(steps), a.Folders, func(dir string) bool { return a.Made[dir] }); err != nil {
		return err
	}
	for _, dir := range slices.Backward(xmaps.SortedKeys(a.Made)) {
		_ = w.Host.RemoveDir(dir) // stays if the user has files in it
	}
	for _, m := range backs {
		if err := w.MoveRef(ctx, m.RefMove, "room undo"); err != nil {
			return err
		}
	}
	return nil
}

// PlanRestore is [merge.PlanSteps] for steps that bring back an earlier content. A content that was never stored is a
// conflict.
func PlanRestore(ctx context.Context, w *store.Workspace, steps []*merge.Step) ([]merge.Conflict, error) {
	var contents []content.Digest
	for _, s := range steps {
		contents = append(contents, s.To)
	}
	if err := w.Contents().Fetch(ctx, contents...); err != nil {
		return nil, err
	}
	conflicts, err := merge.PlanSteps(ctx, w, steps)
	for i := range conflicts {
		conflicts[i].Reason = "you have changed it since"
	}
	for _, s := range store.WithoutIdle(steps) {
		if s.After.Kind.IsFile() && !w.Contents().Has(s.After) {
			s.After = s.Before
			conflicts = append(conflicts, merge.Conflict{Path: s.Path, Reason: "its earlier content was not recorded"})
		}
	}
	return conflicts, err
}

// revertBase gives the room back what an apply took: its versions become changes again. Where a start
// has since replaced one with the project's, it is put back. It comes before the project is touched,
// so that an undo that is cut short leaves the work in both places, and never in neither.
func revertBase(ctx context.Context, w *store.Workspace, steps []*store.Effect, report *UndoReport) error {
	if err := merge.ExpandListed(w, steps); err != nil {
		return err
	}
	// Of the two steps for a file that the user has moved, the room has one: a start moves the room's file too.
	elsewhere := map[string]bool{}
	for _, s := range steps {
		if s.MovedTo != "" && !w.Files[s.Path].Watched() {
			elsewhere[s.Path] = true
		} else if s.MovedTo != "" && w.Traits.Sparse {
			elsewhere[s.MovedTo] = true
		}
	}
	var rewrites []merge.Rewrite
	for _, s := range steps {
		if elsewhere[s.Path] {
			continue
		}
		r, ok, err := merge.PlanRevertBase(ctx, w, s)
		if err != nil {
			return err
		} else if r.Write && w.Config.Running {
			return w.RefuseRunning()
		}
		r.Perm = s.NewPerm
		rewrites = append(rewrites, r)
		if ok {
			continue
		}
		kept := fmt.Sprintf("%s/%s/%s", store.ReplacedDir, time.Now().UTC().Format(replacedLayout), s.Path)
		if err := w.State.MkdirAll(relpath.Parent(kept)); err != nil {
			return err
		}
		if err := w.State.RemoveAll(kept); err != nil {
			return err
		}
		if err := w.Contents().ExtractAndFlush(s.New.Base, s.New.Base.Kind.Mode(), w.State, kept); err != nil {
			return err
		}
		report.Remarks = append(report.Remarks, "the room has changed "+s.Path+" again, so its applied version is in "+w.Path(kept))
	}
	return merge.RewriteAll(w, rewrites)
}
