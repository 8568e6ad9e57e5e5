package workspace

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/agent-room/room/internal/safefs"
)

// An UndoReport says what Undo did.
type UndoReport struct {
	Files    []string `json:"undone"`
	Kept     []Skip   `json:"kept"`               // files that stay as they are, for an edit of the user's
	Branches []string `json:"branches"`           // those that are back where they were
	Snapshot string   `json:"snapshot,omitempty"` // which holds a direct room's changes
	Remarks  []string `json:"-"`
}

func (r *UndoReport) add(steps []*step, conflicts []Skip) {
	r.Files, r.Kept, r.Branches = []string{}, conflicts, []string{}
	for _, s := range busy(steps) {
		r.Files = append(r.Files, s.Path)
	}
	slices.Sort(r.Files)
}

// Undo takes the last apply back out of the project, and its changes are the room's again. In a direct
// room with changes, it takes those back. A file that the user has edited since keeps the edit.
func (w *Workspace) Undo(ctx context.Context) (report UndoReport, err error) {
	if w.config.Mode != Copy {
		if err := w.refuseRunning(); err != nil {
			return report, err
		}
	}
	changes, err := w.Changes(ctx)
	if err != nil {
		return report, err
	}
	applies, err := w.readApplies()
	if err != nil {
		return report, err
	}
	own := w.config.Mode == Direct && (len(changes.Files) > 0 || changes.Committed)
	if len(applies) == 0 && !own {
		return report, Findingf("%s has no apply to undo; %s shows what it has not applied", w.config.Name, w.command("diff"))
	}
	turn, err := w.takeTurn()
	if err != nil {
		return report, err
	}
	defer func() { err = w.retry("undo", errors.Join(err, turn.end(ctx))) }()
	if !own {
		if err := turn.takeBack(ctx, applies[len(applies)-1], &report); err != nil {
			return report, err
		}
		if err := errors.Join(w.write(), writeGob(w, appliesFile, applies[:len(applies)-1])); err != nil {
			return report, err
		}
	}
	if w.config.Mode == Direct {
		err = turn.takeBackRun(ctx, changes, own, &report)
	}
	return report, errors.Join(err, w.save())
}

