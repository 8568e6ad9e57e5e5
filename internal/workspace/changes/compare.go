package changes

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/agent-room/room/internal/parallel"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/deps"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
)

// A RunCollector is a Mode whose room writes outside its tree, so that its work must be collected from the project.
type RunCollector interface {
	// CollectChanges brings the tree up to date with what the room has done, and compares it with the base.
	CollectChanges(ctx context.Context) (Set, error)
	// IgnoredInProject lists the ignored files that the room has made or changed.
	IgnoredInProject(l *RoomScan) ([]IgnoredFile, error)
}

// A BaseCapturer is a Mode that learns a path's base only once the room has touched that path.
type BaseCapturer interface {
	// CaptureListed gives a base to each listed path that needs one. With relist, it has found that more paths count
	// than were listed, and must be called again with a new listing.
	CaptureListed(ctx context.Context, l *RoomScan) (relist bool, err error)
}

// List compares the room with its base. The room may be running.
func List(ctx context.Context, w *store.Workspace) (Set, error) {
	compare := func(ctx context.Context) (Set, error) { return Compare(ctx, w) }
	if m, ok := w.Mode.(RunCollector); ok {
		compare = m.CollectChanges
	}
	c, err := compare(ctx)
	if err == nil {
		err = followMoves(ctx, w, &c)
	}
	if err != nil {
		return c, err
	}
	for _, r := range w.Repos() {
		head, refs, _ := history.RoomRefs(ctx, w, r) // a broken .git has no commits to give
		c.Committed = c.Committed || r.IsNew(git.ResolveHead(head, refs))
	}
	c.WorkTrees = notableWorkTrees(ctx, w)
	if w.ManifestChanged {
		_ = w.Checkpoint() // a full disk must not stop a review, and what is not saved is learned again
	}
	return c, nil
}

// Compare compares the room's tree with its base. It is the first part of [List], without moves, commits and work
// trees.
func Compare(ctx context.Context, w *store.Workspace) (Set, error) {
	var untouched func(string, scan.Item) bool
	if !w.Traits.Sparse {
		untouched = func(name string, it scan.Item) bool {
			e := w.Files[name]
			return e.Room == it.Info && e.Watched()
		}
	}
	l, err := scanChanged(ctx, w, w.OwnView(), untouched)
	if err != nil {
		return Set{}, err
	}
	for _, name := range w.MountPoints {
		if w.IsMountPoint(name, l.Items[name].Info) {
			delete(l.Items, name)
		}
	}
	if m, ok := w.Mode.(BaseCapturer); ok {
		relist, err := m.CaptureListed(ctx, l)
		if err != nil {
			return Set{}, err
		}
		if relist {
			return Compare(ctx, w)
		}
	}
	for _, depFolder := range deps.FolderNames(w) {
		if l.Entered[depFolder] {
			if err := deps.ExpandListing(ctx, w, depFolder); err != nil {
				return Set{}, err
			}
		}
	}
	c := Set{Files: []Change{}, Skipped: append(l.Skips(), w.Mode.Unlisted().Notes...), scan: l}
	for _, name := range l.Reserved {
		if (name != ".git" || w.Git.Head == "") && w.Subs[strings.TrimSuffix(name, "/.git")] == nil {
			c.Skipped = append(c.Skipped, scan.Skip{Path: name, Reason: reasonReserved})
		}
	}

	unchanged, err := classify(ctx, w, listCandidates(w, l, &c), &c)
	for _, name := range unchanged { // with their stat recorded, these are not read again
		if e, info := w.Files[name], l.Items[name].Info; info.Settled() {
			e.Room = info
			w.Files[name] = e
			w.ManifestChanged = true
		}
	}
	if w.Traits.EditsProject {
		c.Ignored = w.Mode.Unlisted().Ignored
	}
	return c, err
}

// CaptureBases records the base of each path that a running room has touched so far, and reports whether any was new.
// It does nothing unless the mode is a BaseCapturer.
func CaptureBases(ctx context.Context, w *store.Workspace) (found bool, err error) {
	m, ok := w.Mode.(BaseCapturer)
	if !ok {
		return false, nil
	}
	for relist := true; relist; {
		l, err := ScanAsRoom(ctx, w, w.Tree)
		if err != nil {
			return false, err
		}
		maps.DeleteFunc(l.Items, func(name string, it scan.Item) bool { return w.IsMountPoint(name, it.Info) })
		if relist, err = m.CaptureListed(ctx, l); err != nil {
			return false, err
		}
	}
	if !w.ManifestChanged {
		return false, nil
	}
	return true, w.Checkpoint()
}

// listCandidates lists the paths that stat alone cannot show to be unchanged. It counts the ignored ones in c, and
// notes there the skipped ones.
func listCandidates(w *store.Workspace, l *RoomScan, c *Set) []Change {
	var candidates []Change
	for name, it := range l.Items {
		switch e := w.Files[name]; {
		case it.Info == e.Room || l.Entered[name]:
		case l.Unwatched(name):
			if same, _, _ := content.Matches(w.OwnView(), name, e.Base, e.Room); !same {
				c.Ignored++
			}
		default:
			if change, ok := candidateFor(w, name, it, c); ok {
				candidates = append(candidates, change)
			}
		}
	}
	if !anyMissing(w, l) {
		return candidates
	}
	l.AddUnchanged(func(name string) scan.Item { return scan.Item{Info: w.Files[name].Room} })
	for name, e := range w.Files {
		if e.Watched() && !l.HasFile(name) && !l.Unknown(name) {
			candidates = append(candidates, Change{Path: name, Status: Deleted})
		}
	}
	return candidates
}

