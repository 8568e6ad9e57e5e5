package overlay

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// tidy takes out of the tree what is no longer a change, so that the room sees the project's version again.
func (s *syncSteps) tidy(ctx context.Context) error {
	changed, err := changes.Compare(ctx, s.Workspace)
	if err != nil {
		return err
	}
	pending, deletions := map[string]bool{}, map[string]bool{}
	for _, c := range changed.Files {
		if pending[c.Path] = true; c.Status == changes.Deleted {
			deletions[c.Path] = true
			relpath.AddParents(deletions, c.Path)
		}
	}
	for _, skipped := range changed.Skipped {
		pending[skipped.Path] = true
	}
	l, err := changes.ScanAsRoom(ctx, s.Workspace, s.Tree)
	if err != nil {
		return err
	}
	outdated, err := s.outdatedCovers(ctx, l, deletions, pending)
	if err != nil {
		return err
	}
	kept, opened, emptied := map[string]bool{}, map[string]bool{}, map[string]bool{}
	names := xmaps.SortedKeys(l.Items)
	for _, name := range names {
		switch it := l.Items[name]; {
		case relpath.IsCovered(kept, relpath.Parent(name)) || pending[name] && !it.Mode.IsDir():
			kept[name] = true
		case it.Mode.IsDir() && !l.Entered[name]:
			if relpath.IsCovered(opened, name) { // the room made it from nothing
				_ = s.Tree.SetOpaque(name, true)
			}
		case it.Mode.IsDir() && !s.Tree.Opaque(name):
		case it.Mode.IsDir():
			opened[name] = !deletions[name] || outdated[name]
			kept[name] = !opened[name]
		case it.Whiteout() && (deletions[name] && !outdated[name] || s.Overlay.Seen[name].Ignored):
			kept[name] = true
		case l.Unwatched(name) || !it.Whiteout() && s.AsCommitted[name].Kind != content.Absent:
			kept[name] = true
		default:
			if err := s.Journal().Add(name, store.Entry{}); err != nil {
				return err
			}
			kept[name] = s.Tree.Remove(name) != nil
			relpath.AddParents(emptied, name)
		}
	}
	for _, name := range slices.Backward(names) {
		if opened[name] {
			kept[name] = s.Tree.SetOpaque(name, false) != nil
		}
		if !l.Entered[name] || relpath.IsCovered(kept, name) {
			continue
		}
		if info, err := s.Host.Stat(name); err == nil && !info.Mode.IsDir() && !pending[name] {
			_ = scan.RemoveEmpty(s.Tree, name) // empty folders are no work, and would cover the project's file
		} else if (err == nil || emptied[name]) && !pending[name] {
			_ = s.Tree.RemoveDir(name) // stays if anything is left in it
		}
		s.Tree.MarkMerged(name)
	}
	if err := s.markDeletions(changed.Files, kept); err != nil {
		return err
	}
	maps.DeleteFunc(s.Overlay.Claimed, func(name string, _ bool) bool { return !s.InTree(name) })
	maps.DeleteFunc(s.Files, func(name string, _ store.Entry) bool {
		_, inTree := l.Items[name]
		return !pending[name] && !l.Unknown(name) && (!inTree || l.Items[name].Whiteout() || !relpath.IsCovered(kept, name))
	})
	maps.DeleteFunc(s.Overlay.Seen, func(name string, seen store.SeenPath) bool {
		return !s.InTree(name) || seen.Taken && !kept[name]
	})
	s.Dirty = true
	return nil
}

// markDeletions gives a whiteout to each deleted file that the room would see, and adds it to a set.
func (s *syncSteps) markDeletions(changed []changes.Change, marked map[string]bool) error {
	for _, c := range changed {
		if c.Status != changes.Deleted {
			continue
		}
		made, err := whiteOut(s.Workspace, c.Path)
		if err != nil {
			return err
		} else if made {
			marked[c.Path] = true
		}
	}
	return nil
}