func (w *writer) takeBack(ctx context.Context, a application, report *UndoReport) error {
	var steps []*step
	for _, s := range busy(a.Steps) {
		steps = append(steps, &step{Path: s.Path, from: s.After, to: s.Before, perm: s.Perm})
	}
	conflicts, err := w.planRestoring(ctx, steps)
	if err != nil {
		return err
	}
	report.add(steps, conflicts)
	if err := w.checkMoves(a.Moves); err != nil {
		return err
	}
	if err := w.stageAll(ctx, busy(steps)); err != nil {
		return err
	}
	// After the deletions, which make way for folders, and before the files, which would give them the usual permissions.
	writes := busy(steps)
	deletions := slices.DeleteFunc(slices.Clone(writes), func(s *step) bool { return s.After.Kind != absent })
	made := func(dir string) bool { return a.Made[dir] }
	if err := w.commitAll(deletions, made); err != nil {
		return err
	}
	for _, dir := range slices.Backward(sortedKeys(a.Made)) {
		_ = w.host.RemoveDir(dir) // stays if the user has files in it
	}
	for _, dir := range sortedKeys(a.Folders) {
		_ = w.host.Mkdir(dir, a.Folders[dir].Perm()) // unless a file of the user's is there now
	}
	if err := w.commitAll(writes[len(deletions):], made); err != nil {
		return err
	}
	for _, m := range slices.Backward(a.Moves) {
		if err := w.moveBack(ctx, m, report); err != nil {
			return err
		}
	}
	kept := map[string]bool{}
	for _, c := range conflicts {
		kept[c.Path] = true
	}
	return w.unsettle(ctx, slices.DeleteFunc(slices.Clone(a.Steps), func(s *step) bool { return kept[s.Path] }))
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

// unsettle gives the steps' files their earlier base, so that the room's versions are changes again.
func (w *Workspace) unsettle(ctx context.Context, steps []*step) error {
	if w.config.Mode == Overlay {
		if err := w.coverAgain(steps); err != nil {
			return err
		}
	}
	for _, s := range steps {
		now := w.Files[s.Path]
		if now.file() == s.New.Base {
			s.Old.Host = safefs.Info{}
			w.setBase(s.Path, s.Old)
			continue
		}
		// A sync has since brought the user's edits into the room and its base.
		if err := w.fetch(ctx, now.file()); err != nil {
			return err
		}
		base, clean, err := w.merge(ctx, s.After, s.Before, now.file())
		if err != nil {
			return err
		} else if clean && base != now.file() {
			w.setBase(s.Path, entry{Base: base, Forced: now.Forced})
		}
	}
	return nil
}

// coverAgain puts back into an overlay's tree what a start took out of it once it was applied.
func (w *Workspace) coverAgain(steps []*step) error {
	staging, done, err := w.scratch()
	if err != nil {
		return err
	}
	defer done()
	for _, s := range slices.Backward(busy(steps)) { // deletions last, since a file may cover them
		if _, err := w.tree.Stat(s.Path); err == nil || !(safefs.Union{Upper: w.tree, Lower: w.host}).ShowsLower(s.Path) && s.New.Base.Kind == absent {
			continue
		}
		temporary := rand.Text()
		if s.New.Base.Kind == absent {
			err = staging.MakeWhiteout(temporary)
		} else {
			err = w.unstore(s.New.Base, s.New.Base.Kind.mode(), staging, temporary)
		}
		if err == nil {
			err = errors.Join(w.tree.MkdirAll(parent(s.Path)), staging.Rename(temporary, w.tree, s.Path))
		}
		if err != nil && !passable(err) {
			return err
		}
		w.setBase(s.Path, s.New)
		w.Overlay.Seen[s.Path] = sighting{Since: w.Since, Taken: true}
	}
	return nil
}

// takeBackRun ends a direct room's undo. The room's changes and commits go into a snapshot, and with
// revert out of the project too.
func (w *writer) takeBackRun(ctx context.Context, changes Changes, revert bool, report *UndoReport) error {
	saved, err := w.snapshot(ctx, w.freeLabel("before-undo-"))
	if err != nil {
		return err
	}
	if report.Snapshot = saved.Label; revert {
		var steps []*step
		for _, c := range changes.Files {
			e := w.Files[c.Path]
			steps = append(steps, &step{Path: c.Path, from: saved.Changed[c.Path].To, to: e.file(), perm: e.perm()})
		}
		conflicts, err := w.planRestoring(ctx, steps)
		if err != nil {
			return err
		}
		report.add(steps, conflicts)
		if err := w.writeDirectly(ctx, steps); err != nil {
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

// writeDirectly carries out planned steps in a direct room's project.
func (w *writer) writeDirectly(ctx context.Context, steps []*step) error {
	if err := w.stageAll(ctx, busy(steps)); err != nil {
		return err
	}
	return w.commitAll(busy(steps), func(dir string) bool { return w.Files[dir].Base.Kind != folder })
}

func (w *Workspace) reconcileNow(ctx context.Context) error {
	staging, done := w.lazyScratch()
	defer done()
	_, _, err := w.reconcile(ctx, staging, nil)
	return err
}

// rewind puts a room's git back at the project's commit, if it is at one of its own.
func (w *Workspace) rewind(ctx context.Context, r repo) error {
	head, refs, err := w.roomRefs(ctx, r)
	if err != nil || r.gitDir == "" || !r.isNew(resolve(head, refs)) {
		return nil //nolint:nilerr // a broken .git has nothing to take back
	}
	host, err := r.readRefs(ctx)
	if err = errors.Join(err, w.borrowObjects(ctx, r.Project)); err != nil {
		return err
	}
	git, err := w.tree.Sub(r.dotGit())
	if err != nil {
		return err
	}
	defer git.Close()
	next := cloneMap(refs)
	for _, name := range []string{branchOf(head), branchOf(host.head)} {
		if name != "" {
			next[name] = host.refs[name]
		}
	}
	r.Head, r.Refs = host.head, cloneMap(r.Refs)
	r.Refs[branchOf(host.head)] = host.tip()
	delete(r.Refs, "")
	mark(&r.Tips, host.tip())
	return errors.Join(writeRefs(git, refs, next), w.checkOut(r, git, host.head, host.indexFile))
}
