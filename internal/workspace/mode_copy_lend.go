package workspace

import (
	"context"
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/safefs"
)

// A smaller bulk is quickly copied, and spares the room an overlay.
const lendFiles, lendBytes = 1000, 32 << 20

func (s *copySync) worthLending(b bulk) bool {
	var bytes int64
	for _, it := range b.items {
		bytes += it.Size
	}
	large := len(b.items) >= lendFiles || bytes >= lendBytes
	return s.options.CanLend && large && s.canLayer()
}

// canLayer reports whether the state can be an upper layer, and take links to the project's files.
func (s *copySync) canLayer() bool {
	var project, state unix.Stat_t
	if unix.Stat(s.project.Root, &project) != nil || unix.Stat(s.dir, &state) != nil || project.Dev != state.Dev {
		return false
	}
	return s.state.SetOpaque(baseDir, true) == nil && s.state.SetOpaque(baseDir, false) == nil
}

// isOwn reports whether a file can be lent. An overlay cannot give the room one of another owner or group to write.
func isOwn(info safefs.Info) bool { return info.UID == ownUID && info.GID == ownGID }

var ownUID, ownGID = uint32(os.Geteuid()), uint32(os.Getegid())

// reviewLoans ends those that the room has removed, or all if there can be no overlay.
func (s *copySync) reviewLoans(ctx context.Context) error {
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
func (s *copySync) endLoan(ctx context.Context, name string) error {
	if _, lent := s.Lent[name]; !lent {
		return nil
	}
	_, errLent := s.lower.Stat(name)
	if _, errSeen := s.layers().Stat(name); errLent == nil && errSeen == nil {
		// The listing is the base from now on, and the stamps must come to cover every file.
		if err := errors.Join(s.listLent(ctx, name), s.state.RemoveAll(stampsFile(name))); err != nil {
			return err
		}
		if s.layers().ShowsLower(name) {
			if err := s.copyUp(ctx, name); err != nil {
				return err
			}
		}
	}
	if err := s.removeLent(name); err != nil {
		return err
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

func (s *copySync) copyUp(ctx context.Context, top string) error {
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

// unshare ends the loans that hold any of the paths, or lie below one.
func (s *copySync) unshare(ctx context.Context, paths []string) error {
	for _, bulk := range sortedKeys(s.Lent) {
		if slices.ContainsFunc(paths, func(name string) bool {
			if !hostpath.Overlap(bulk, name) {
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
