package workspace

import (
	"context"
	"errors"
	"maps"
	"slices"
)

// tidy takes out of the tree what is no longer a change, so that the room sees the project's version again.
func (s *overlaySync) tidy(ctx context.Context) error {
	changes, err := s.changes(ctx)
	if err != nil {
		return err
	}
	pending, deletions := map[string]bool{}, map[string]bool{}
	for _, c := range changes.Files {
		if pending[c.Path] = true; c.Status == Deleted {
			deletions[c.Path] = true
			addParents(deletions, c.Path)
		}
	}
	for _, skipped := range changes.Skipped {
		pending[skipped.Path] = true
	}
	l, err := s.scanAsRoom(ctx, s.tree)
	if err != nil {
		return err
	}
	outdated, err := s.outdatedCovers(ctx, l, deletions, pending)
	if err != nil {
		return err
	}
	kept, opened, emptied := map[string]bool{}, map[string]bool{}, map[string]bool{}
	names := sortedKeys(l.items)
	for _, name := range names {
		switch it := l.items[name]; {
		case covered(kept, parent(name)) || pending[name] && !it.Mode.IsDir():
			kept[name] = true
		case it.Mode.IsDir() && !l.entered[name]:
			if covered(opened, name) { // the room made it from nothing
				_ = s.tree.SetOpaque(name, true)
			}
		case it.Mode.IsDir() && !s.tree.Opaque(name):
		case it.Mode.IsDir():
			opened[name] = !deletions[name] || outdated[name]
			kept[name] = !opened[name]
		case it.Whiteout() && (deletions[name] && !outdated[name] || s.Overlay.Seen[name].Ignored):
			kept[name] = true
		case l.unwatched(name) || !it.Whiteout() && s.asCommitted[name].Kind != absent:
			kept[name] = true
		default:
			if err := s.intend(name, entry{}); err != nil {
				return err
			}
			kept[name] = s.tree.Remove(name) != nil
			addParents(emptied, name)
		}
	}
	for _, name := range slices.Backward(names) {
		if opened[name] {
			kept[name] = s.tree.SetOpaque(name, false) != nil
		}
		if !l.entered[name] || covered(kept, name) {
			continue
		}
		if info, err := s.host.Stat(name); err == nil && !info.Mode.IsDir() && !pending[name] {
			_ = removeEmpty(s.tree, name) // empty folders are no work, and would cover the project's file
		} else if (err == nil || emptied[name]) && !pending[name] {
			_ = s.tree.RemoveDir(name) // stays if anything is left in it
		}
		s.tree.MarkMerged(name)
	}
	if err := s.markDeletions(changes.Files, kept); err != nil {
		return err
	}
	maps.DeleteFunc(s.Overlay.Claimed, func(name string, _ bool) bool { return !s.inTree(name) })
	maps.DeleteFunc(s.Files, func(name string, _ entry) bool {
		_, inTree := l.items[name]
		return !pending[name] && !l.unknown(name) && (!inTree || l.items[name].Whiteout() || !covered(kept, name))
	})
	maps.DeleteFunc(s.Overlay.Seen, func(name string, seen sighting) bool {
		return !s.inTree(name) || seen.Taken && !kept[name]
	})
	s.dirty = true
	return nil
}

// markDeletions gives a whiteout to each deleted file that the room would see, and adds it to a set.
func (s *overlaySync) markDeletions(changes []Change, marked map[string]bool) error {
	for _, c := range changes {
		if c.Status != Deleted {
			continue
		}
		made, err := s.whiteOut(c.Path)
		if err != nil {
			return err
		} else if made {
			marked[c.Path] = true
		}
	}
	return nil
}

// whiteOut takes a file of the project's out of an overlay's view, if it is there.
func (w *Workspace) whiteOut(name string) (made bool, err error) {
	if info, err := w.view().Stat(name); err != nil || info.Mode.IsDir() {
		return false, nil //nolint:nilerr // the room sees no file there
	}
	if err := errors.Join(w.mkdirMerged(parent(name)), w.tree.MakeWhiteout(name)); err != nil && !passable(err) {
		return false, err
	}
	w.mode.NoteBase(name)
	return true, nil
}

// mkdirMerged makes a folder in the tree as the kernel would to write in one of the project's.
func (w *Workspace) mkdirMerged(name string) error {
	if name == "." || w.inTree(name) {
		return nil
	}
	info, _ := w.host.Stat(name)
	err := errors.Join(w.mkdirMerged(parent(name)), w.tree.Mkdir(name, info.Mode.Perm()|0o700))
	w.tree.MarkMerged(name)
	return err
}

// outdatedCovers finds the folders that the room has removed or made anew, and in which the project has
// since got something that the room should see. They have to give way to a whiteout for each deleted file.
func (s *overlaySync) outdatedCovers(ctx context.Context, room *roomScan, deletions, pending map[string]bool) (map[string]bool, error) {
	covers, outdated := map[string]bool{}, map[string]bool{}
	for name, it := range room.items {
		if deletions[name] && !pending[name] && (it.Whiteout() || it.Mode.IsDir() && s.tree.Opaque(name)) {
			covers[name] = true
		}
	}
	if len(covers) == 0 {
		return nil, nil
	}
	l, _, err := s.scanAround(ctx, covers, true)
	if err != nil {
		return nil, err
	}
	for name, it := range l.items {
		if e := s.Files[name]; covered(covers, name) && kindOf(it.Mode).isFile() && !it.ignored && !pending[name] && !covered(s.Hidden, name) {
			if same, _, _ := holds(s.tree, name, e.Base, e.Room); !same || !e.watched() || it.Info != e.Host {
				addParents(outdated, name)
			}
		}
	}
	for name := range s.Files {
		if _, present := l.items[name]; !present && !pending[name] && covered(covers, name) && s.hasFile(name) {
			addParents(outdated, name)
		}
	}
	return outdated, nil
}

// reopen shows the room again what it removed while that was ignored, and the project no longer ignores.
func (s *overlaySync) reopen(ctx context.Context, gitChanged bool) error {
	covers, tracked := map[string]bool{}, map[string]bool{}
	for name, seen := range s.Overlay.Seen {
		if info, _ := s.tree.Stat(name); seen.Ignored && (info.Whiteout() || s.tree.Opaque(name)) {
			covers[name] = true
		}
	}
	if len(covers) == 0 {
		return nil
	}
	l, _, err := s.scanAround(ctx, covers, false)
	if err == nil && gitChanged {
		tracked, err = s.trackedAt(ctx, sortedKeys(covers))
	}
	if err != nil {
		return err
	}
	for _, name := range sortedKeys(tracked) {
		addParents(tracked, name)
	}
	for name := range covers {
		if it, present := l.items[name]; !tracked[name] && (!present || it.ignored) {
			continue
		}
		if s.tree.Remove(name) == nil {
			delete(s.Overlay.Seen, name)
		} else if s.tree.SetOpaque(name, false) == nil {
			s.tree.MarkMerged(name)
			s.Overlay.Seen[name] = sighting{Since: s.Overlay.Seen[name].Since}
		}
	}
	return nil
}
