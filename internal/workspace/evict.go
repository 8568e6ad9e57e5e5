package workspace

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/agent-room/room/internal/hostpath"
)

// evict removes from the room what an earlier run copied and this one hides. It removes no work of the room's.
func (s *syncer) evict(ctx context.Context) error {
	if s.fresh {
		return nil
	}
	targets := map[string]bool{}
	for name := range s.hidden {
		if _, copied := s.Files[name]; copied || !s.Hidden[name] {
			targets[name] = true
		}
	}
	for name := range s.Files {
		if covered(s.leftOut, parent(name)) {
			targets[name] = true
		}
	}
	if len(s.options.Hide) > 0 {
		// The room is searched, not the project: it can hold what the project no longer does.
		l, err := scanner{root: s.own(), reserved: s.project.reserved}.scan(ctx, ".")
		if err != nil {
			return err
		}
		for name := range l.unread {
			return fmt.Errorf("cannot hide anything while %s in the room cannot be read; make it readable, or use another room with -n NAME", name)
		}
		for name, it := range l.items {
			if (MatchesAny(s.options.Hide, name) || s.hidden[name]) && !it.Whiteout() {
				targets[name] = true
			}
		}
	}
	names := sortedKeys(targets)
	if err := s.steps.unshare(ctx, names); err != nil {
		return err
	}
	for _, bulk := range s.bulks() {
		if slices.ContainsFunc(names, func(name string) bool { return hostpath.Overlap(name, bulk) }) {
			if err := s.expand(ctx, bulk); err != nil {
				return err
			}
		}
	}
	var doomed []namedItem
	for _, name := range names {
		if !covered(targets, parent(name)) {
			copies, err := s.copiesAt(ctx, name)
			if err != nil {
				return err
			}
			doomed = append(doomed, copies...)
		}
	}
	for _, it := range slices.Backward(doomed) {
		if it.Mode.IsDir() {
			_ = s.tree.RemoveDir(it.name) // stays if the room has files of its own in it
		} else if err := errors.Join(s.intend(it.name, entry{}), s.tree.Remove(it.name)); err != nil {
			return err
		}
	}
	before := len(s.Files)
	maps.DeleteFunc(s.Files, func(name string, e entry) bool {
		edited := covered(s.leftOut, name) && e.Base.Kind.isFile() && s.hasFile(name) // which keeps its base, to be applied
		return covered(targets, name) && !edited
	})
	s.dirty = s.dirty || len(s.Files) < before
	return nil
}

func (w *Workspace) hostHasFolder(name string) bool {
	info, _ := w.host.Stat(name)
	return info.Mode.IsDir()
}

// copiesAt lists the room's folders and its copies of the project's files at and below top, parents first.
func (s *syncer) copiesAt(ctx context.Context, top string) ([]namedItem, error) {
	if _, based := s.Files[top]; !based && !s.inTree(top) && !s.traits.Sparse {
		return nil, nil
	}
	l, err := scanAll(ctx, s.tree, top)
	if err != nil {
		return nil, err
	}
	l.items[top] = item{}
	if !s.Files[top].Base.Kind.isFile() {
		for name, e := range s.Files {
			if e.watched() && hostpath.Within(name, top) {
				l.items[name] = item{} // a deletion is a change too
			}
		}
	}
	copiedUp := func(name string) bool { // as far as can be known of a file with no base
		_, err := s.host.Stat(name)
		return err == nil && !covered(s.Hidden, name) && s.hasFile(name)
	}
	var copies []namedItem
	for _, name := range sortedKeys(l.items) {
		e := s.Files[name]
		now, info, err := read(s.tree, name)
		onHost, _, _ := holds(s.host, name, now, noInfo)
		switch {
		case s.report.Stayed != "" && e.watched() && covered(s.leftOut, name) && (e.InGit || s.traits.Sparse): // its base's commit has it
		case now.Kind == folder && e.Base.Kind == absent && covered(s.leftOut, name) && !s.hostHasFolder(name): // the room's own
		case err == nil && (now.Kind == folder && !e.watched() || now.Kind.isFile() && (now == e.Base || onHost)):
			copies = append(copies, namedItem{name, item{Info: info}})
		case now.Kind == absent && (onHost || !e.watched()):
		case (e.Base.Kind.isFile() || s.traits.Sparse && copiedUp(name)) && MatchesAny(s.options.Hide, top):
			return nil, fmt.Errorf("cannot hide %s: the room has its own version of %s; deal with that first, or use another room with -n NAME", top, name)
		}
	}
	return copies, nil
}
