package workspace

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
)

// scanHost lists what of the project goes into the room. If brief, and nothing but edits and additions
// has happened there, the listing leaves out the unchanged files.
func (s *copySync) scanHost(ctx context.Context, brief bool) (*listing, error) {
	gate := s.gatekeeper()
	var workTrees map[string]bool
	// Work trees that the room has made in the project are not the project's files.
	if s.traits.InPlace {
		workTrees = s.workTreeFolders()
	}
	walker := scanner{
		root: s.host, reserved: s.project.reserved, excludes: s.Git.Excludes, submodules: s.Git.Submodules, size: max(len(s.Files), len(s.Git.Tracked)),
		enter: func(name string, ignored bool) bool { return !workTrees[name] && gate.enters(name, ignored) },
	}
	if s.fresh {
		walker.root = skimmed{s.host}
	}
	if brief {
		walker.unchanged = func(name string, it item) bool {
			e := s.Files[name]
			return e.Host == it.Info && !e.Ignored && !it.ignored && !e.Forced && !s.keepsOut(name) && !strings.HasSuffix(name, "/HEAD")
		}
	}
	l, err := walker.scan(ctx, ".")
	if err != nil {
		return nil, err
	}
	l.leftOut = gate.leftOut(l)
	l.drop(workTrees)
	for name, it := range l.items {
		// What git tracks is never ignored.
		if it.ignored && (l.entered[name] || !it.Mode.IsDir() && (s.Git.Tracked[name] || s.Files[name].Forced)) {
			it.ignored = false
			l.items[name] = it
		}
	}
	if err := errors.Join(s.hideInNested(ctx, l), s.hideFiltered(ctx, l)); err != nil {
		return nil, err
	}
	if stale := s.follower(ctx).stale(); brief && (len(stale) > 0 || !s.onlyEdits(l)) {
		l.addUnchanged(func(name string) item { return item{s.Files[name].Host, s.Files[name].Ignored} })
	}
	if l.unchanged == nil && s.forceEdited(l) {
		return s.scanHost(ctx, false)
	}
	s.sift(l)
	return l, nil
}

// onlyEdits reports whether all that the manifest has is still there, as what it was, and nothing is newly ignored or hidden.
func (s *copySync) onlyEdits(l *listing) bool {
	present := len(l.unchanged)
	for name, it := range l.items {
		e, known := s.Files[name]
		if known {
			present++
		}
		if known && (e.Ignored != it.ignored || (e.Base.Kind == folder) != it.Mode.IsDir() || kindOf(it.Mode) == special) || !known && it.Mode.IsDir() && !l.entered[name] && !s.Hidden[name] {
			return false
		}
	}
	before, leftOut := maps.Clone(s.hidden), maps.Clone(s.leftOut)
	s.hide(l)
	found := s.hidden
	s.hidden, s.leftOut = before, leftOut
	return present == len(s.Files) && !slices.ContainsFunc(sortedKeys(found), func(name string) bool {
		_, copied := s.Files[name]
		return copied || !s.Hidden[name]
	}) && len(found) == len(slices.DeleteFunc(sortedKeys(s.Hidden), func(name string) bool { return l.bulkAbove(name) != "" && !found[name] }))
}

// forceEdited keeps the room's edits in review where the project has begun to ignore their files. It reports whether it found any.
func (s *copySync) forceEdited(l *listing) (found bool) {
	for name, e := range s.Files {
		if _, own := s.HandedOver[name]; own || covered(s.LeftOut, name) || !e.watched() || e.Forced || !l.items[name].ignored && l.bulkAbove(name) == "" {
			continue
		}
		if untouched, _, _ := holds(s.tree, name, e.Base, e.Room); !untouched {
			e.Forced, found = true, true
			s.record(name, e)
		}
	}
	return found
}

// sift finds what is hidden in a listing, and takes it out.
func (s *copySync) sift(l *listing) {
	s.hide(l)
	for _, name := range s.missing { // which chooseCommitted has not seen
		if !l.items[name].Mode.IsDir() {
			delete(l.items, name)
		}
	}
	s.dropHidden(l)
	for name, err := range l.unread {
		if !covered(s.hidden, name) {
			s.skip(name, err)
		}
	}
}

// dropHidden leaves in a listing only what goes into the room.
func (s *copySync) dropHidden(l *listing) {
	maps.DeleteFunc(l.items, func(name string, it item) bool { return kindOf(it.Mode) == special || s.keepsOut(name) })
}

// needsReplay reports whether the project may have changed in a way that meets work of the room's. Incoming has the
// files that it may have changed, and top is nil if its git has not.
func (s *copySync) needsReplay(top *repository, incoming []string) bool {
	if s.fresh || s.afresh {
		return false
	}
	for _, r := range s.repos() {
		if top != nil && top.of(r) != nil && !r.unchanged(top.of(r)) || len(incoming) > 0 && s.roomIsBusy(r) {
			return true
		}
	}
	return s.options.requested || slices.ContainsFunc(incoming, s.touched)
}

// touched reports whether the room has changed a path, or has put a file in its way.
func (s *copySync) touched(name string) bool {
	e := s.Files[name]
	if untouched, _, _ := holds(s.own(), name, e.file(), e.Room); !untouched {
		return true
	}
	for dir := parent(name); e.file().Kind == absent && dir != "."; dir = parent(dir) {
		if info, err := s.own().Stat(dir); err == nil {
			return !info.Mode.IsDir()
		}
	}
	return false
}

// incoming lists the files that the project may have changed, added or deleted since the base. Ignored ones are no work, and do not count.
func (s *copySync) incoming(l *listing) (names []string) {
	if s.fresh || s.traits.InPlace {
		return nil
	}
	for name, it := range l.items {
		if !it.Mode.IsDir() && !it.ignored && s.Files[name].Host != it.Info {
			names = append(names, name)
		}
	}
	if l.unchanged != nil { // nothing has gone
		return names
	}
	for name, e := range s.Files {
		if it, listed := l.items[name]; e.watched() && (listed && it.Mode.IsDir() || !listed && !l.unknown(name) && !s.keepsOut(name) && l.bulkAbove(name) == "") {
			names = append(names, name)
		}
	}
	return names
}
