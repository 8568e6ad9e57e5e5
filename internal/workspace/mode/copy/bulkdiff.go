package copy

import (
	"context"
	"slices"
	"sync"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/deps"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// A bulkDiff says how the project and the room have changed a bulk since the room took it.
type bulkDiff struct {
	deps.Bulk
	project, room deps.Version
	lent          deps.Version           // the base, as far as it is lent
	listed        map[string]store.Entry // the rest of the base
	theirs, ours  map[string]bool        // the paths that the project has changed, and those where only the room's version is new
	unreadable    bool                   // the room has more there than could be listed
}

func (s *Sync) diffBulk(ctx context.Context, b deps.Bulk) (*bulkDiff, error) {
	d := &bulkDiff{Bulk: b, project: deps.Version{Files: s.Host, Items: b.Items}, theirs: map[string]bool{}, ours: map[string]bool{}}
	room, whole, err := deps.ScanVersion(ctx, s.Own(), b.Name)
	if err != nil {
		return nil, err
	}
	d.room, d.unreadable = room, !whole
	if !b.IsNew {
		d.lent.Files = s.Lower
		if d.lent.Items, err = deps.LentItems(ctx, s.PlainSync.Sync.Screener.Workspace, b.Name); err != nil {
			return nil, err
		}
		if d.listed, err = deps.ReadListing(s.PlainSync.Sync.Screener.Workspace, b.Name); err != nil {
			return nil, err
		}
	}
	names := slices.Concat(xmaps.SortedKeys(d.project.Items), xmaps.SortedKeys(d.room.Items), xmaps.SortedKeys(d.lent.Items), xmaps.SortedKeys(d.listed))
	slices.Sort(names)
	var mu sync.Mutex
	since := s.Lent[b.Name]
	return d, store.WithProgress(ctx, s.Workspace, "comparing "+b.Name, slices.Compact(names), func(name string) error {
		lent, e := d.lent.Items[name], d.listed[name]
		writtenInPlace := lent.Mode.IsRegular() && writtenSince(lent.Info, since)
		theirs := (writtenInPlace || !d.isBase(d.project, name, e.Host)) && !relpath.Covered(s.Out, name)
		ours := !d.isBase(d.room, name, e.Room) && !d.room.Agrees(d.project, name)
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
func (d *bulkDiff) isBase(v deps.Version, name string, known safefs.Info) bool {
	base, it := d.listed[name].Base, v.Items[name]
	switch {
	case d.lent.Has(name) && v.Agrees(d.lent, name):
		return true
	case d.lent.Has(name) && (!base.Kind.IsFile() || !v.Has(name)): // or the listing may have what apply has made the base
		return false
	case !v.Has(name):
		return base.Kind == content.Absent
	case base.Kind != content.KindOf(it.Mode):
		return false
	case base.Kind == content.Folder || it.Info == known:
		return true
	case v.Files != d.project.Files && deps.SameFile(it.Info, known): // each swap links the room's files anew
		return true
	}
	same, _, _ := content.Holds(v.Files, name, base, content.NoInfo)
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
	find := func(changed map[string]bool, in deps.Version, otherChanged map[string]bool, other deps.Version) {
		for name := range changed {
			clash := d.ours[name] && d.theirs[name]
			for dir := relpath.Parent(name); !clash && in.Has(name) && hostpath.Within(dir, d.Name); dir = relpath.Parent(dir) {
				clash = otherChanged[dir] && !other.HasFolder(dir)
			}
			if clash {
				clashes[d.CacheOf(name)] = true
			}
		}
	}
	find(d.ours, d.room, d.theirs, d.project)
	find(d.theirs, d.project, d.ours, d.room)
	return clashes
}

// beyondCaches lists the changed paths that are in no cache.
func (d *bulkDiff) beyondCaches(changed map[string]bool) []string {
	return slices.DeleteFunc(xmaps.SortedKeys(changed), func(name string) bool { return d.CacheOf(name) != "" })
}

// worthFollowing reports whether the project has changed more than the caches inside the bulk, or has replaced a lent file.
func (d *bulkDiff) worthFollowing() bool {
	for name := range d.theirs {
		if !d.InInnerCache(name) {
			return true
		}
	}
	for name, lent := range d.lent.Items {
		if !lent.Mode.IsDir() && lent.Inode != d.Items[name].Inode && !d.InInnerCache(name) {
			return true
		}
	}
	return false
}
