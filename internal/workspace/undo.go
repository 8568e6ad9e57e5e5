package workspace

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
)

// An UndoReport says what Undo did.
type UndoReport struct {
	Files    []string `json:"undone"`
	Kept     []Skip   `json:"kept"`               // files that stay as they are, for an edit of the user's
	Branches []string `json:"branches"`           // those that are back where they were
	Snapshot string   `json:"snapshot,omitempty"` // which holds a direct room's changes
	Remarks  []string `json:"problems"`           // what else is not as it was
}

func (r *UndoReport) add(steps []*step, conflicts []Skip) {
	r.Files, r.Kept, r.Branches, r.Remarks = []string{}, conflicts, []string{}, []string{}
	for _, s := range busy(steps) {
		r.Files = append(r.Files, s.Path)
	}
	slices.Sort(r.Files)
}

// A runUndoer is a Mode whose runs change the project, so that undo takes back runs as well as applies.
type runUndoer interface {
	// takeBackRun ends an undo. The room's changes and commits go into a snapshot, and with revert out of the project too.
	takeBackRun(ctx context.Context, turn *writer, changes Changes, revert bool, report *UndoReport) error
}

// halfUndone reports whether a direct room's undo was cut short. What then looks like its changes is that apply's.
func halfUndone(applies []application) bool {
	return len(applies) > 0 && applies[len(applies)-1].Undoing
}

// Undo takes the last apply back out of the project, and its changes are the room's again. In a direct
// room with changes, it takes those back. A file that the user has edited since keeps the edit.
func (w *Workspace) Undo(ctx context.Context) (report UndoReport, err error) {
	var changes Changes
	// Where the room has the project's own files, the manifest is up to date only after a look at the room.
	if w.traits.SharesFiles {
		if err := w.refuseRunning(); err != nil {
			return report, err
		}
		if changes, err = w.Changes(ctx); err != nil {
			return report, err
		}
	}
	applies, err := w.readApplies()
	if err != nil {
		return report, err
	}
	own := w.traits.InPlace && (len(changes.Files) > 0 || changes.Committed) && !halfUndone(applies)
	if len(applies) == 0 && !own {
		return report, Findingf("%s has no apply to undo; %s shows what it has not applied", w.config.Name, w.command("diff"))
	}
	turn, err := w.takeTurn()
	if err != nil {
		return report, err
	}
	defer func() { err = w.retry("undo", errors.Join(err, turn.end(ctx))) }()
	if !own {
		if err := turn.takeBack(ctx, applies, &report); err != nil {
			return report, err
		}
		if err := w.write(); err != nil {
			return report, err
		}
	}
	if m, ok := w.mode.(runUndoer); ok {
		err = m.takeBackRun(ctx, turn, changes, own, &report)
	}
	if err == nil && !own { // last, so that until then another undo goes on with this one
		err = writeGob(w, appliesFile, applies[:len(applies)-1])
	}
	return report, errors.Join(err, w.save())
}

// takeBack takes back the last of the applies.
func (w *writer) takeBack(ctx context.Context, applies []application, report *UndoReport) error {
	a := &applies[len(applies)-1]
	var steps []*step
	for _, s := range busy(a.Steps) {
		steps = append(steps, &step{effect: effect{Path: s.Path, NewPerm: s.Perm}, from: s.After, to: s.Before})
	}
	conflicts, err := w.planRestoring(ctx, steps)
	if err != nil {
		return err
	}
	report.add(steps, conflicts)
	backs, err := w.planMovesBack(ctx, a.Moves, report)
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		return err
	}
	if err := w.stageAll(ctx, busy(steps)); err != nil {
		return err
	}
	a.Undoing = w.traits.InPlace
	if a.Undoing {
		if err := writeGob(w.Workspace, appliesFile, applies); err != nil {
			return err
		}
	}
	ctx, kept := context.WithoutCancel(ctx), map[string]bool{}
	for _, c := range conflicts {
		kept[c.Path] = true
	}
	if err := w.unsettle(ctx, slices.DeleteFunc(slices.Clone(a.Steps), func(s *effect) bool { return kept[s.Path] }), report); err != nil {
		return err
	}
	for _, m := range backs {
		w.undeliver(m)
	}
	if a.From != "" && w.Git.Fingerprint == a.From { // no start has moved the room from there
		w.From = a.From
	}
	if err := errors.Join(w.write(), w.logShifts(effectsOf(steps))); err != nil {
		return err
	}
	if err := w.carryOutRestoring(busy(steps), a.Folders, func(dir string) bool { return a.Made[dir] }); err != nil {
		return err
	}
	for _, dir := range slices.Backward(sortedKeys(a.Made)) {
		_ = w.host.RemoveDir(dir) // stays if the user has files in it
	}
	for _, m := range backs {
		if err := w.move(ctx, m.move, "room undo"); err != nil {
			return err
		}
	}
	return nil
}

// planRestoring is plan for steps that bring back an earlier content, which may not have been stored.
func (w *Workspace) planRestoring(ctx context.Context, steps []*step) ([]Skip, error) {
	var contents []content
	for _, s := range steps {
		contents = append(contents, s.to)
	}
	if err := w.fetch(ctx, contents...); err != nil {
		return nil, err
	}
	conflicts, err := w.plan(ctx, steps)
	for i := range conflicts {
		conflicts[i].Reason = "you have changed it since"
	}
	for _, s := range busy(steps) {
		if s.After.Kind.isFile() && !w.has(s.After) {
			s.After, conflicts = s.Before, append(conflicts, Skip{s.Path, "its earlier content was not recorded"})
		}
	}
	return conflicts, err
}

// carryOutRestoring is carryOutAll that also brings folders back: after the deletions, which make way for
// them, and before the files, which would give them the usual permissions.
func (w *writer) carryOutRestoring(steps []*step, folders map[string]fs.FileMode, unwanted func(dir string) bool) error {
	deletions := slices.DeleteFunc(slices.Clone(steps), func(s *step) bool { return s.After.Kind != absent })
	if err := w.carryOutAll(deletions, unwanted); err != nil {
		return err
	}
	for _, dir := range sortedKeys(folders) {
		_ = w.host.Mkdir(dir, folders[dir].Perm()) // unless a file of the user's is there now
	}
	return w.carryOutAll(steps[len(deletions):], unwanted)
}
