package workspace

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/safefs"
)

// maxChange is the largest file that diff and apply take from a room. A sparse file can claim any size.
const maxChange = 1 << 30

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

	forced bool // ignore rules match it, and the room's git tracks it anyway
}

// Changes is how a room differs from its base.
type Changes struct {
	Files []Change `json:"changes"`
	// Skipped holds files that apply cannot take. They may be work all the same.
	Skipped []Skip `json:"skipped"`
	// Ignored counts the files and folders that are new or changed, and that git ignores.
	Ignored int `json:"ignored"`
	// IgnoredPaths names them, in a review. A folder ends in a slash.
	IgnoredPaths []string `json:"ignored_paths,omitempty"`
	// WorkTrees holds the room's linked work trees that have work, or whose files it does not keep.
	WorkTrees []WorkTree `json:"work_trees,omitempty"`
	// Committed says that the room's git is at a commit of its own.
	Committed bool `json:"-"`

	agreed []Change // made on both sides alike; in a direct room, taken back by the user
	scan   *roomScan
}

// Select keeps the changes at or below the given paths, or all if there are none. A move to an ignored place goes
// with its deletion.
func (c Changes) Select(paths []string) Changes {
	c.Files = slices.DeleteFunc(slices.Clone(c.Files), func(f Change) bool {
		return !selected(paths, f.Path) && (f.MovedFrom == "" || !selected(paths, f.MovedFrom))
	})
	c.agreed = slices.DeleteFunc(slices.Clone(c.agreed), func(f Change) bool { return !selected(paths, f.Path) })
	c.Skipped = slices.DeleteFunc(slices.Clone(c.Skipped), func(s Skip) bool { return !selected(paths, s.Path) })
	return c
}

func selected(paths []string, name string) bool {
	return len(paths) == 0 || hostpath.WithinAny(name, paths)
}

// Knows reports whether a path is in the room, the project or the base.
func (w *Workspace) Knows(name string) bool {
	_, based := w.Files[name]
	_, errRoom := w.view().Stat(name)
	_, errHost := w.host.Stat(name)
	return based || !safefs.Absent(errRoom) || !safefs.Absent(errHost)
}

const (
	reasonSpecial  = "it is a socket, FIFO or device"
	reasonReserved = "git or room reserves its name"
	reasonHidden   = "the project has a hidden file there"
)

var errLarge = errors.New("it is larger than 1 GiB")

// A runCollector is a Mode whose room writes outside its tree, so that its work must be collected from the project.
type runCollector interface {
	// collectChanges brings the tree up to date with what the room has done, and compares it with the base.
	collectChanges(ctx context.Context) (Changes, error)
	// ignoredInProject lists the ignored files that the room has made or changed.
	ignoredInProject(l *roomScan) ([]ignoredFile, error)
}

// A baseCapturer is a Mode that learns a path's base only once the room has touched that path.
type baseCapturer interface {
	// captureListed gives a base to each listed path that needs one. With relist, it has found that more paths count
	// than were listed, and must be called again with a new listing.
	captureListed(ctx context.Context, l *roomScan) (relist bool, err error)
}

// CaptureBases takes the bases of what a running room has touched so far, and reports whether any was new.
func (w *Workspace) CaptureBases(ctx context.Context) (found bool, err error) {
	m, ok := w.mode.(baseCapturer)
	if !ok {
		return false, nil
	}
	for relist := true; relist; {
		l, err := w.scanAsRoom(ctx, w.tree)
		if err != nil {
			return false, err
		}
		maps.DeleteFunc(l.items, func(name string, it item) bool { return w.isMountPoint(name, it.Info) })
		if relist, err = m.captureListed(ctx, l); err != nil {
			return false, err
		}
	}
	if !w.learned {
		return false, nil
	}
	return true, w.write()
}

// Changes compares the room with its base. The room may be running.
func (w *Workspace) Changes(ctx context.Context) (Changes, error) {
	compare := w.changes
	if m, ok := w.mode.(runCollector); ok {
		compare = m.collectChanges
	}
	c, err := compare(ctx)
	if err == nil {
		err = w.followMoves(ctx, &c)
	}
	if err != nil {
		return c, err
	}
	for _, r := range w.repos() {
		head, refs, _ := w.roomRefs(ctx, r) // a broken .git has no commits to give
		c.Committed = c.Committed || r.isNew(resolve(head, refs))
	}
	c.WorkTrees = w.workTrees(ctx)
	if w.learned {
		_ = w.write() // or it is learned again; a full disk must not stop a review
	}
	return c, nil
}

func (w *Workspace) changes(ctx context.Context) (Changes, error) {
	var untouched func(string, item) bool
	if !w.traits.Sparse {
		untouched = func(name string, it item) bool {
			e := w.Files[name]
			return e.Room == it.Info && e.watched()
		}
	}
	l, err := w.scanChanged(ctx, w.own(), untouched)
	if err != nil {
		return Changes{}, err
	}
	for _, name := range w.MountPoints {
		if w.isMountPoint(name, l.items[name].Info) {
			delete(l.items, name)
		}
	}
	if m, ok := w.mode.(baseCapturer); ok {
		relist, err := m.captureListed(ctx, l)
		if err != nil {
			return Changes{}, err
		}
		if relist {
			return w.changes(ctx)
		}
	}
	for _, bulk := range w.bulks() {
		if l.entered[bulk] {
			if err := w.expand(ctx, bulk); err != nil {
				return Changes{}, err
			}
		}
	}
	c := Changes{Files: []Change{}, Skipped: append(l.skips(), w.mode.Unlisted().notes...), scan: l}
	for _, name := range l.reserved {
		if (name != ".git" || w.Git.Head == "") && w.Subs[strings.TrimSuffix(name, "/.git")] == nil {
			c.Skipped = append(c.Skipped, Skip{name, reasonReserved})
		}
	}

	unchanged, err := w.judge(ctx, w.suspects(l, &c), &c)
	for _, name := range unchanged { // so that they are not read again
		if e, info := w.Files[name], l.items[name].Info; info.Settled() {
			e.Room = info
			w.Files[name], w.learned = e, true
		}
	}
	if w.traits.InPlace {
		c.Ignored = w.mode.Unlisted().ignored
	}
	return c, err
}