// anyMissing reports whether the scan lacks any file of the base. Counting is quicker than looking each one up.
func anyMissing(w *store.Workspace, l *RoomScan) bool {
	missing := -len(l.Unchanged)
	for _, e := range w.Files {
		if e.Watched() {
			missing++
		}
	}
	for name := range l.Items {
		if w.Files[name].Watched() && l.HasFile(name) {
			missing--
		}
	}
	return missing != 0
}

// candidateFor returns the change that a listed path may be, or notes in c why apply cannot take it.
func candidateFor(w *store.Workspace, name string, it scan.Item, c *Set) (Change, bool) {
	e := w.Files[name]
	switch k := content.KindOf(it.Mode); {
	case k == content.Folder:
	case k == content.Special:
		c.Skipped = append(c.Skipped, scan.Skip{Path: name, Reason: ReasonSpecial})
	case k == content.Link && git.IsDotGit(path.Base(name), ".gitmodules", "gitmod~1"):
		c.Skipped = append(c.Skipped, scan.Skip{Path: name, Reason: reasonReserved})
	case w.Withholds(name):
		c.Skipped = append(c.Skipped, scan.Skip{Path: name, Reason: ReasonHidden})
	case e.Base.Kind.IsFile():
		return Change{Path: name, Status: Modified, Forced: e.Forced || it.Ignored && !e.Watched()}, true
	default:
		return Change{Path: name, Status: Added, Forced: it.Ignored}, true
	}
	return Change{}, false
}

// classify reads the candidates. It adds to c those that differ from their bases, and returns the paths of the others.
func classify(ctx context.Context, w *store.Workspace, candidates []Change, c *Set) (unchanged []string, err error) {
	var mu sync.Mutex
	spelled := &scan.Spellings{Host: w.Host}
	for _, change := range candidates {
		checkAssumed(w, change.Path)
	}
	err = parallel.Each(ctx, candidates, func(change Change) error {
		fromBase, fromProject, err := differs(w, change, spelled)
		if w.Traits.EditsProject && fromBase {
			undone, _, _ := content.Matches(w.Host, change.Path, w.Files[change.Path].File(), content.NoInfo)
			fromProject = !undone
		}
		mu.Lock()
		defer mu.Unlock()
		switch {
		case err != nil:
			c.Skipped = append(c.Skipped, scan.SkipFor(change.Path, err))
		case fromBase && fromProject:
			if e := w.Files[change.Path]; e.Ignored { // no sync has stored its base, which the project may still have
				_ = w.Contents().AddBase(w.Host, change.Path, e.Base)
			}
			c.Files = append(c.Files, change)
		case fromBase:
			c.Agreed = append(c.Agreed, change)
		default:
			unchanged = append(unchanged, change.Path)
		}
		return nil
	})
	slices.SortFunc(c.Files, func(a, b Change) int { return strings.Compare(a.Path, b.Path) })
	scan.SortSkips(c.Skipped)
	return unchanged, err
}

// differs compares a candidate with its base and, if it differs from that, with the project.
func differs(w *store.Workspace, c Change, spelled *scan.Spellings) (fromBase, fromProject bool, err error) {
	onHost, err := w.Host.Stat(c.Path)
	if err == nil && c.Status != Modified && spelled.Other(c.Path) != "" {
		onHost, err = content.NoInfo, syscall.ENOENT
	}
	if c.Status == Deleted {
		return true, !safefs.Absent(err) && !onHost.Mode.IsDir(), nil
	}
	e := w.Files[c.Path]
	same, inRoom, err := content.Matches(w.OwnView(), c.Path, e.Base, e.Room)
	switch {
	case err != nil || same:
		return false, false, err
	case inRoom.Size > content.MaxChangeSize:
		return false, false, content.ErrTooLarge
	case onHost == content.NoInfo || onHost == e.Host || onHost.Size != inRoom.Size:
		// The project's file cannot equal the room's, so it is enough to know that the room's can be read.
		s, err := content.Open(w.OwnView(), c.Path)
		if err != nil {
			return false, false, err
		}
		return true, true, s.Close()
	}
	now, _, err := content.Read(w.OwnView(), c.Path)
	same, _, _ = content.Matches(w.Host, c.Path, now, content.NoInfo)
	return true, !same, err
}

// checkAssumed verifies a base that was taken from git without reading the project's file, once the room has touched
// its own. The two can differ where git used to convert files and no longer does.
func checkAssumed(w *store.Workspace, name string) {
	e := w.Files[name]
	if !e.Assumed {
		return
	}
	if base, info, err := content.Read(w.Host, name); err == nil && info == e.Host && base != e.Base {
		if err := w.Contents().AddBase(w.Host, name, base); err == nil {
			e.Base = base
			e.InGit = false
		}
	}
	e.Assumed = false
	w.Files[name] = e
	w.ManifestChanged = true
}
