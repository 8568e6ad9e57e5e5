package workspace

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/safefs"
)

// Tools write these as they run, check them before use, and can make them again.
var toolCaches = []string{"__pycache__", ".cache", ".vite", ".vite-temp", ".vitest", ".pytest_cache", ".mypy_cache", ".ruff_cache"}

// cacheOf names the outermost cache that a path of the bulk is or is in, or gives "".
func (b bulk) cacheOf(name string) string {
	end := strings.LastIndexByte(b.name, '/')
	for part := range strings.SplitSeq(name[end+1:], "/") {
		if end += 1 + len(part); slices.Contains(toolCaches, part) {
			return name[:end]
		}
	}
	return ""
}

// inInnerCache reports whether a path belongs to a cache that is only a part of the bulk. A change there is no reason to follow.
func (b bulk) inInnerCache(name string) bool { return len(b.cacheOf(name)) > len(b.name) }

// A version is one side's state of a bulk, the folder itself included.
type version struct {
	files safefs.Reader
	items map[string]item
}

func (v version) has(name string) bool {
	_, ok := v.items[name]
	return ok
}

func (v version) hasFolder(name string) bool { return v.items[name].Mode.IsDir() }

// agrees reports whether two versions have the same at a path, be that nothing.
func (v version) agrees(other version, name string) bool {
	a, inOne := v.items[name]
	b, inOther := other.items[name]
	switch {
	case !inOne || !inOther:
		return inOne == inOther
	case kindOf(a.Mode) != kindOf(b.Mode):
		return false
	case a.Mode.IsDir() || sameFile(a.Info, b.Info):
		return true
	case a.Size != b.Size:
		return false
	}
	c, _, err := read(v.files, name)
	same, _, _ := holds(other.files, name, c, noInfo)
	return err == nil && same
}

// sameFile compares all but the change time, which each new hard link moves.
func sameFile(a, b safefs.Info) bool {
	a.Ctime = b.Ctime
	return a == b
}

// scanVersion lists a bulk as a tree has it, which may be not at all. It also reports whether it could read all of it.
func scanVersion(ctx context.Context, files safefs.Reader, bulk string) (v version, whole bool, err error) {
	l, err := scanAll(ctx, files, bulk)
	if err != nil {
		return v, false, err
	}
	if info, err := files.Stat(bulk); err == nil {
		l.items[bulk] = item{Info: info}
	}
	maps.DeleteFunc(l.items, func(_ string, it item) bool { return kindOf(it.Mode) == special })
	return version{files, l.items}, len(l.unread) == 0, nil
}

// A bulkDiff says how the project and the room have changed a bulk since the room took it.
type bulkDiff struct {
	bulk
	project, room version
	lent          version          // the base, as far as it is lent
	listed        map[string]entry // the rest of the base
	theirs, ours  map[string]bool  // the paths that the project has changed, and those where only the room's version is new
	unreadable    bool             // the room has more there than could be listed
}

func (s *syncer) diffBulk(ctx context.Context, b bulk) (*bulkDiff, error) {
	d := &bulkDiff{bulk: b, project: version{s.host, b.items}, theirs: map[string]bool{}, ours: map[string]bool{}}
	room, whole, err := scanVersion(ctx, s.own(), b.name)
	if err != nil {
		return nil, err
	}
	d.room, d.unreadable = room, !whole
	if !b.isNew {
		d.lent.files = s.lower
		if d.lent.items, err = s.lentItems(ctx, b.name); err != nil {
			return nil, err
		}
		if d.listed, err = s.readListing(b.name); err != nil {
			return nil, err
		}
	}
	names := slices.Concat(sortedKeys(d.project.items), sortedKeys(d.room.items), sortedKeys(d.lent.items), sortedKeys(d.listed))
	slices.Sort(names)
	var mu sync.Mutex
	since := s.Lent[b.name]
	return d, withProgress(ctx, s.Workspace, "comparing "+b.name, slices.Compact(names), func(name string) error {
		lent, e := d.lent.items[name], d.listed[name]
		writtenInPlace := lent.Mode.IsRegular() && writtenSince(lent.Info, since)
		theirs := (writtenInPlace || !d.isBase(d.project, name, e.Host)) && !covered(s.hidden, name)
		ours := !d.isBase(d.room, name, e.Room) && !d.room.agrees(d.project, name)
		mu.Lock()
		defer mu.Unlock()
		if theirs {
			d.theirs[name] = true
		}
		if ours {
			d.ours[name] = true
		}
		return nil
	})
}

// isBase reports whether a version has at a path what the room was given. Known is how its file looked then.
func (d *bulkDiff) isBase(v version, name string, known safefs.Info) bool {
	base, it := d.listed[name].Base, v.items[name]
	switch {
	case d.lent.has(name) && v.agrees(d.lent, name):
		return true
	case d.lent.has(name) && (!base.Kind.isFile() || !v.has(name)): // or the listing may have what apply has made the base
		return false
	case !v.has(name):
		return base.Kind == absent
	case base.Kind != kindOf(it.Mode):
		return false
	case base.Kind == folder || it.Info == known:
		return true
	case v.files != d.project.files && sameFile(it.Info, known): // each swap links the room's files anew
		return true
	}
	same, _, _ := holds(v.files, name, base, noInfo)
	return same
}

// clashes gives the caches in which the two sides' changes cannot both hold, and "" if that is so outside the caches.
// Two installs nearly always clash, since each rewrites the installer's own record.
func (d *bulkDiff) clashes() map[string]bool {
	clashes := map[string]bool{}
	if d.unreadable {
		clashes[""] = true
	}
	// find looks for what one side has put where the other has changed the path, or taken away a folder above it.
	find := func(changed map[string]bool, in version, otherChanged map[string]bool, other version) {
		for name := range changed {
			clash := d.ours[name] && d.theirs[name]
			for dir := parent(name); !clash && in.has(name) && hostpath.Within(dir, d.name); dir = parent(dir) {
				clash = otherChanged[dir] && !other.hasFolder(dir)
			}
			if clash {
				clashes[d.cacheOf(name)] = true
			}
		}
	}
	find(d.ours, d.room, d.theirs, d.project)
	find(d.theirs, d.project, d.ours, d.room)
	return clashes
}

// beyondCaches lists the changed paths that are in no cache.
func (d *bulkDiff) beyondCaches(changed map[string]bool) []string {
	return slices.DeleteFunc(sortedKeys(changed), func(name string) bool { return d.cacheOf(name) != "" })
}

// worthFollowing reports whether the project has changed more than the caches inside the bulk, or has replaced a lent file.
func (d *bulkDiff) worthFollowing() bool {
	for name := range d.theirs {
		if !d.inInnerCache(name) {
			return true
		}
	}
	for name, lent := range d.lent.items {
		if !lent.Mode.IsDir() && lent.Inode != d.items[name].Inode && !d.inInnerCache(name) {
			return true
		}
	}
	return false
}
