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
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
)

// A Status says how a path differs from its base.
type Status string

// The ways in which a path can differ.
const (
	Added    Status = "added"
	Modified Status = "modified"
	Deleted  Status = "deleted"
)

// A Change is a file or link that the room has changed and that has not been applied.
type Change struct {
	Path   string `json:"path"`
	Status Status `json:"status"`
	*Detail
	// MovedFrom is set for an ignored file that counts because the room has moved a deleted one there.
	MovedFrom string `json:"moved_from,omitempty"`
	// NotInGit marks, in a review, a deleted file that the project's git does not have.
	NotInGit bool `json:"not_in_git,omitempty"`

	Forced bool `json:"-"` // ignore rules match it, and the room's git tracks it anyway
}

// Set is how a room differs from its base.
type Set struct {
	Files []Change `json:"changes"`
	// Skipped holds files that apply cannot take. They may be work all the same.
	Skipped []scan.Skip `json:"skipped"`
	// Ignored counts the files and folders that are new or changed, and that git ignores.
	Ignored int `json:"ignored"`
	// IgnoredPaths names them, in a review. A folder ends in a slash.
	IgnoredPaths []string `json:"ignored_paths,omitempty"`
	// WorkTrees holds the room's linked work trees that have work, or whose files it does not keep.
	WorkTrees []WorkTree `json:"work_trees,omitempty"`
	// Committed says that the room's git is at a commit of its own.
	Committed bool `json:"-"`

	Agreed []Change `json:"-"` // made on both sides alike; in a direct room, taken back by the user
	scan   *RoomScan
}

// Select keeps the changes at or below the given paths, or all if there are none. A move to an ignored place goes
// with its deletion.
func (c Set) Select(paths []string) Set {
	c.Files = slices.DeleteFunc(slices.Clone(c.Files), func(f Change) bool {
		return !relpath.IsSelected(paths, f.Path) && (f.MovedFrom == "" || !relpath.IsSelected(paths, f.MovedFrom))
	})
	c.Agreed = slices.DeleteFunc(slices.Clone(c.Agreed), func(f Change) bool { return !relpath.IsSelected(paths, f.Path) })
	c.Skipped = slices.DeleteFunc(slices.Clone(c.Skipped), func(s scan.Skip) bool { return !relpath.IsSelected(paths, s.Path) })
	return c
}

// IsKnownPath reports whether a path is in the room, the project or the base.
func IsKnownPath(w *store.Workspace, name string) bool {
	_, based := w.Files[name]
	_, errRoom := w.View().Stat(name)
	_, errHost := w.Host.Stat(name)
	return based || !safefs.Absent(errRoom) || !safefs.Absent(errHost)
}

const (
	ReasonSpecial  = "it is a socket, FIFO or device"
	reasonReserved = "git or room reserves its name"
	ReasonHidden   = "the project has a hidden file there"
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

// CaptureBases takes the bases of what a running room has touched so far, and reports whether any was new.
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
	c.WorkTrees = workTrees(ctx, w)
	if w.ManifestChanged {
		_ = w.Checkpoint() // or it is learned again; a full disk must not stop a review
	}
	return c, nil
}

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
	for _, bulk := range deps.FolderNames(w) {
		if l.Entered[bulk] {
			if err := deps.ExpandListing(ctx, w, bulk); err != nil {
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

	unchanged, err := judge(ctx, w, suspects(w, l, &c), &c)
	for _, name := range unchanged { // so that they are not read again
		if e, info := w.Files[name], l.Items[name].Info; info.Settled() {
			e.Room = info
			w.Files[name], w.ManifestChanged = e, true
		}
	}
	if w.Traits.InPlace {
		c.Ignored = w.Mode.Unlisted().Ignored
	}
	return c, err
}

// judge adds to c those of the suspects that differ from their bases, and returns the paths of the others.
func judge(ctx context.Context, w *store.Workspace, suspects []Change, c *Set) (unchanged []string, err error) {
	var mu sync.Mutex
	spelled := &scan.Spellings{Host: w.Host}
	for _, change := range suspects {
		checkAssumed(w, change.Path)
	}
	err = parallel.Each(ctx, suspects, func(change Change) error {
		fromBase, fromProject, err := differs(w, change, spelled)
		if w.Traits.InPlace && fromBase {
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

// suspect gives the change that a listed path may be, or notes in c why apply cannot take it.
func suspect(w *store.Workspace, name string, it scan.Item, c *Set) (Change, bool) {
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

// suspects lists what stat alone cannot clear, and notes in c what is left out.
func suspects(w *store.Workspace, l *RoomScan, c *Set) []Change {
	var suspects []Change
	for name, it := range l.Items {
		switch e := w.Files[name]; {
		case it.Info == e.Room || l.Entered[name]:
		case l.Unwatched(name):
			if same, _, _ := content.Matches(w.OwnView(), name, e.Base, e.Room); !same {
				c.Ignored++
			}
		default:
			if change, ok := suspect(w, name, it, c); ok {
				suspects = append(suspects, change)
			}
		}
	}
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
	if missing == 0 {
		return suspects
	}
	l.AddUnchanged(func(name string) scan.Item { return scan.Item{Info: w.Files[name].Room} })
	for name, e := range w.Files {
		if e.Watched() && !l.HasFile(name) && !l.Unknown(name) {
			suspects = append(suspects, Change{Path: name, Status: Deleted})
		}
	}
	return suspects
}

// differs compares a suspect with its base and, if it differs from that, with the project.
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

// checkAssumed reads the project's file after all, once the room has touched its own. The two can
// differ where git used to convert files and no longer does.
func checkAssumed(w *store.Workspace, name string) {
	e := w.Files[name]
	if !e.Assumed {
		return
	}
	if base, info, err := content.Read(w.Host, name); err == nil && info == e.Host && base != e.Base && w.Contents().AddBase(w.Host, name, base) == nil {
		e.Base, e.InGit = base, false
	}
	e.Assumed = false
	w.Files[name], w.ManifestChanged = e, true
}

// AnyInRepo reports whether any of the changes is in the repository's folder.
func AnyInRepo(r store.Repo, changes []Change) bool {
	return slices.ContainsFunc(changes, func(c Change) bool { return strings.HasPrefix(c.Path, r.At) })
}

// A Detail says more of a change than its status does.
type Detail struct {
	OldMode     string `json:"old_mode,omitempty"` // git's: 100644, 100755, or 120000 for a link
	Mode        string `json:"mode,omitempty"`
	RenamedFrom string `json:"renamed_from,omitempty"` // which is also listed, as deleted
	Binary      bool   `json:"binary"`
	Insertions  int    `json:"insertions"`
	Deletions   int    `json:"deletions"`
}
