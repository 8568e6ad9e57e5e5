package copy

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// scanHost lists what of the project goes into the room. If brief, and nothing but edits and additions
// has happened there, the listing leaves out the unchanged files.
func (s *SyncSteps) scanHost(ctx context.Context, brief bool) (*scan.Listing, error) {
	gate := s.IgnoredFilter()
	var workTrees map[string]bool
	// Work trees that the room has made in the project are not the project's files.
	if s.Traits.InPlace {
		workTrees = history.WorkTreeFolders(s.Workspace)
	}
	walker := scan.Scanner{
		Root: s.Host, Reserved: s.Project.Reserved, Excludes: s.Git.Excludes, Submodules: s.Git.Submodules, Size: max(len(s.Files), len(s.Git.Tracked)),
		Enter: func(name string, ignored bool) bool { return !workTrees[name] && gate.Enters(name, ignored) },
	}
	if s.Fresh {
		walker.Root = scan.NamesOnly{Dir: s.Host}
	}
	if brief {
		walker.Unchanged = func(name string, it scan.Item) bool {
			e := s.Files[name]
			return e.Host == it.Info && !e.Ignored && !it.Ignored && !e.Forced && !s.Excludes(name) && !strings.HasSuffix(name, "/HEAD")
		}
	}
	l, err := walker.Scan(ctx, ".")
	if err != nil {
		return nil, err
	}
	l.LeftOut = gate.LeftOut(l)
	l.Drop(workTrees)
	for name, it := range l.Items {
		// What git tracks is never ignored.
		if it.Ignored && (l.Entered[name] || !it.Mode.IsDir() && (s.Git.Tracked[name] || s.Files[name].Forced)) {
			it.Ignored = false
			l.Items[name] = it
		}
	}
	if err := errors.Join(s.HideInNested(ctx, l), s.HideFiltered(ctx, l)); err != nil {
		return nil, err
	}
	if stale := s.follower(ctx).stale(); brief && (len(stale) > 0 || !s.onlyEdits(l)) {
		l.AddUnchanged(func(name string) scan.Item {
			return scan.Item{Info: s.Files[name].Host, Ignored: s.Files[name].Ignored}
		})
	}
	if l.Unchanged == nil && s.forceEdited(l) {
		return s.scanHost(ctx, false)
	}
	s.dropExcluded(l)
	return l, nil
}

// onlyEdits reports whether all that the manifest has is still there, as what it was, and nothing is newly ignored or hidden.
func (s *SyncSteps) onlyEdits(l *scan.Listing) bool {
	present := len(l.Unchanged)
	for name, it := range l.Items {
		e, known := s.Files[name]
		if known {
			present++
		}
		if known && (e.Ignored != it.Ignored || (e.Base.Kind == content.Folder) != it.Mode.IsDir() || content.KindOf(it.Mode) == content.Special) || !known && it.Mode.IsDir() && !l.Entered[name] && !s.Hidden[name] {
			return false
		}
	}
	before, leftOut := maps.Clone(s.Excluded), maps.Clone(s.Ignored)
	s.HideInListing(l)
	found := s.Excluded
	s.Excluded, s.Ignored = before, leftOut
	return present == len(s.Files) && !slices.ContainsFunc(xmaps.SortedKeys(found), func(name string) bool {
		_, copied := s.Files[name]
		return copied || !s.Hidden[name]
	}) && len(found) == len(slices.DeleteFunc(xmaps.SortedKeys(s.Hidden), func(name string) bool { return l.DepFolderAbove(name) != "" && !found[name] }))
}

// forceEdited keeps the room's edits in review where the project has begun to ignore their files. It reports whether it found any.
func (s *SyncSteps) forceEdited(l *scan.Listing) (found bool) {
	for name, e := range s.Files {
		if _, own := s.HandedOver[name]; own || relpath.IsCovered(s.LeftOut, name) || !e.Watched() || e.Forced || !l.Items[name].Ignored && l.DepFolderAbove(name) == "" {
			continue
		}
		if untouched, _, _ := content.Matches(s.Tree, name, e.Base, e.Room); !untouched {
			e.Forced, found = true, true
			s.Record(name, e)
		}
	}
	return found
}

// dropExcluded finds what is hidden in a listing, and takes it out.
func (s *SyncSteps) dropExcluded(l *scan.Listing) {
	s.HideInListing(l)
	for _, name := range s.Missing { // which chooseCommitted has not seen
		if !l.Items[name].Mode.IsDir() {
			delete(l.Items, name)
		}
	}
	s.dropHidden(l)
	for name, err := range l.Unread {
		if !relpath.IsCovered(s.Excluded, name) {
			s.Skip(name, err)
		}
	}
}

// dropHidden leaves in a listing only what goes into the room.
func (s *SyncSteps) dropHidden(l *scan.Listing) {
	maps.DeleteFunc(l.Items, func(name string, it scan.Item) bool {
		return content.KindOf(it.Mode) == content.Special || s.Excludes(name)
	})
}

// needsReplay reports whether the project may have changed in a way that meets work of the room's. Incoming has the
// files that it may have changed, and top is nil if its git has not.
func (s *SyncSteps) needsReplay(top *git.Repository, incoming []string) bool {
	if s.Fresh || s.Afresh {
		return false
	}
	for _, r := range s.Repos() {
		if top != nil && store.ProjectRepository(top, r) != nil && !r.Unchanged(store.ProjectRepository(top, r)) || len(incoming) > 0 && history.RoomIsBusy(s.Workspace, r) {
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

// incoming lists the files that the project may have changed, added or deleted since the base. Ignored ones are no work, and do not count.
func (s *SyncSteps) incoming(l *scan.Listing) (names []string) {
	if s.Fresh || s.Traits.InPlace {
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
		if it, listed := l.Items[name]; e.Watched() && (listed && it.Mode.IsDir() || !listed && !l.Unknown(name) && !s.Excludes(name) && l.DepFolderAbove(name) == "") {
			names = append(names, name)
		}
	}
	return names
}
