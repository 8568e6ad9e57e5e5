package changes

import (
	"context"
	"sync"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
)

// A RoomScan lists a tree by the room's own idea of what is ignored.
type RoomScan struct {
	*scan.Listing
	w         *store.Workspace
	Tracked   func() map[string]bool // what the room's git tracks beyond the base, read at the first call
	WorkTrees map[string]bool        // the room's linked work trees, which are not listed
}

// ScanAsRoom lists root by the room's ignore rules. It enters an ignored folder only if something in it is watched or
// tracked.
func ScanAsRoom(ctx context.Context, w *store.Workspace, root safefs.Reader) (*RoomScan, error) {
	return scanChanged(ctx, w, root, nil)
}

// scanChanged is ScanAsRoom that only names, in the listing's Unchanged, the files for which unchanged is true.
func scanChanged(ctx context.Context, w *store.Workspace, root safefs.Reader, unchanged func(string, scan.Item) bool) (*RoomScan, error) {
	tracked := sync.OnceValue(func() map[string]bool { return history.RoomTracked(w) })
	watchedFolders := sync.OnceValue(func() map[string]bool {
		folders := map[string]bool{}
		for name := range tracked() {
			relpath.AddParents(folders, name)
		}
		for name, e := range w.Files {
			if e.Watched() {
				relpath.AddParents(folders, name)
			}
		}
		return folders
	})
	workTrees := history.WorkTreeFolders(w)
	s := scan.Scanner{
		Root:       root,
		Reserved:   w.Project.Reserved,
		Excludes:   w.Git.Excludes,
		Submodules: w.Git.Submodules,
		Size:       len(w.Files),
		Unchanged:  unchanged,
		Enter: func(name string, ignored bool) bool {
			return !workTrees[name] && (!ignored || w.Mode.Claims(name) || watchedFolders()[name])
		},
	}
	if w.Traits.Sparse {
		s.Rules = w.View()
	}
	l, err := s.Scan(ctx, ".")
	if err == nil {
		l.Drop(workTrees)
	}
	return &RoomScan{Listing: l, w: w, Tracked: tracked, WorkTrees: workTrees}, err
}

// Unwatched reports whether a listed path is ignored, and nothing overrules that.
func (l *RoomScan) Unwatched(name string) bool {
	return l.Items[name].Ignored && !l.w.Files[name].Watched() && !l.w.Mode.Claims(name) && !l.Tracked()[name]
}

// HasFile reports whether the scan found a file or link at name.
func (l *RoomScan) HasFile(name string) bool {
	it, ok := l.Items[name]
	return ok && content.KindOf(it.Mode).IsFile()
}
