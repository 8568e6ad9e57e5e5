package workspace

import (
	"context"
	"errors"
	"maps"
	"path"
	"time"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/safefs"
)

// A bulk's next version is put together in swapDir, and then takes the place of the last one. From when
// its record is written, the next command finishes a swap that is cut short, so the room never has a part of each.
const (
	swapDir     = "swap"
	swapTree    = swapDir + "/tree"
	swapLower   = swapDir + "/lower"
	swapListing = swapDir + "/listing"
	swapOld     = swapDir + "/old"
	// The record has one name while the last version is being cleared away, and another after that.
	clearingFile = swapDir + "/clearing"
	placingFile  = swapDir + "/placing"
)

type swap struct {
	Bulk   string
	LentAt int64  // or 0 for a copy
	Aside  string // where in the state the room's last version goes, if it is kept
	Gone   bool   // there is no next version
}

// asideDir has the versions of bulks that have given way to the project's, in a folder for each start.
const (
	asideDir    = "aside"
	asideLayout = "2006-01-02T15.04.05.000Z"
	asideLife   = 14 * 24 * time.Hour
)

// finishSwap does the work of a swap that has begun. Each half of it can be repeated.
func (w *Workspace) finishSwap(ctx context.Context) error {
	var s swap
	if clearing, err := readGob(w, clearingFile, &s); err != nil {
		return err
	} else if clearing {
		if err := w.clearBulk(ctx, s); err != nil {
			return err
		}
		if err := w.state.Rename(clearingFile, w.state, placingFile); err != nil {
			return err
		}
	} else if placing, err := readGob(w, placingFile, &s); !placing {
		return err
	}
	if err := w.placeBulk(s); err != nil {
		return err
	}
	return w.state.RemoveAll(swapDir)
}

func (w *Workspace) clearBulk(ctx context.Context, s swap) error {
	if info, err := w.tree.Stat(s.Bulk); err == nil {
		place := swapOld
		if s.Aside != "" {
			place = s.Aside
			w.expireAside()
		}
		if info.Mode.IsDir() && info.Mode&0o700 != 0o700 {
			_ = w.tree.Chmod(s.Bulk, info.Mode|0o700) // or the rename says why not
		}
		if err := errors.Join(w.state.RemoveAll(place), w.state.MkdirAll(parent(place))); err != nil {
			return err
		}
		if err := w.tree.WhileWritable(parent(s.Bulk), func() error { return w.tree.Rename(s.Bulk, w.state, place) }); err != nil {
			return err
		}
	}
	if s.Aside != "" {
		if err := removeWhiteouts(ctx, w.state, s.Aside); err != nil {
			return err
		}
	}
	return errors.Join(w.removeLent(s.Bulk), w.removeListing(s.Bulk))
}

func (w *Workspace) expireAside() {
	entries, _ := w.state.Glance(asideDir) // there may be none
	for _, e := range entries {
		if made, err := time.Parse(asideLayout, e.Name); err == nil && time.Since(made) > asideLife {
			_ = w.state.RemoveAll(path.Join(asideDir, e.Name)) // or the next swap does
		}
	}
}

func (w *Workspace) placeBulk(s swap) error {
	place := func(staged string, into *safefs.Dir, name string) error {
		if _, err := w.state.Stat(staged); safefs.Absent(err) { // there is none, or it is in place
			return nil
		}
		return errors.Join(into.MkdirAll(parent(name)), w.state.Rename(staged, into, name))
	}
	err := errors.Join(
		w.tree.WhileWritable(parent(s.Bulk), func() error { return place(swapTree, w.tree, s.Bulk) }),
		place(swapLower, w.lower, s.Bulk),
		place(swapListing, w.state, listingFile(s.Bulk)),
	)
	for dir := parent(s.Bulk); s.LentAt != 0 && dir != "."; dir = parent(dir) {
		err = errors.Join(err, w.tree.SetOpaque(dir, false)) // the room may have made it anew
		w.tree.MarkMerged(dir)
	}
	if err != nil {
		return err
	}
	loanChanged := w.Lent[s.Bulk] != s.LentAt
	if w.Lent[s.Bulk] = s.LentAt; s.LentAt == 0 {
		delete(w.Lent, s.Bulk)
	}
	if !w.fresh { // a review may have brought the last version's listing into the manifest
		maps.DeleteFunc(w.Files, func(name string, _ entry) bool { return hostpath.Within(name, s.Bulk) })
	}
	if !s.Gone {
		w.Files[s.Bulk] = bulkEntry
	}
	if w.learned = true; loanChanged && !w.fresh {
		return w.write()
	}
	return nil
}

func removeWhiteouts(ctx context.Context, dir *safefs.Dir, top string) error {
	l, err := scanAll(ctx, dir, top)
	if err != nil {
		return err
	}
	for name, it := range l.items {
		if it.Whiteout() {
			_ = dir.Remove(name) // in a read-only folder it stays, as a device that cannot be opened
		}
	}
	return nil
}