// whiteOut takes a file of the project's out of an overlay's view, if it is there.
func whiteOut(w *store.Workspace, name string) (made bool, err error) {
	if info, err := w.View().Stat(name); err != nil || info.Mode.IsDir() {
		return false, nil //nolint:nilerr // the room sees no file there
	}
	if err := errors.Join(mkdirMerged(w, relpath.Parent(name)), w.Tree.MakeWhiteout(name)); err != nil && !scan.IsSkippable(err) {
		return false, err
	}
	w.Mode.NoteBase(name)
	return true, nil
}

// mkdirMerged makes a folder in the tree as the kernel would to write in one of the project's.
func mkdirMerged(w *store.Workspace, name string) error {
	if name == "." || w.InTree(name) {
		return nil
	}
	info, _ := w.Host.Stat(name)
	err := errors.Join(mkdirMerged(w, relpath.Parent(name)), w.Tree.Mkdir(name, info.Mode.Perm()|0o700))
	w.Tree.MarkMerged(name)
	return err
}

// outdatedCovers finds the folders that the room has removed or made anew, and in which the project has
// since got something that the room should see. They have to give way to a whiteout for each deleted file.
func (s *syncSteps) outdatedCovers(ctx context.Context, room *changes.RoomScan, deletions, pending map[string]bool) (map[string]bool, error) {
	covers, outdated := map[string]bool{}, map[string]bool{}
	for name, it := range room.Items {
		if deletions[name] && !pending[name] && (it.Whiteout() || it.Mode.IsDir() && s.Tree.Opaque(name)) {
			covers[name] = true
		}
	}
	if len(covers) == 0 {
		return nil, nil
	}
	l, _, err := scanAround(ctx, s.Workspace, covers, true)
	if err != nil {
		return nil, err
	}
	for name, it := range l.Items {
		if e := s.Files[name]; relpath.IsCovered(covers, name) && content.KindOf(it.Mode).IsFile() && !it.Ignored && !pending[name] && !relpath.IsCovered(s.Hidden, name) {
			if same, _, _ := content.Matches(s.Tree, name, e.Base, e.Room); !same || !e.Watched() || it.Info != e.Host {
				relpath.AddParents(outdated, name)
			}
		}
	}
	for name := range s.Files {
		if _, present := l.Items[name]; !present && !pending[name] && relpath.IsCovered(covers, name) && s.TreeHasFile(name) {
			relpath.AddParents(outdated, name)
		}
	}
	return outdated, nil
}

// reopen shows the room again what it removed while that was ignored, and the project no longer ignores.
func (s *syncSteps) reopen(ctx context.Context, gitChanged bool) error {
	covers, tracked := map[string]bool{}, map[string]bool{}
	for name, seen := range s.Overlay.Seen {
		if info, _ := s.Tree.Stat(name); seen.Ignored && (info.Whiteout() || s.Tree.Opaque(name)) {
			covers[name] = true
		}
	}
	if len(covers) == 0 {
		return nil
	}
	l, _, err := scanAround(ctx, s.Workspace, covers, false)
	if err == nil && gitChanged {
		tracked, err = history.TrackedAt(ctx, s.Workspace, xmaps.SortedKeys(covers))
	}
	if err != nil {
		return err
	}
	for _, name := range xmaps.SortedKeys(tracked) {
		relpath.AddParents(tracked, name)
	}
	for name := range covers {
		if it, present := l.Items[name]; !tracked[name] && (!present || it.Ignored) {
			continue
		}
		if s.Tree.Remove(name) == nil {
			delete(s.Overlay.Seen, name)
		} else if s.Tree.SetOpaque(name, false) == nil {
			s.Tree.MarkMerged(name)
			s.Overlay.Seen[name] = store.SeenPath{Since: s.Overlay.Seen[name].Since}
		}
	}
	return nil
}
