package copy

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/deps"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// asidePlace says where to keep the room's version of a bulk. Of one that calls itself a cache, as
// Cargo's target does, only the last is kept: both sides change it with every build.
func (s *Sync) asidePlace(b deps.Bulk) string {
	if changes.IsTaggedCache(s.Own(), b.Name) {
		return deps.AsideDir + "/last/" + b.Name
	}
	return deps.AsideDir + "/" + s.following.began.UTC().Format(deps.AsideLayout) + "/" + b.Name
}

// stageBulk puts together the project's version of a bulk with some of the room's changes, and says when it was lent, if it was.
func (s *Sync) stageBulk(ctx context.Context, d *bulkDiff, kept map[string]bool) (lentAt int64, err error) {
	if err := errors.Join(s.State.RemoveAll(deps.SwapDir), s.State.Mkdir(deps.SwapDir, 0o700)); err != nil || len(d.Items) == 0 {
		return 0, err
	}
	if err := s.MarkUnflushed(store.CopiesMark); err != nil {
		return 0, err
	}
	f := s.follower(ctx)
	built, err := f.built()
	if err != nil {
		return 0, err
	}
	st := &staged{Sync: s, bulkDiff: d, kept: kept, built: built, arrival: f.arrival()}
	if s.worthLending(d.Bulk) {
		lentAt = time.Now().UnixNano()
		err = s.replicate(ctx, "linking "+d.Name, d.Listing, d.Name, s.State, deps.SwapLower, st.lendFile)
	} else {
		err = st.copyAll(ctx)
	}
	if err != nil {
		return 0, err
	}
	staging := deps.SwapTree
	if lentAt != 0 {
		staging = deps.SwapLower
	}
	return lentAt, errors.Join(st.flushRetimed(staging), st.addRoomsChanges(lentAt != 0))
}

// staged is a bulk's next version in the making.
type staged struct {
	*Sync
	*bulkDiff
	kept    map[string]bool // the room's changes that it will have
	built   int64
	arrival time.Time
}

// arrives reports whether the room gets a file that it did not have like that.
func (st *staged) arrives(name string) bool { return st.theirs[name] || st.ours[name] }

// seemsOld reports whether a file that arrives would pass for one that the room's products were built from.
func (st *staged) seemsOld(name string) bool {
	return !st.Fresh && st.arrives(name) && st.Items[name].Mtime <= st.built
}

func (st *staged) copyFile(name string, p pair) (content.Copied, error) {
	c, err := content.Copy(p.from, p.base, p.to, p.base)
	if err == nil && st.seemsOld(name) {
		if err = p.to.SetMtime(p.base, st.arrival); err == nil {
			c.Made, err = p.to.Stat(p.base)
		}
	}
	return c, err
}

// flushRetimed flushes the copies that have a time of their own, which a repair after a power cut would not know for the project's.
func (st *staged) flushRetimed(staging string) error {
	var names []string
	for name, it := range st.Items {
		if it.Mode.IsRegular() && st.seemsOld(name) {
			names = append(names, staging+name[len(st.Name):])
		}
	}
	return st.State.Flush(names...)
}

// lendFile links to the project's file, unless the room's must have a time of its own. Nothing was built from a new bulk.
func (st *staged) lendFile(name string, p pair) error {
	it := st.Items[name]
	switch last, wasLent := st.lent.Items[name]; {
	case st.seemsOld(name) && !st.IsNew:
	case wasLent && !st.arrives(name) && last.Mtime > it.Mtime:
		return st.Lower.Link(name, p.to, p.base)
	case isOwn(it.Info) && p.from.Link(p.base, p.to, p.base) == nil:
		return nil
	}
	_, err := st.copyFile(name, p)
	return err
}

// copyAll makes the project's version, less what the room's changes replace, and its listing. It copies only what the room lacks.
func (st *staged) copyAll(ctx context.Context) error {
	replaced := maps.Clone(st.kept)
	maps.DeleteFunc(replaced, func(name string, _ bool) bool { return st.room.HasFolder(name) && st.Items[name].Mode.IsDir() })
	wanted, entries := &scan.Listing{Items: map[string]scan.Item{}}, map[string]store.Entry{}
	for name, it := range st.Items {
		if !relpath.Covered(replaced, name) {
			wanted.Items[name] = it
		}
		switch last := st.listed[name].Base; {
		case it.Mode.IsDir():
			entries[name] = store.Entry{Base: content.Digest{Kind: content.Folder}}
		case last.Kind.IsFile() && !st.theirs[name] && !st.lent.Has(name):
			entries[name] = store.Entry{Base: last, Host: content.Settled(it.Info), Ignored: true}
		case relpath.Covered(replaced, name):
			if base, info, err := content.Read(st.Host, name); err == nil {
				entries[name] = store.Entry{Base: base, Host: content.Settled(info), Ignored: true}
			}
		}
	}
	var mu sync.Mutex
	err := st.replicate(ctx, "copying "+st.Name, wanted, st.Name, st.State, deps.SwapTree, func(name string, p pair) error {
		mu.Lock()
		e, known := entries[name]
		mu.Unlock()
		if known && !st.arrives(name) && st.Tree.Link(name, p.to, p.base) == nil {
			e.Room = content.Settled(st.room.Items[name].Info)
		} else if c, err := st.copyFile(name, p); err == nil {
			e = store.Entry{Base: c.Digest, Host: content.Settled(c.Original), Room: content.Settled(c.Made), Ignored: true}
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
	return store.WriteGob(st.Workspace, deps.SwapListing, entries)
}

// addRoomsChanges repeats the kept changes in the next version's part of the tree.
func (st *staged) addRoomsChanges(lent bool) error {
	moved := func(name string) string { return deps.SwapTree + name[len(st.Name):] }
	names := maps.Clone(st.kept)
	for name := range st.kept {
		relpath.AddParents(names, name)
	}
	for _, name := range xmaps.SortedKeys(names) {
		var err error
		switch inProject := st.Items[name].Info != content.NoInfo; {
		case !hostpath.Within(name, st.Name) || name != st.Name && !st.room.HasFolder(relpath.Parent(name)):
		case st.room.HasFolder(name) && (st.kept[name] || inProject):
			err = st.State.Mkdir(moved(name), st.room.Items[name].Mode.Perm()|0o700)
			if lent && inProject {
				st.State.MarkMerged(moved(name))
			}
		case !st.kept[name]:
		case st.room.Has(name):
			err = st.Tree.Link(name, st.State, moved(name))
		case lent && inProject:
			err = st.State.MakeWhiteout(moved(name))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// swapBulk puts what has been staged in the place of a bulk.
func swapBulk(ctx context.Context, w *store.Workspace, s deps.Swap) error {
	if err := store.WriteGob(w, deps.ClearingFile, s); err != nil {
		return err
	}
	return deps.FinishSwap(ctx, w)
}
