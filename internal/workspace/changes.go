package workspace

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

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

// A Change is a file or link that the room has changed and the project does not have yet.
type Change struct {
	Path   string `json:"path"`
	Status Status `json:"status"`
	forced bool   // ignore rules match it, and the room's git tracks it anyway
}

// Changes is how a room differs from its base.
type Changes struct {
	Files []Change `json:"changes"`
	// Skipped holds files that apply cannot take. They may be work all the same.
	Skipped []Skip `json:"skipped"`
	// Ignored counts the files and folders that are new or changed, and that git ignores.
	Ignored int `json:"ignored"`

	agreed []Change // made on both sides alike
}

// Select keeps the changes at or below the given paths, or all if there are none.
func (c Changes) Select(paths []string) Changes {
	outside := func(name string) bool {
		return len(paths) > 0 && !slices.ContainsFunc(paths, func(p string) bool { return Within(name, p) })
	}
	c.Files = slices.DeleteFunc(slices.Clone(c.Files), func(f Change) bool { return outside(f.Path) })
	c.Skipped = slices.DeleteFunc(slices.Clone(c.Skipped), func(s Skip) bool { return outside(s.Path) })
	return c
}

// Knows reports whether a path is in the room, the project or the base.
func (w *Workspace) Knows(name string) bool {
	_, based := w.Files[name]
	_, errRoom := w.tree.Stat(name)
	_, errHost := w.host.Stat(name)
	return based || !safefs.Absent(errRoom) || !safefs.Absent(errHost)
}

// Unapplied describes the work that only the room has and how to get it out, or gives "".
func (w *Workspace) Unapplied(ctx context.Context, list func([]string) string) (string, error) {
	changes, err := w.Changes(ctx)
	var files, skipped []string
	for _, f := range changes.Files {
		files = append(files, f.Path)
	}
	for _, s := range changes.Skipped {
		if s.Reason != reasonSpecial {
			skipped = append(skipped, s.Path)
		}
	}
	switch refs := w.strandedRefs(ctx); {
	case len(files) > 0:
		return fmt.Sprintf("unapplied work (%s); take it with %s", list(files), w.command("apply")), err
	case len(skipped) > 0:
		return fmt.Sprintf("files that cannot be applied (%s); copy them from %s", list(skipped), Tree(w.dir)), err
	case len(refs) > 0:
		return fmt.Sprintf("work that is not checked out (%s); unless it is merged already, merge or pop it in %s and then apply", list(refs), w.command("run")), err
	}
	return "", err
}

const (
	reasonSpecial  = "it is a socket, FIFO or device"
	reasonReserved = "git or room reserves its name"
	reasonHidden   = "the project has a hidden file there"
)

var errLarge = errors.New("it is larger than 1 GiB")

// Changes compares the room with its base. The room may be running.
func (w *Workspace) Changes(ctx context.Context) (Changes, error) {
	tracked, watchedFolders := w.roomTracked(), map[string]bool{}
	for name := range tracked {
		addParents(watchedFolders, name)
	}
	for name, e := range w.Files {
		if e.watched() {
			addParents(watchedFolders, name)
		}
	}
	l, err := scanner{
		root: w.tree, reserved: w.project.reserved, excludes: w.Git.Excludes, submodules: w.Git.Submodules,
		enter: func(name string, ignored bool) bool { return !ignored || watchedFolders[name] },
	}.scan(ctx, ".")
	if err != nil {
		return Changes{}, err
	}
	for _, name := range w.MountPoints {
		if w.isMountPoint(name, l.items[name].Info) {
			delete(l.items, name)
		}
	}
	for _, bulk := range w.bulks() {
		if l.entered[bulk] {
			if err := w.expand(bulk); err != nil {
				return Changes{}, err
			}
		}
	}
	c := Changes{Files: []Change{}, Skipped: []Skip{}}
	for _, name := range l.reserved {
		if name != ".git" || w.Git.Head == "" {
			c.Skipped = append(c.Skipped, Skip{name, reasonReserved})
		}
	}
	for name, err := range l.unread {
		c.Skipped = append(c.Skipped, skipFor(name, err))
	}

	var mu sync.Mutex
	err = inParallel(ctx, w.suspects(l, tracked, &c), func(change Change) error {
		fromBase, fromProject, err := w.differs(change)
		mu.Lock()
		defer mu.Unlock()
		switch {
		case err != nil:
			c.Skipped = append(c.Skipped, skipFor(change.Path, err))
		case fromBase && fromProject:
			c.Files = append(c.Files, change)
		case fromBase:
			c.agreed = append(c.agreed, change)
		}
		return nil
	})
	slices.SortFunc(c.Files, func(a, b Change) int { return strings.Compare(a.Path, b.Path) })
	sortSkips(c.Skipped)
	return c, err
}

// suspects lists what stat alone cannot clear, and notes in c what is left out.
func (w *Workspace) suspects(l *listing, tracked map[string]bool, c *Changes) []Change {
	var suspects []Change
	for name, it := range l.items {
		e := w.Files[name]
		switch k := kindOf(it.Mode); {
		case it.Info == e.Room || l.entered[name]:
		case it.ignored && !e.watched() && !tracked[name]:
			if same, _, _ := holds(w.tree, name, e.Base, e.Room); !same {
				c.Ignored++
			}
		case k == folder:
		case k == special:
			c.Skipped = append(c.Skipped, Skip{name, reasonSpecial})
		case k == link && isGitName(path.Base(name), ".gitmodules", "gitmod~1"):
			c.Skipped = append(c.Skipped, Skip{name, reasonReserved})
		case covered(w.Hidden, name):
			c.Skipped = append(c.Skipped, Skip{name, reasonHidden})
		case e.Base.Kind.isFile():
			suspects = append(suspects, Change{name, Modified, e.Forced || it.ignored && tracked[name]})
		default:
			suspects = append(suspects, Change{name, Added, it.ignored})
		}
	}
	for name, e := range w.Files {
		if it, present := l.items[name]; e.watched() && (!present || !kindOf(it.Mode).isFile()) && !l.unknown(name) {
			suspects = append(suspects, Change{Path: name, Status: Deleted})
		}
	}
	return suspects
}

// differs compares a suspect with its base and, if it differs from that, with the project.
func (w *Workspace) differs(c Change) (fromBase, fromProject bool, err error) {
	onHost, err := w.host.Stat(c.Path)
	if c.Status == Deleted {
		return true, !safefs.Absent(err) && !onHost.Mode.IsDir(), nil
	}
	e := w.Files[c.Path]
	same, inRoom, err := holds(w.tree, c.Path, e.Base, e.Room)
	switch {
	case err != nil || same:
		return false, false, err
	case inRoom.Size > maxChange:
		return false, false, errLarge
	case onHost == safefs.Info{} || onHost == e.Host || onHost.Size != inRoom.Size:
		s, err := openSource(w.tree, c.Path)
		if err != nil {
			return false, false, err
		}
		return true, true, s.Close()
	}
	now, _, err := read(w.tree, c.Path)
	same, _, _ = holds(w.host, c.Path, now, safefs.Info{})
	return true, !same, err
}
