package workspace

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"

	"github.com/agent-room/room/internal/safefs"
)

// A step is one change on its way into the project.
type step struct {
	Change
	before safefs.Info // the project's file when it was checked; zero if there was none
	staged string      // the new content, beside where it will go
	entry  entry
}

// Conflicts lists the changes that cannot be applied without losing something of the user's.
func (w *Workspace) Conflicts(ctx context.Context, changes []Change) []Skip {
	_, conflicts := w.plan(ctx, changes)
	return conflicts
}

// Apply makes the changes in the project, and they become the base. If any conflicts, it changes
// nothing and returns the conflicts. Every new file is written in full before the first is put in
// place, so a full disk changes nothing either.
func (w *Workspace) Apply(ctx context.Context, changes []Change) ([]Skip, error) {
	// Two rooms take turns. Not every filesystem can lock a folder, and each step checks again anyway.
	_ = w.host.Lock()
	steps, conflicts := w.plan(ctx, changes)
	if len(conflicts) > 0 || len(steps) == 0 {
		return conflicts, nil
	}
	defer func() {
		for _, s := range steps {
			if s.staged != "" {
				_ = w.host.Remove(s.staged)
			}
		}
	}()
	if err := inParallel(ctx, steps, w.stage); err != nil {
		return nil, fmt.Errorf("nothing was applied: %w", err)
	}
	for i, s := range steps {
		if err := w.commit(s); err != nil {
			_ = w.save() // without it, the next sync finds the same
			return nil, fmt.Errorf("stopped after %d of %d files: %w; run room apply again for the rest", i, len(steps), err)
		}
	}
	return nil, w.save()
}

// plan checks each change against the project. Deletions come first, to make way.
func (w *Workspace) plan(ctx context.Context, changes []Change) ([]*step, []Skip) {
	deleted := map[string]bool{}
	var deletions, writes []*step
	for _, c := range changes {
		if c.Status == Deleted {
			deleted[c.Path], deletions = true, append(deletions, &step{Change: c})
		} else {
			writes = append(writes, &step{Change: c})
		}
	}
	steps, conflicts := slices.Concat(deletions, writes), []Skip{}
	for _, s := range steps {
		if reason := w.obstacle(ctx, s, deleted); reason != "" {
			conflicts = append(conflicts, Skip{s.Path, reason})
		}
	}
	sortSkips(conflicts)
	return steps, conflicts
}

// obstacle says why a step cannot be taken, or gives "".
func (w *Workspace) obstacle(ctx context.Context, s *step, deleted map[string]bool) string {
	parent, blocker := w.nearestFolder(s.Path)
	if blocker != "" && !deleted[blocker] {
		return blocker + " is a link or file in the project, and a folder in the room"
	}
	if err := w.host.Writable(parent); err != nil {
		return "its folder cannot be written: " + skipFor("", err).Reason
	}
	var base content
	if s.Status != Added {
		base = w.Files[s.Path].Base
	}
	// By content, not by stat: this is the check that the user's edits depend on.
	same, info, err := holds(w.host, s.Path, base, safefs.Info{})
	switch {
	case err != nil:
		return skipFor("", err).Reason
	case same:
		s.before = info
		return ""
	case s.Status == Added && info.Mode.IsDir():
		if w.emptiedBy(ctx, s.Path, deleted) {
			return ""
		}
		return "the project has a folder there, with other files in it"
	case s.Status == Added:
		return "the project has another file of that name"
	case info == safefs.Info{}:
		return "it was deleted in the project"
	}
	return "it was changed in the project too"
}

// nearestFolder finds the deepest real folder of the project above name, and what stands in place of the next one, if anything.
func (w *Workspace) nearestFolder(name string) (dir, blocker string) {
	for dir = path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if info, err := w.host.Stat(dir); err == nil && info.Mode.IsDir() {
			break
		} else if err == nil {
			blocker = dir
		}
	}
	return dir, blocker
}

