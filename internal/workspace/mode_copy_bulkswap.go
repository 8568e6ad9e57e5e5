package workspace

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/agent-room/room/internal/hostpath"
)

// asidePlace says where to keep the room's version of a bulk. Of one that calls itself a cache, as
// Cargo's target does, only the last is kept: both sides change it with every build.
func (s *copySync) asidePlace(b bulk) string {
	if IsTaggedCache(s.own(), b.name) {
		return asideDir + "/last/" + b.name
	}
	return asideDir + "/" + s.following.began.UTC().Format(asideLayout) + "/" + b.name
}

// stageBulk puts together the project's version of a bulk with some of the room's changes, and says when it was lent, if it was.
func (s *copySync) stageBulk(ctx context.Context, d *bulkDiff, kept map[string]bool) (lentAt int64, err error) {
	if err := errors.Join(s.state.RemoveAll(swapDir), s.state.Mkdir(swapDir, 0o700)); err != nil || len(d.items) == 0 {
		return 0, err
	}
	if err := s.markUnflushed(copiesMark); err != nil {
		return 0, err
	}
	f := s.follower(ctx)
	built, err := f.built()
	if err != nil {
		return 0, err
	}
	st := &staged{copySync: s, bulkDiff: d, kept: kept, built: built, arrival: f.arrival()}
	if s.worthLending(d.bulk) {
		lentAt = time.Now().UnixNano()
		err = s.replicate(ctx, "linking "+d.name, d.listing, d.name, s.state, swapLower, st.lendFile)
	} else {
		err = st.copyAll(ctx)
	}
	if err != nil {
		return 0, err
	}
	staging := swapTree
	if lentAt != 0 {
		staging = swapLower
	}
	return lentAt, errors.Join(st.flushRetimed(staging), st.addRoomsChanges(lentAt != 0))
}

// staged is a bulk's next version in the making.
type staged struct {
	*copySync
	*bulkDiff
	kept    map[string]bool // the room's changes that it will have
	built   int64
	arrival time.Time
}

// arrives reports whether the room gets a file that it did not have like that.
func (st *staged) arrives(name string) bool { return st.theirs[name] || st.ours[name] }

// seemsOld reports whether a file that arrives would pass for one that the room's products were built from.
func (st *staged) seemsOld(name string) bool {
	return !st.fresh && st.arrives(name) && st.items[name].Mtime <= st.built
}

func (st *staged) copyFile(name string, p pair) (copied, error) {
	c, err := duplicate(p.from, p.base, p.to, p.base)
	if err == nil && st.seemsOld(name) {
		if err = p.to.SetMtime(p.base, st.arrival); err == nil {
			c.made, err = p.to.Stat(p.base)
		}
	}
	return c, err
}

// flushRetimed flushes the copies that have a time of their own, which a repair after a power cut would not know for the project's.
func (st *staged) flushRetimed(staging string) error {
	var names []string
	for name, it := range st.items {
		if it.Mode.IsRegular() && st.seemsOld(name) {
			names = append(names, staging+name[len(st.name):])
		}
	}
	return st.state.Flush(names...)
}

// lendFile links to the project's file, unless the room's must have a time of its own. Nothing was built from a new bulk.
func (st *staged) lendFile(name string, p pair) error {
	it := st.items[name]
	switch last, wasLent := st.lent.items[name]; {
	case st.seemsOld(name) && !st.isNew:
	case wasLent && !st.arrives(name) && last.Mtime > it.Mtime:
		return st.lower.Link(name, p.to, p.base)
	case isOwn(it.Info) && p.from.Link(p.base, p.to, p.base) == nil:
		return nil
	}
	_, err := st.copyFile(name, p)
	return err
}

// copyAll makes the project's version, less what the room's changes replace, and its listing. It copies only what the room lacks.
func (st *staged) copyAll(ctx context.Context) error {
	replaced := maps.Clone(st.kept)
	maps.DeleteFunc(replaced, func(name string, _ bool) bool { return st.room.hasFolder(name) && st.items[name].Mode.IsDir() })
	wanted, entries := &listing{items: map[string]item{}}, map[string]entry{}
	for name, it := range st.items {
		if !covered(replaced, name) {
			wanted.items[name] = it
		}
		switch last := st.listed[name].Base; {
		case it.Mode.IsDir():
			entries[name] = entry{Base: content{Kind: folder}}
		case last.Kind.isFile() && !st.theirs[name] && !st.lent.has(name):
			entries[name] = entry{Base: last, Host: settled(it.Info), Ignored: true}
		case covered(replaced, name):
			if base, info, err := read(st.host, name); err == nil {
				entries[name] = entry{Base: base, Host: settled(info), Ignored: true}
			}
		}
	}
	var mu sync.Mutex
	err := st.replicate(ctx, "copying "+st.name, wanted, st.name, st.state, swapTree, func(name string, p pair) error {
		mu.Lock()
		e, known := entries[name]
		mu.Unlock()
		if known && !st.arrives(name) && st.tree.Link(name, p.to, p.base) == nil {
			e.Room = settled(st.room.items[name].Info)
		} else if c, err := st.copyFile(name, p); err == nil {
			e = entry{Base: c.content, Host: settled(c.original), Room: settled(c.made), Ignored: true}
		} else {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		entries[name] = e
		return nil
	})
	if err != nil {
		return err
	}
	return writeGob(st.Workspace, swapListing, entries)
}

// addRoomsChanges repeats the kept changes in the next version's part of the tree.
func (st *staged) addRoomsChanges(lent bool) error {
	moved := func(name string) string { return swapTree + name[len(st.name):] }
	names := maps.Clone(st.kept)
	for name := range st.kept {
		addParents(names, name)
	}
	for _, name := range sortedKeys(names) {
		var err error
		switch inProject := st.items[name].Info != noInfo; {
		case !hostpath.Within(name, st.name) || name != st.name && !st.room.hasFolder(parent(name)):
		case st.room.hasFolder(name) && (st.kept[name] || inProject):
			err = st.state.Mkdir(moved(name), st.room.items[name].Mode.Perm()|0o700)
			if lent && inProject {
				st.state.MarkMerged(moved(name))
			}
		case !st.kept[name]:
		case st.room.has(name):
			err = st.tree.Link(name, st.state, moved(name))
		case lent && inProject:
			err = st.state.MakeWhiteout(moved(name))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// swapBulk puts what has been staged in the place of a bulk.
func (w *Workspace) swapBulk(ctx context.Context, s swap) error {
	if err := writeGob(w, clearingFile, s); err != nil {
		return err
	}
	return w.finishSwap(ctx)
}
