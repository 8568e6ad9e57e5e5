package overlay

import (
	"context"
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

// A tidying is what tidy knows of the tree, and what it has done there so far.
type tidying struct {
	*syncSteps
	listing   *changes.RoomScan
	pending   map[string]bool // the paths that are changes, or that could not be compared
	deletions map[string]bool // the files that the room has deleted, and the folders above them
	outdated  map[string]bool // see outdatedCovers
	kept      map[string]bool // what stays in the tree, with all that is below it
	opened    map[string]bool // the opaque folders through which the project is to show again
	emptied   map[string]bool // the folders from which something has been removed
}

// tidy takes out of the tree what is no longer a change, so that the room sees the project's version again.
func (s *syncSteps) tidy(ctx context.Context) error {
	changed, err := changes.Compare(ctx, s.Workspace)
	if err != nil {
		return err
	}
	t := &tidying{
		syncSteps: s,
		pending:   map[string]bool{},
		deletions: map[string]bool{},
		kept:      map[string]bool{},
		opened:    map[string]bool{},
		emptied:   map[string]bool{},
	}
	for _, c := range changed.Files {
		t.pending[c.Path] = true
		if c.Status == changes.Deleted {
			t.deletions[c.Path] = true
			relpath.AddParents(t.deletions, c.Path)
		}
	}
	for _, skipped := range changed.Skipped {
		t.pending[skipped.Path] = true
	}
	if t.listing, err = changes.ScanAsRoom(ctx, s.Workspace, s.Tree); err != nil {
		return err
	}
	if t.outdated, err = s.outdatedCovers(ctx, t.listing, t.deletions, t.pending); err != nil {
		return err
	}
	names := xmaps.SortedKeys(t.listing.Items)
	for _, name := range names {
		if err := t.keepOrRemove(name); err != nil {
			return err
		}
	}
	for _, name := range slices.Backward(names) {
		t.openFolder(name)
	}
	if err := s.markDeletions(changed.Files, t.kept); err != nil {
		return err
	}
	t.forgetRemoved()
	return nil
}

// keepOrRemove removes a file or whiteout that is no change, and decides about a folder. Parents must come first.
func (t *tidying) keepOrRemove(name string) error {
	switch it := t.listing.Items[name]; {
	case relpath.IsCovered(t.kept, relpath.Parent(name)) || t.pending[name] && !it.Mode.IsDir():
		t.kept[name] = true
	case it.Mode.IsDir() && !t.listing.Entered[name]:
		if relpath.IsCovered(t.opened, name) { // the room made it from nothing
			_ = t.Tree.Layer().SetOpaque(name, true)
		}
	case it.Mode.IsDir() && !t.Tree.Layer().Opaque(name):
	case it.Mode.IsDir():
		t.opened[name] = !t.deletions[name] || t.outdated[name]
		t.kept[name] = !t.opened[name]
	case it.Whiteout() && (t.deletions[name] && !t.outdated[name] || t.Overlay.Seen[name].Ignored):
		t.kept[name] = true
	case t.listing.Unwatched(name) || !it.Whiteout() && t.AsCommitted[name].Kind != content.Absent:
		t.kept[name] = true
	default:
		if err := t.Journal().Add(name, store.Entry{}); err != nil {
			return err
		}
		t.kept[name] = t.Tree.Remove(name) != nil
		relpath.AddParents(t.emptied, name)
	}
	return nil
}

// openFolder lets the project show through a folder that is not kept, and removes it if it is empty. Children must come first.
func (t *tidying) openFolder(name string) {
	if t.opened[name] {
		t.kept[name] = t.Tree.Layer().SetOpaque(name, false) != nil
	}
	if !t.listing.Entered[name] || relpath.IsCovered(t.kept, name) {
		return
	}
	switch info, err := t.Host.Stat(name); {
	case t.pending[name]:
	case err == nil && !info.Mode.IsDir():
		_ = scan.RemoveEmpty(t.Tree, name) // empty folders are no work, and would cover the project's file
	case err == nil || t.emptied[name]:
		_ = t.Tree.RemoveDir(name) // stays if anything is left in it
	}
	t.Tree.Layer().MarkMerged(name)
}

// forgetRemoved drops from the manifest what the tree no longer has.
func (t *tidying) forgetRemoved() {
	maps.DeleteFunc(t.Overlay.Claimed, func(name string, _ bool) bool { return !t.InTree(name) })
	maps.DeleteFunc(t.Files, func(name string, _ store.Entry) bool {
		it, inTree := t.listing.Items[name]
		gone := !inTree || it.Whiteout() || !relpath.IsCovered(t.kept, name)
		return gone && !t.pending[name] && !t.listing.Unknown(name)
	})
	maps.DeleteFunc(t.Overlay.Seen, func(name string, seen store.SeenPath) bool {
		return !t.InTree(name) || seen.Taken && !t.kept[name]
	})
	t.Dirty = true
}

// outdatedCovers finds the folders that the room has removed or made anew, and in which the project has
// since got something that the room should see. They have to give way to a whiteout for each deleted file.
func (s *syncSteps) outdatedCovers(
	ctx context.Context, room *changes.RoomScan, deletions, pending map[string]bool,
) (map[string]bool, error) {
	covers, outdated := map[string]bool{}, map[string]bool{}
	for name, it := range room.Items {
		if deletions[name] && !pending[name] && (it.Whiteout() || it.Mode.IsDir() && s.Tree.Layer().Opaque(name)) {
			covers[name] = true
		}
	}
	if len(covers) == 0 {
		return nil, nil
	}
	l, _, err := scanAround(ctx, s.Workspace, covers, alsoBelow)
	if err != nil {
		return nil, err
	}
	for name, it := range l.Items {
		if !relpath.IsCovered(covers, name) || !content.KindOf(it.Mode).IsFile() {
			continue
		}
		if it.Ignored || pending[name] || relpath.IsCovered(s.Hidden, name) {
			continue
		}
		e := s.Files[name]
		if same, _, _ := content.Matches(s.Tree, name, e.Base, e.Room); !same || !e.Watched() || it.Info != e.Host {
			relpath.AddParents(outdated, name)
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
		if info, _ := s.Tree.Stat(name); seen.Ignored && (info.Whiteout() || s.Tree.Layer().Opaque(name)) {
			covers[name] = true
		}
	}
	if len(covers) == 0 {
		return nil
	}
	l, _, err := scanAround(ctx, s.Workspace, covers, onlyTheWay)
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
		} else if s.Tree.Layer().SetOpaque(name, false) == nil {
			s.Tree.Layer().MarkMerged(name)
			s.Overlay.Seen[name] = store.SeenPath{Since: s.Overlay.Seen[name].Since}
		}
	}
	return nil
}
