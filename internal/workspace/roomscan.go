package workspace

import (
	"context"
	"sync"

	"github.com/agent-room/room/internal/safefs"
)

// A roomScan lists a tree by the room's own idea of what is ignored.
type roomScan struct {
	*listing
	w         *Workspace
	tracked   func() map[string]bool
	workTrees map[string]bool // the room's linked work trees, which are not listed
}

func (w *Workspace) scanAsRoom(ctx context.Context, root safefs.Reader) (*roomScan, error) {
	return w.scanChanged(ctx, root, nil)
}

func (w *Workspace) scanChanged(ctx context.Context, root safefs.Reader, unchanged func(string, item) bool) (*roomScan, error) {
	tracked := sync.OnceValue(w.roomTracked)
	watchedFolders := sync.OnceValue(func() map[string]bool {
		folders := map[string]bool{}
		for name := range tracked() {
			addParents(folders, name)
		}
		for name, e := range w.Files {
			if e.watched() {
				addParents(folders, name)
			}
		}
		return folders
	})
	workTrees := w.workTreeFolders()
	s := scanner{
		root: root, reserved: w.project.reserved, excludes: w.Git.Excludes, submodules: w.Git.Submodules, size: len(w.Files), unchanged: unchanged,
		enter: func(name string, ignored bool) bool {
			return !workTrees[name] && (!ignored || w.mode.Claims(name) || watchedFolders()[name])
		},
	}
	if w.traits.Sparse {
		s.rules = w.view()
	}
	l, err := s.scan(ctx, ".")
	if err == nil {
		l.drop(workTrees)
	}
	return &roomScan{l, w, tracked, workTrees}, err
}

// drop takes folders that were not entered out of a listing.
func (l *listing) drop(folders map[string]bool) {
	for name := range folders {
		delete(l.items, name)
	}
}

// unwatched reports whether a listed path is ignored, and nothing overrules that.
func (l *roomScan) unwatched(name string) bool {
	return l.items[name].ignored && !l.w.Files[name].watched() && !l.w.mode.Claims(name) && !l.tracked()[name]
}

func (l *roomScan) hasFile(name string) bool {
	it, ok := l.items[name]
	return ok && kindOf(it.Mode).isFile()
}
