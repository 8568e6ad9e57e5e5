package workspace

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A large bulk is lent, not copied: the lower layer gets hard links to its files, and the room's tree is
// mounted over that. The project itself cannot be the lower layer, because whatever the user then
// created beside the bulk would show in the room, and a mount for each bulk could not be removed.
//
// Only the view knows of this. Before a sync changes anything inside a lent bulk, it makes it an ordinary one.

// An overlay cannot rename a folder that its lower layer has too. A smaller bulk is quickly copied, and
// spared that. One that is below some of the project's own files has to be much larger, since it
// takes their folders with it.
const (
	lendFiles, lendBytes             = 1000, 32 << 20
	nestedLendFiles, nestedLendBytes = 20_000, 256 << 20
)

// layered reports whether the tree is the upper layer of an overlay.
func (w *Workspace) layered() bool { return w.config.Mode == Overlay || len(w.Lent) > 0 }

func (s *syncer) worthLending(b bulk) bool {
	var bytes int64
	for _, it := range b.items {
		bytes += it.Size
	}
	large := len(b.items) >= lendFiles || bytes >= lendBytes
	if large && s.amongFiles(b.name) {
		large = len(b.items) >= nestedLendFiles || bytes >= nestedLendBytes
	}
	return s.options.CanLend && large && s.canLayer()
}

// amongFiles reports whether a folder above a bulk holds files that are not ignored.
func (s *syncer) amongFiles(bulk string) bool {
	top, _, nested := strings.Cut(bulk, "/")
	for name, e := range s.Files {
		if !nested || e.watched() && Within(name, top) {
			return nested
		}
	}
	return false
}

// canLayer reports whether the state can be an upper layer, and take links to the project's files.
func (s *syncer) canLayer() bool {
	var project, state unix.Stat_t
	if unix.Stat(s.project.Root, &project) != nil || unix.Stat(s.dir, &state) != nil || project.Dev != state.Dev {
		return false
	}
	return s.state.SetOpaque(baseDir, true) == nil && s.state.SetOpaque(baseDir, false) == nil
}

func (s *syncer) lend(ctx context.Context, b bulk) error {
	staging, err := s.staging()
	if err != nil {
		return err
	}
	temporary := rand.Text()
	uid, gid := uint32(os.Geteuid()), uint32(os.Getegid())
	if err := s.replicate(ctx, "linking "+b.name, b.listing, b.name, staging, temporary, func(name string, p pair) error {
		// An overlay cannot give the room a file of another owner or group to write.
		if it := b.items[name]; it.UID == uid && it.GID == gid && p.from.Link(p.base, p.to, p.base) == nil {
			return nil
		}
		_, err := duplicate(p.from, p.base, p.to, p.base)
		return err
	}); err != nil {
		return err
	}
	for dir := parent(b.name); dir != "."; dir = parent(dir) {
		if err := s.tree.SetOpaque(dir, false); err != nil { // the room has made it anew
			return err
		}
		s.tree.MarkMerged(dir)
	}
	if s.amongFiles(b.name) {
		s.report.Remarks = append(s.report.Remarks, b.name+" is lent to the room and not copied, so the folders above it move with mv and not with git mv; --copy-ignored lifts that")
	}
	s.Lent[b.name], s.dirty = time.Now().UnixNano(), true
	if !s.fresh { // so that the lower layer never has what the manifest does not know
		err = s.write()
	}
	if err := errors.Join(err, s.removeListing(b.name), s.lower.RemoveAll(b.name), s.lower.MkdirAll(parent(b.name))); err != nil {
		return err
	}
	return staging.Rename(temporary, s.lower, b.name)
}

// reviewLoans ends those that the room has removed, or all if there can be no overlay.
func (s *syncer) reviewLoans(ctx context.Context) error {
	for _, name := range sortedKeys(s.Lent) {
		if _, err := s.lower.Stat(name); err != nil || !s.options.CanLend || !s.layers().ShowsLower(name) {
			if err := s.endLoan(ctx, name); err != nil {
				return err
			}
		}
	}
	return nil
}

