package workspace

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/workspace/mode"
)

// scanHost lists what of the project goes into the room. If brief, and nothing but edits and additions
// has happened there, the listing leaves out the unchanged files.
func (s *syncer) scanHost(ctx context.Context, brief bool) (*listing, error) {
	gate := s.gatekeeper()
	var workTrees map[string]bool
	if s.config.Mode == mode.Direct { // those that the room has made in the project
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
func (s *syncer) onlyEdits(l *listing) bool {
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
func (s *syncer) forceEdited(l *listing) (found bool) {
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
func (s *syncer) sift(l *listing) {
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
