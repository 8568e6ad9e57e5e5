package snapshot

import (
	"context"
	"errors"
	"path"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// A work tree outside the project belongs with the HEAD and index that the room's .git has for it, so
// a snapshot holds a copy of each such folder. They are in savedWorkTrees, under their names in the state.
const (
	savedWorkTrees     = "worktrees"
	savedWorkTreesFile = "worktrees.list"
)

// outerWorkTrees gives the work trees that are in the state and not in the tree, each by its name in the state.
func outerWorkTrees(w *store.Workspace) map[string]history.WorkTree {
	outer := map[string]history.WorkTree{}
	for _, t := range history.WorkTrees(w) {
		if !t.IsInProject() && history.WorkTreeExists(w, t) {
			outer[t.Place.Folder+"/"+t.Name] = t
		}
	}
	return outer
}

// saveWorkTrees copies the outer work trees into a snapshot's folder. It notes in s what it could not copy.
func saveWorkTrees(ctx context.Context, w *store.Workspace, s *Listing, label string) error {
	outer := outerWorkTrees(w)
	saved := map[string]bool{}
	for _, name := range xmaps.SortedKeys(outer) {
		if relpath.IsCovered(saved, name) {
			continue
		}
		skips, err := cloneTree(ctx, w, name, w.State, snapshotFile(label, savedWorkTrees)+"/"+name, byCopy)
		if err != nil {
			return err
		}
		for _, skip := range skips {
			s.Skipped = append(s.Skipped, scan.Skip{Path: path.Join(outer[name].Location, skip.Path), Reason: skip.Reason})
		}
		saved[name] = true
	}
	if len(saved) == 0 {
		return nil
	}
	return store.WriteGob(w, snapshotFile(label, savedWorkTreesFile), saved)
}

// restoreWorkTrees makes the outer work trees those of the snapshot want. The snapshot now has them as they are. It
// must run before the tree is restored, and can be repeated.
func restoreWorkTrees(ctx context.Context, w *store.Workspace, want, now *Listing) error {
	var wanted map[string]bool
	if _, err := store.ReadGob(w, snapshotFile(want.Label, savedWorkTreesFile), &wanted); err != nil {
		return err
	}
	unsaved := map[string]bool{}
	for _, s := range now.Skipped {
		relpath.AddParents(unsaved, s.Path)
	}
	left := map[string]bool{}
	for name, t := range outerWorkTrees(w) {
		// If the snapshot's .git has a work tree and the snapshot does not, it is from a release that saved none.
		if _, known := want.Items[t.Admin]; unsaved[t.Location] || known && !relpath.IsCovered(wanted, name) {
			left[name] = true
		} else if err := w.State.RemoveAll(name); err != nil && !safefs.Absent(err) {
			return err
		}
	}
	for _, name := range xmaps.SortedKeys(wanted) {
		if left[name] {
			continue
		}
		if err := putWorkTree(ctx, w, snapshotFile(want.Label, savedWorkTrees)+"/"+name, name); err != nil {
			return err
		}
	}
	return nil
}

// putWorkTree copies a saved work tree to its place. What is there by now is no work tree that was saved, and is moved aside.
func putWorkTree(ctx context.Context, w *store.Workspace, saved, name string) error {
	const unfinished = "worktree.new"
	if err := w.State.RemoveAll(unfinished); err != nil {
		return err
	}
	if _, err := cloneTree(ctx, w, saved, w.State, unfinished, byCopy); err != nil {
		return err
	}
	if _, err := w.State.Stat(name); err == nil && w.State.RemoveDir(name) != nil {
		aside := name + ".before-restore"
		for _, err := w.State.Stat(aside); err == nil; _, err = w.State.Stat(aside) {
			aside += "+"
		}
		if err := w.State.Rename(name, w.State, aside); err != nil {
			return err
		}
	}
	err := errors.Join(w.State.MkdirAll(relpath.Parent(name)), w.State.Rename(unfinished, w.State, name))
	if scan.IsSkippable(err) { // the room has put something else in the place of a parent; the snapshot keeps the files
		return nil
	}
	return err
}