func (w *Workspace) emptiedBy(ctx context.Context, dir string, deleted map[string]bool) bool {
	l, err := scanAll(ctx, w.host, dir)
	if err != nil || len(l.unread) > 0 {
		return false
	}
	for name, it := range l.items {
		if !it.Mode.IsDir() && !deleted[name] {
			return false
		}
	}
	return true
}

// stage writes a step's new content into the project under a temporary name, on the filesystem where it will stay.
func (w *Workspace) stage(s *step) error {
	if s.Status == Deleted {
		return nil
	}
	src, err := openChange(w.tree, s.Path)
	if err != nil {
		return err
	}
	defer src.Close()
	s.entry.Room = settled(src.Info)
	src.Mode = src.Mode&^0o022 | 0o600

	// The name is the same each time, so a second attempt clears what a killed one left.
	parent, _ := w.nearestFolder(s.Path)
	s.staged = path.Join(parent, fmt.Sprintf("%s%.8x", stagingPrefix, sha256.Sum256([]byte(w.dir+"\x00"+s.Path))))
	_ = w.host.Remove(s.staged)
	s.entry.Base, err = src.create(w.host, s.staged, func(f file) error {
		if s.before != (safefs.Info{}) && s.before.Mode.IsRegular() {
			if err := f.Chmod(keepPermissions(s.before.Mode, src.Mode)); err != nil {
				return err
			}
		}
		return f.Sync()
	})
	if err != nil {
		return err
	}
	if s.before != (safefs.Info{}) && (int(s.before.UID) != os.Geteuid() || int(s.before.GID) != os.Getegid()) {
		_ = w.host.Chown(s.staged, s.before.UID, s.before.GID) // as far as this user may
	}
	return w.keepBase(w.host, s.staged, s.entry.Base)
}

// keepPermissions gives the project's permissions with the room's choice of executable or not.
func keepPermissions(project, room fs.FileMode) fs.FileMode {
	switch {
	case kindOf(project) == kindOf(room):
		return project
	case kindOf(room) == executable:
		return project | 0o100 | project&0o044>>2
	}
	return project &^ 0o111
}

func (w *Workspace) commit(s *step) error {
	now, err := w.host.Stat(s.Path)
	switch {
	case err != nil && !safefs.Absent(err):
		return err
	case s.Status == Added && now.Mode.IsDir():
		if err := removeEmpty(w.host, s.Path); err != nil {
			return err
		}
	case now != s.before && !w.onlyRelinked(s, now):
		return fmt.Errorf("%s changed in the project just now", s.Path)
	}
	if s.Status == Deleted {
		if err := w.host.Remove(s.Path); err != nil {
			return err
		}
		delete(w.Files, s.Path)
		for dir := path.Dir(s.Path); dir != "."; dir = path.Dir(dir) {
			if info, _ := w.tree.Stat(dir); info.Mode.IsDir() || w.host.RemoveDir(dir) != nil {
				break
			}
			delete(w.Files, dir)
		}
		return nil
	}
	if err := w.host.MkdirAll(path.Dir(s.Path)); err != nil {
		return err
	}
	if err := w.host.Rename(s.staged, w.host, s.Path); err != nil {
		return err
	}
	s.staged, w.Files[s.Path] = "", s.entry
	return nil
}

// onlyRelinked reports whether a file still equals its base although stat differs, as after an earlier
// step replaced another hard link to it.
func (w *Workspace) onlyRelinked(s *step, now safefs.Info) bool {
	if s.Status == Added || now.Inode != s.before.Inode || now.Mode != s.before.Mode {
		return false
	}
	same, _, _ := holds(w.host, s.Path, w.Files[s.Path].Base, safefs.Info{})
	return same
}

// removeEmpty removes a folder that holds nothing but folders.
func removeEmpty(root *safefs.Dir, name string) error {
	dir, err := root.Sub(name)
	if err != nil {
		return err
	}
	defer dir.Close()
	children, err := dir.Names()
	if err != nil {
		return err
	}
	for _, child := range children {
		if err := removeEmpty(dir, child); err != nil {
			return err
		}
	}
	return root.RemoveDir(name)
}