// endLoan copies into the tree what the room still sees of a lent bulk. If it is cut short, it can be repeated.
func (s *syncer) endLoan(ctx context.Context, name string) error {
	if _, lent := s.Lent[name]; !lent {
		return nil
	}
	if _, err := s.lower.Stat(name); err == nil && s.layers().ShowsLower(name) {
		if err := errors.Join(s.listLent(ctx, name), s.copyUp(ctx, name)); err != nil {
			return err
		}
	}
	if err := s.lower.RemoveAll(name); err != nil {
		return err
	}
	for dir := parent(name); dir != "." && s.lower.RemoveDir(dir) == nil; {
		dir = parent(dir)
	}
	l, err := scanAll(ctx, s.tree, name)
	if err != nil {
		return err
	}
	marks := sortedKeys(l.items)
	for dir := name; dir != "."; dir = parent(dir) {
		if _, err := s.lower.Stat(dir); err != nil { // or another loan is still under it
			info, _ := s.tree.Stat(dir)
			marks, l.items[dir] = append(marks, dir), item{Info: info}
		}
	}
	for _, mark := range marks {
		if l.items[mark].Whiteout() {
			_ = s.tree.Remove(mark) // in a read-only folder it stays, as a device that cannot be opened
		}
	}
	delete(s.Lent, name)
	s.dirty = true
	return nil
}

func (s *syncer) copyUp(ctx context.Context, top string) error {
	staging, err := s.staging()
	if err != nil {
		return err
	}
	l, err := scanAll(ctx, s.layers(), top)
	if err != nil {
		return err
	}
	names := sortedKeys(l.items)
	err = s.tree.MkdirAll(top)
	for _, name := range names {
		if mode := l.items[name].Mode; mode.IsDir() && err == nil {
			err = errors.Join(s.tree.Mkdir(name, 0o700), s.tree.Chmod(name, mode|0o700))
		}
	}
	return errors.Join(err, withProgress(ctx, s.Workspace, "copying "+top, names, func(name string) error {
		if s.inTree(name) {
			return nil
		}
		_, err := replace(staging, s.lower, name, s.tree)
		return s.tolerate(name, err)
	}))
}

// listLent writes the listing of a lent bulk, unless it has one. Until now nothing has had to read its files.
func (w *Workspace) listLent(ctx context.Context, top string) error {
	since, lent := w.Lent[top]
	if _, err := w.state.Stat(listingFile(top) + ".lent"); !lent || err == nil {
		return nil
	}
	l, err := scanAll(ctx, w.lower, top)
	if err != nil {
		return err
	}
	var mu sync.Mutex
	entries := map[string]entry{}
	if err := withProgress(ctx, w, "reading "+top, sortedKeys(l.items), func(name string) error {
		base, info, err := read(w.lower, name)
		// The user may have written to the file since the room changed its own, which then has no known base.
		if _, touched := w.tree.Stat(name); err == nil && (touched != nil || info.Mtime < since || base.Kind == folder) {
			mu.Lock()
			defer mu.Unlock()
			entries[name] = entry{Base: base}
		}
		return nil
	}); err != nil {
		return err
	}
	return errors.Join(w.addToListing(top, entries), w.state.WriteFile(listingFile(top)+".lent", nil))
}

// endLoansAt ends the loans that hold any of the paths, or lie below one.
func (s *syncer) endLoansAt(ctx context.Context, paths []string) error {
	for _, bulk := range sortedKeys(s.Lent) {
		if slices.ContainsFunc(paths, func(name string) bool {
			if !Within(bulk, name) && !strings.HasPrefix(name, bulk+"/") {
				return false
			}
			_, err := s.lower.Stat(name)
			return err == nil
		}) {
			if err := s.endLoan(ctx, bulk); err != nil {
				return err
			}
		}
	}
	return nil
}
