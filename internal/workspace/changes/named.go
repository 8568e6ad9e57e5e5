package changes

import (
	"context"
	"slices"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// ListAt is [List] for a review. Ignored files count as changes if they are at or below one of the paths that is itself
// ignored. The other ignored work is named in IgnoredPaths.
func ListAt(ctx context.Context, w *store.Workspace, paths []string) (Set, error) {
	c, err := List(ctx, w)
	if err != nil {
		return c, err
	}
	named := slices.DeleteFunc(slices.Clone(paths), func(name string) bool { return !standsForIgnored(w, name) })
	isNamed := func(name string) bool { return len(named) > 0 && relpath.IsSelected(named, name) }
	var inCaches func(string) bool
	if len(named) > 0 {
		inCaches = isNamed
	}
	work, err := ignoredWork(ctx, w, c.scan, inCaches)
	if err != nil {
		return c, err
	}
	listed := map[string]bool{}
	for _, f := range c.Files {
		listed[f.Path] = true
	}
	var taken []string
	var rest []IgnoredFile
	for _, f := range work {
		switch {
		case listed[f.Name]:
		case isNamed(f.Name):
			taken = append(taken, f.Name)
		case relpath.IsSelected(paths, f.Name) && (!relpath.IsCovered(w.Hidden, f.Name) || relpath.IsCovered(w.LeftOut, f.Name)):
			rest = append(rest, f)
		}
	}
	c.IgnoredPaths = summarise(rest)
	c.Ignored = len(c.IgnoredPaths)
	deleted, err := ignoredDeletions(ctx, w, named)
	if err != nil {
		return c, err
	}
	if err := takeIgnored(ctx, w, &c, append(taken, deleted...)); err != nil {
		return c, err
	}
	err = markUntracked(ctx, w, c.Files)
	return c, err
}

// standsForIgnored reports whether a user who names a path asks for the ignored files there. If the folder has files of
// the project's, the project's own rules must ignore it. The room could otherwise make any folder's name take more than
// a diff showed.
func standsForIgnored(w *store.Workspace, name string) bool {
	if name == "." || !store.IgnoredInRoom(w, name) {
		return false
	}
	if w.Traits.EditsProject || store.IgnoredBy(w, w.Host, name) {
		return true
	}
	for file, e := range w.Files {
		if e.Watched() && file != name && hostpath.Within(file, name) {
			return false
		}
	}
	return true
}

// An IgnoredBaseFinder finds the bases of ignored files, which the manifest lacks until a review needs them. Every Mode is one.
type IgnoredBaseFinder interface {
	// FindIgnoredBases brings into the manifest what is known of some ignored files. It returns those that can be compared
	// with a base, and notes in c why the others cannot.
	FindIgnoredBases(ctx context.Context, c *Set, names []string) ([]string, error)
	// FindIgnoredBasesBelow brings into the manifest the ignored files at or below top that the room may have deleted.
	FindIgnoredBasesBelow(ctx context.Context, top string) error
}

// ignoredDeletions lists the ignored files at or below some paths that the room was given and no longer has.
func ignoredDeletions(ctx context.Context, w *store.Workspace, named []string) ([]string, error) {
	given := map[string]bool{}
	for _, top := range named {
		if err := w.Mode.(IgnoredBaseFinder).FindIgnoredBasesBelow(ctx, top); err != nil {
			return nil, err
		}
		for name, e := range w.Files {
			if e.Ignored && e.Base.Kind.IsFile() && hostpath.Within(name, top) && !relpath.IsCovered(w.Hidden, name) {
				given[name] = true
			}
		}
	}
	return slices.DeleteFunc(xmaps.SortedKeys(given), func(name string) bool {
		info, err := w.View().Stat(name)
		return !safefs.Absent(err) && !info.Mode.IsDir()
	}), nil
}

// takeIgnored adds ignored paths to the changes, as far as they differ from their bases.
func takeIgnored(ctx context.Context, w *store.Workspace, c *Set, names []string) error {
	if len(names) == 0 {
		return nil
	}
	names, err := w.Mode.(IgnoredBaseFinder).FindIgnoredBases(ctx, c, names)
	if err != nil {
		return err
	}
	var candidates []Change
	for _, name := range names {
		info, err := w.View().Stat(name)
		if safefs.Absent(err) || info.Mode.IsDir() {
			candidates = append(candidates, Change{Path: name, Status: Deleted})
		} else if change, ok := candidateFor(w, name, scan.Item{Info: info}, c); ok {
			candidates = append(candidates, change)
		}
	}
	_, err = classify(ctx, w, candidates, c)
	return err
}

// markUntracked notes which of the deleted files the project's git does not have.
func markUntracked(ctx context.Context, w *store.Workspace, changes []Change) error {
	var deleted []string
	for _, c := range changes {
		if c.Status == Deleted {
			deleted = append(deleted, c.Path)
		}
	}
	staged, err := history.StagedAt(ctx, w, deleted)
	for i, c := range changes {
		changes[i].NotInGit = c.Status == Deleted && staged[c.Path] == ""
	}
	return err
}
