package workspace

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/agent-room/room/internal/safefs"
)

// A step is one change on its way into the project.
type step struct {
	Change
	before safefs.Info // the project's file when it was checked; zero if there was none
	staged string      // the new content, beside where it will go
	entry  entry
}

// ApplyOptions change what Apply does.
type ApplyOptions struct {
	DryRun bool
	// KeepMine settles each conflict for the project. The room's version goes at its next start.
	KeepMine bool
}

// An ApplyReport says what Apply did, or in a dry run would do.
type ApplyReport struct {
	Applied   []Change
	Conflicts []Skip
	Saved     string // where the user's uncommitted versions of replaced files are, if there were any
}

// Apply makes the changes in the project, and they become the base. If any conflicts, it changes
// nothing. Every new file is written in full before the first is put in place, so a full disk changes
// nothing either.
func (w *Workspace) Apply(ctx context.Context, changes Changes, options ApplyOptions) (ApplyReport, error) {
	// Two rooms take turns. Not every filesystem can lock a folder, and each step checks again anyway.
	_ = w.host.Lock()
	report, toSettle := ApplyReport{Applied: changes.Files}, changes.agreed
	steps, conflicts, err := w.plan(ctx, report.Applied)
	for len(conflicts) > 0 { // without one change, another may no longer fit
		if report.Conflicts = append(report.Conflicts, conflicts...); !options.KeepMine {
			return ApplyReport{Conflicts: conflicts}, nil
		}
		report.Applied = slices.DeleteFunc(slices.Clone(report.Applied), func(c Change) bool {
			_, conflicting := slices.BinarySearchFunc(conflicts, c.Path, func(s Skip, path string) int { return strings.Compare(s.Path, path) })
			if conflicting {
				toSettle = append(toSettle, c)
			}
			return conflicting
		})
		steps, conflicts, err = w.plan(ctx, report.Applied)
	}
	if err != nil {
		return ApplyReport{}, w.retry("nothing was applied", err)
	}
	if options.DryRun || len(steps)+len(toSettle) == 0 {
		return report, nil
	}
	defer func() {
		for _, s := range steps {
			if s.staged != "" {
				_ = w.host.Remove(s.staged)
			}
		}
	}()
	if err = inParallel(ctx, steps, w.stage); err == nil {
		report.Saved, err = w.saveReplaced(steps)
	}
	if err = cmp.Or(err, w.settle(toSettle)); err != nil {
		return ApplyReport{}, w.retry("nothing was applied", err)
	}
	for i, s := range steps {
		if err := w.commit(s); err != nil {
			_ = w.save() // without it, the next apply finds the same
			return ApplyReport{}, w.retry(fmt.Sprintf("stopped after %d of %d files", i, len(steps)), err)
		}
	}
	return report, w.save()
}

func (w *Workspace) retry(outcome string, err error) error {
	first := ""
	switch {
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		first = "free some space, and "
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		first = "give yourself access, and "
	}
	return fmt.Errorf("%s: %w; %srun %s again", outcome, err, first, w.command("apply"))
}

// settle makes the room's version of some files the base, so that they are no longer its changes.
func (w *Workspace) settle(changes []Change) error {
	for _, c := range changes {
		now, _, err := read(w.tree, c.Path)
		if err != nil {
			return err
		}
		if delete(w.Files, c.Path); now.Kind.isFile() {
			w.Files[c.Path] = entry{Base: now, Forced: c.forced}
			if err := w.keepBase(w.tree, c.Path, now); err != nil {
				return err
			}
		}
	}
	return nil
}

// saveReplaced copies the files that the steps replace and git does not have. An agent's git clean or
// git checkout is a change like any other, and would otherwise take the user's only copy with it.
func (w *Workspace) saveReplaced(steps []*step) (dir string, err error) {
	for _, s := range steps {
		if s.Status == Added || w.Files[s.Path].InGit && w.Git.Tracked[s.Path] {
			continue
		}
		if dir == "" {
			dir = path.Join(replacedDir, time.Now().UTC().Format("20060102-150405.000"))
		}
		if err := w.state.MkdirAll(path.Dir(path.Join(dir, s.Path))); err != nil {
			return "", err
		}
		if _, _, err := duplicate(w.host, s.Path, w.state, path.Join(dir, s.Path)); err != nil {
			return "", err
		}
	}
	if dir == "" {
		return "", nil
	}
	const kept = 10
	earlier, err := os.ReadDir(path.Join(w.dir, replacedDir))
	for _, e := range earlier[:max(0, len(earlier)-kept)] {
		err = errors.Join(err, w.state.RemoveAll(path.Join(replacedDir, e.Name())))
	}
	return path.Join(w.dir, dir), err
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
	name := fmt.Sprintf("%s%.8x", stagingPrefix, sha256.Sum256([]byte(w.dir+"\x00"+s.Path)))
	parent, _ := w.nearestFolder(s.Path)
	s.staged, s.entry.Forced = path.Join(parent, name), s.forced
	for dir := s.staged; dir != "."; {
		dir = path.Dir(dir)
		_ = w.host.Remove(path.Join(dir, name))
	}
	s.entry.Base, err = src.create(w.host, s.staged, func(f *os.File) error {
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
		w.pruneFolders(path.Dir(s.Path))
		return nil
	}
	if err := w.host.MkdirAll(path.Dir(s.Path)); err != nil {
		return err
	}
	if err := w.host.Rename(s.staged, w.host, s.Path); err != nil {
		return err
	}
	s.staged, w.Files[s.Path] = "", s.entry
	for dir := path.Dir(s.Path); dir != "." && w.Files[dir].Base.Kind != folder; dir = path.Dir(dir) {
		w.Files[dir] = entry{Base: content{Kind: folder}}
	}
	return nil
}

// pruneFolders removes dir and its parents from the project while they are empty and the room has none.
func (w *Workspace) pruneFolders(dir string) {
	for ; dir != "."; dir = path.Dir(dir) {
		if info, _ := w.tree.Stat(dir); info.Mode.IsDir() || w.host.RemoveDir(dir) != nil {
			return
		}
		delete(w.Files, dir)
	}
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
