package workspace

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"github.com/agent-room/room/internal/safefs"
)

// A writer has its turn at changing the project. All that it may leave half done is listed in a file
// first, so that the next command can clear it away.
type writer struct {
	*Workspace
	lock *os.File // on the project
	litter
	done map[string]bool // the paths of the steps that it has carried out
}

// takeTurn waits until no other room is changing the project.
func (w *Workspace) takeTurn() (*writer, error) {
	lock, err := w.host.Lock()
	return &writer{Workspace: w, lock: lock}, err
}

// end clears up, whether or not all went well.
func (w *writer) end(ctx context.Context) error {
	defer w.lock.Close()
	if err := w.clear(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	return w.state.Flush(".")
}

// busy gives the steps that change something in the project.
func busy[S interface{ Idle() bool }](steps []S) []S {
	return slices.DeleteFunc(slices.Clone(steps), S.Idle)
}

// stageAll writes every new file in full before the first is put in place, so that a full disk changes nothing.
func (w *writer) stageAll(ctx context.Context, steps []*step) error {
	var contents []content
	for _, s := range steps {
		if contents = append(contents, s.After); s.After.Kind != absent {
			dir, _ := w.nearestFolder(cmp.Or(s.vacated, s.Path)) // on the filesystem where it will stay
			s.staged = join(dir, fmt.Sprintf("%s%.8x", stagingPrefix, sha256.Sum256([]byte(w.dir+"\x00"+s.Path))))
			w.Staged = append(w.Staged, s.staged)
		}
	}
	if err := errors.Join(w.fetch(ctx, contents...), w.noteLitter()); err != nil {
		return err
	}
	if err := withProgress(ctx, w.Workspace, "writing", steps, w.stage); err != nil {
		return err
	}
	for _, s := range steps {
		if err := w.recheck(s); err != nil && s.vacated == "" { // which is still there
			return err
		}
	}
	return nil
}

func (w *writer) stage(s *step) error {
	if s.After.Kind == absent {
		return nil
	}
	src, err := w.openStored(s.After)
	if err != nil {
		return err
	}
	defer src.Close()
	exists := s.found != noInfo
	if s.NewPerm != 0 && s.After.Kind != link {
		src.Mode = s.NewPerm
	}
	_ = w.host.Remove(s.staged) // an earlier release may have left it
	got, err := src.create(w.host, s.staged, func(f *os.File) (err error) {
		if exists && s.found.Mode.IsRegular() {
			err = f.Chmod(keepPermissions(s.found.Mode, src.Mode, s.After.Kind))
		} else if s.change.Status == "" && s.NewPerm != 0 { // the user's own file comes back, whatever the umask
			err = f.Chmod(s.NewPerm)
		}
		return errors.Join(err, f.Sync())
	})
	if err == nil && got.Hash != s.After.Hash {
		return w.damaged(s.After.stored())
	}
	if exists && (int(s.found.UID) != os.Geteuid() || int(s.found.GID) != os.Getegid()) {
		_ = w.host.Chown(s.staged, s.found.UID, s.found.GID) // as far as this user may
	}
	return err
}

// keepPermissions gives the project's permissions, executable or not as the new kind is.
func keepPermissions(project, other fs.FileMode, k kind) fs.FileMode {
	switch {
	case kindOf(project) == k:
		return project
	case k == executable && project&0o666 == other&0o666:
		return other | 0o100
	case k == executable:
		return project | 0o100 | project&0o044>>2
	}
	return project &^ 0o111
}

// recheck makes sure that the project's file is still what the plan found.
func (w *Workspace) recheck(s *step) error {
	now, err := w.host.Stat(s.Path)
	switch {
	case err != nil && !safefs.Absent(err):
		return err
	case now == s.found || s.Before.Kind == absent && now.Mode.IsDir():
		return nil
	}
	// Stat also differs after an earlier step has replaced another hard link to the file.
	if same, _, _ := holds(w.host, s.Path, s.Before, noInfo); same && now.Inode == s.found.Inode && now.Mode == s.found.Mode {
		return nil
	}
	return fmt.Errorf("%s changed in the project just now", s.Path)
}

// carryOutAll puts staged steps in place. After a deletion it removes the folders that are left empty, where unwanted says so.
func (w *writer) carryOutAll(steps []*step, unwanted func(dir string) bool) error {
	if err := w.flushForUndo(effectsOf(steps)); err != nil {
		return err
	}
	folders := map[string]bool{".": true}
	for _, s := range steps {
		addParents(folders, s.Path)
	}
	// The project's disk must have the new names before the manifest says that it has.
	return errors.Join(w.carryOutEach(steps, unwanted), w.host.Flush(sortedKeys(folders)...))
}

func (w *writer) carryOutEach(steps []*step, unwanted func(dir string) bool) error {
	cleared := map[string]bool{"": true}
	for i, s := range steps {
		if !cleared[s.vacated] {
			cleared[s.vacated] = true
			_ = removeEmpty(w.host, s.vacated) // if it is a folder, and the deletions have left it
		}
		if err := w.carryOut(s); err != nil {
			return fmt.Errorf("stopped after %d of %d files: %w", i, len(steps), err)
		}
		mark(&w.done, s.Path)
		for dir := parent(s.Path); s.After.Kind == absent && dir != "." && unwanted(dir) && w.host.RemoveDir(dir) == nil; {
			dir = parent(dir)
		}
	}
	return nil
}

func (w *Workspace) carryOut(s *step) error {
	if err := w.recheck(s); err != nil {
		return err
	}
	if s.After.Kind == absent {
		return w.host.Remove(s.Path)
	}
	if now, _ := w.host.Stat(s.Path); now.Mode.IsDir() {
		if err := removeEmpty(w.host, s.Path); err != nil {
			return err
		}
	}
	if err := w.host.MkdirAll(parent(s.Path)); err != nil {
		return err
	}
	return w.host.Rename(s.staged, w.host, s.Path)
}

// retry adds the way on to the failure of a command that can be repeated.
func (w *Workspace) retry(command string, err error) error {
	first := ""
	switch {
	case err == nil || errors.As(err, new(Finding)):
		return err
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		first = "free some space, and "
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		first = "give yourself access, and "
	}
	return fmt.Errorf("%w; %srun %s again", err, first, w.command(command))
}