// judge adds to c those of the suspects that differ from their bases, and returns the paths of the others.
func (w *Workspace) judge(ctx context.Context, suspects []Change, c *Changes) (unchanged []string, err error) {
	var mu sync.Mutex
	spelled := &spellings{host: w.host}
	for _, change := range suspects {
		w.checkAssumed(change.Path)
	}
	err = inParallel(ctx, suspects, func(change Change) error {
		fromBase, fromProject, err := w.differs(change, spelled)
		if w.traits.InPlace && fromBase {
			undone, _, _ := holds(w.host, change.Path, w.Files[change.Path].file(), noInfo)
			fromProject = !undone
		}
		mu.Lock()
		defer mu.Unlock()
		switch {
		case err != nil:
			c.Skipped = append(c.Skipped, skipFor(change.Path, err))
		case fromBase && fromProject:
			if e := w.Files[change.Path]; e.Ignored { // no sync has stored its base, which the project may still have
				_ = w.keepBase(w.host, change.Path, e.Base)
			}
			c.Files = append(c.Files, change)
		case fromBase:
			c.agreed = append(c.agreed, change)
		default:
			unchanged = append(unchanged, change.Path)
		}
		return nil
	})
	slices.SortFunc(c.Files, func(a, b Change) int { return strings.Compare(a.Path, b.Path) })
	sortSkips(c.Skipped)
	return unchanged, err
}

// suspect gives the change that a listed path may be, or notes in c why apply cannot take it.
func (w *Workspace) suspect(name string, it item, c *Changes) (Change, bool) {
	e := w.Files[name]
	switch k := kindOf(it.Mode); {
	case k == folder:
	case k == special:
		c.Skipped = append(c.Skipped, Skip{name, reasonSpecial})
	case k == link && isGitName(path.Base(name), ".gitmodules", "gitmod~1"):
		c.Skipped = append(c.Skipped, Skip{name, reasonReserved})
	case w.withholds(name):
		c.Skipped = append(c.Skipped, Skip{name, reasonHidden})
	case e.Base.Kind.isFile():
		return Change{Path: name, Status: Modified, forced: e.Forced || it.ignored && !e.watched()}, true
	default:
		return Change{Path: name, Status: Added, forced: it.ignored}, true
	}
	return Change{}, false
}

// suspects lists what stat alone cannot clear, and notes in c what is left out.
func (w *Workspace) suspects(l *roomScan, c *Changes) []Change {
	var suspects []Change
	for name, it := range l.items {
		switch e := w.Files[name]; {
		case it.Info == e.Room || l.entered[name]:
		case l.unwatched(name):
			if same, _, _ := holds(w.own(), name, e.Base, e.Room); !same {
				c.Ignored++
			}
		default:
			if change, ok := w.suspect(name, it, c); ok {
				suspects = append(suspects, change)
			}
		}
	}
	missing := -len(l.unchanged)
	for _, e := range w.Files {
		if e.watched() {
			missing++
		}
	}
	for name := range l.items {
		if w.Files[name].watched() && l.hasFile(name) {
			missing--
		}
	}
	if missing == 0 {
		return suspects
	}
	l.addUnchanged(func(name string) item { return item{Info: w.Files[name].Room} })
	for name, e := range w.Files {
		if e.watched() && !l.hasFile(name) && !l.unknown(name) {
			suspects = append(suspects, Change{Path: name, Status: Deleted})
		}
	}
	return suspects
}

// differs compares a suspect with its base and, if it differs from that, with the project.
func (w *Workspace) differs(c Change, spelled *spellings) (fromBase, fromProject bool, err error) {
	onHost, err := w.host.Stat(c.Path)
	if err == nil && c.Status != Modified && spelled.other(c.Path) != "" {
		onHost, err = noInfo, syscall.ENOENT
	}
	if c.Status == Deleted {
		return true, !safefs.Absent(err) && !onHost.Mode.IsDir(), nil
	}
	e := w.Files[c.Path]
	same, inRoom, err := holds(w.own(), c.Path, e.Base, e.Room)
	switch {
	case err != nil || same:
		return false, false, err
	case inRoom.Size > maxChange:
		return false, false, errLarge
	case onHost == noInfo || onHost == e.Host || onHost.Size != inRoom.Size:
		s, err := openSource(w.own(), c.Path)
		if err != nil {
			return false, false, err
		}
		return true, true, s.Close()
	}
	now, _, err := read(w.own(), c.Path)
	same, _, _ = holds(w.host, c.Path, now, noInfo)
	return true, !same, err
}

// checkAssumed reads the project's file after all, once the room has touched its own. The two can
// differ where git used to convert files and no longer does.
func (w *Workspace) checkAssumed(name string) {
	e := w.Files[name]
	if !e.Assumed {
		return
	}
	if base, info, err := read(w.host, name); err == nil && info == e.Host && base != e.Base && w.keepBase(w.host, name, base) == nil {
		e.Base, e.InGit = base, false
	}
	e.Assumed = false
	w.Files[name], w.learned = e, true
}
