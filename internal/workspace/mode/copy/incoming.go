package copy

import (
	"slices"

	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
)

// needsReplay reports whether the project may have changed in a way that meets work of the room's. Incoming has the
// files that it may have changed, and top is nil if its git has not.
func (s *SyncSteps) needsReplay(top *git.Repository, incoming []string) bool {
	if s.Fresh || s.Afresh {
		return false
	}
	for _, r := range s.Repos() {
		var host *git.Repository
		if top != nil {
			host = store.ProjectRepository(top, r)
		}
		gitChanged := host != nil && !r.Unchanged(host)
		if gitChanged || len(incoming) > 0 && history.RoomIsBusy(s.Workspace, r) {
			return true
		}
	}
	return s.Options.Requested || slices.ContainsFunc(incoming, s.touched)
}

// touched reports whether the room has changed a path, or has put a file in its way.
func (s *SyncSteps) touched(name string) bool {
	e := s.Files[name]
	if untouched, _, _ := content.Matches(s.OwnView(), name, e.File(), e.Room); !untouched {
		return true
	}
	for dir := relpath.Parent(name); e.File().Kind == content.Absent && dir != "."; dir = relpath.Parent(dir) {
		if info, err := s.OwnView().Stat(dir); err == nil {
			return !info.Mode.IsDir()
		}
	}
	return false
}

// incoming lists the files that the project may have changed, added or deleted since the base. Ignored ones are no
// work, and do not count.
func (s *SyncSteps) incoming(l *scan.Listing) (names []string) {
	if s.Fresh || s.variant.AlwaysFollow {
		return nil
	}
	for name, it := range l.Items {
		if !it.Mode.IsDir() && !it.Ignored && s.Files[name].Host != it.Info {
			names = append(names, name)
		}
	}
	if l.Unchanged != nil { // nothing has gone
		return names
	}
	for name, e := range s.Files {
		if !e.Watched() {
			continue
		}
		it, listed := l.Items[name]
		deleted := !listed && !l.Unknown(name) && !s.Excludes(name) && l.DepFolderAbove(name) == ""
		if deleted || listed && it.Mode.IsDir() {
			names = append(names, name)
		}
	}
	return names
}
