package workspace

import (
	"context"
	"slices"
	"sync"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/safefs"
)

// A bulkDiff says how the project and the room have changed a bulk since the room took it.
type bulkDiff struct {
	bulk
	project, room version
	lent          version          // the base, as far as it is lent
	listed        map[string]entry // the rest of the base
	theirs, ours  map[string]bool  // the paths that the project has changed, and those where only the room's version is new
	unreadable    bool             // the room has more there than could be listed
}

func (s *copySync) diffBulk(ctx context.Context, b bulk) (*bulkDiff, error) {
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
