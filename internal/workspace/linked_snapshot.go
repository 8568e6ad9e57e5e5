package workspace

import (
	"context"
	"errors"
	"path"

	"github.com/agent-room/room/internal/safefs"
)

// A work tree outside the project is of a piece with the HEAD and index that the room's .git has for it, so
// a snapshot holds a copy of each such folder. They are in savedWorkTrees, under their names in the state.
const (
	savedWorkTrees     = "worktrees"
	savedWorkTreesFile = "worktrees.list"
)

// outerWorkTrees gives the work trees that are in the state and not in the tree, each by its name in the state.
func (w *Workspace) outerWorkTrees() map[string]linkedTree {
	outer := map[string]linkedTree{}
	for _, t := range w.linkedTrees() {
		if !t.inProject() && w.exists(t) {
			outer[t.place.Folder+"/"+t.name] = t
		}
	}
	return outer
}

// saveWorkTrees copies them into a snapshot's folder. It notes in s what it could not copy.
func (w *Workspace) saveWorkTrees(ctx context.Context, s *snapshot, label string) error {
	outer, saved := w.outerWorkTrees(), map[string]bool{}
	for _, name := range sortedKeys(outer) {
		if covered(saved, name) {
			continue
		}
		skips, err := w.cloneTree(ctx, name, w.state, snapshotFile(label, savedWorkTrees)+"/"+name, false)
		if err != nil {
			return err
		}
		for _, skip := range skips {
			s.Skipped = append(s.Skipped, Skip{path.Join(outer[name].path, skip.Path), skip.Reason})
		}
		saved[name] = true
	}
	if len(saved) == 0 {
		return nil
	}
	return writeGob(w, snapshotFile(label, savedWorkTreesFile), saved)
}

// restoreWorkTrees makes them those of one snapshot, given the other, which has them as they are now. It comes before
// the tree is restored, and can be repeated.
func (w *Workspace) restoreWorkTrees(ctx context.Context, want, now *snapshot) error {
	var wanted map[string]bool
	if _, err := readGob(w, snapshotFile(want.Label, savedWorkTreesFile), &wanted); err != nil {
		return err
	}
	unsaved := map[string]bool{}
	for _, s := range now.Skipped {
		addParents(unsaved, s.Path)
	}
	left := map[string]bool{}
	for name, t := range w.outerWorkTrees() {
		// One that the snapshot's .git has and the snapshot does not is from a release that saved none.
		if _, known := want.Items[t.admin]; unsaved[t.path] || known && !covered(wanted, name) {
			left[name] = true
		} else if err := w.state.RemoveAll(name); err != nil && !safefs.Absent(err) {
			return err
		}
	}
	for _, name := range sortedKeys(wanted) {
		if left[name] {
			continue
		}
		if err := w.putWorkTree(ctx, snapshotFile(want.Label, savedWorkTrees)+"/"+name, name); err != nil {
			return err
		}
	}
	return nil
}

// putWorkTree copies a saved work tree to its place. What is there by now is no work tree that was saved, and is moved aside.
func (w *Workspace) putWorkTree(ctx context.Context, saved, name string) error {
	const unfinished = "worktree.new"
	if err := w.state.RemoveAll(unfinished); err != nil {
		return err
	}
	if _, err := w.cloneTree(ctx, saved, w.state, unfinished, false); err != nil {
		return err
	}
	if _, err := w.state.Stat(name); err == nil && w.state.RemoveDir(name) != nil {
		aside := name + ".before-restore"
		for _, err := w.state.Stat(aside); err == nil; _, err = w.state.Stat(aside) {
			aside += "+"
		}
		if err := w.state.Rename(name, w.state, aside); err != nil {
			return err
		}
	}
	err := errors.Join(w.state.MkdirAll(parent(name)), w.state.Rename(unfinished, w.state, name))
	if passable(err) { // the room has put something else in the place of a parent; the snapshot keeps the files
		return nil
	}
	return err
}
