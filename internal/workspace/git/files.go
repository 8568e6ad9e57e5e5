package git

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/agent-room/room/internal/safefs"
)

// A Writer is a .git that is being written: a folder, or the edits for one.
type Writer interface {
	WriteFile(name string, data []byte) error
	Remove(name string) error
	SetMtime(name string, mtime time.Time) error
}

// ImportedCommit is the format of a commit's header for git fast-import. Its argument is a branch, which gets this one commit.
const ImportedCommit = "commit refs/heads/%s\ncommitter room <> 0 +0000\ndata 0\n"

// LockWith takes one of git's lock files, and in the same step gives it the content of file. It fails if the lock is held.
func LockWith(file, lock string) error {
	err := os.Link(file, lock)
	if err != nil && !errors.Is(err, fs.ErrExist) { // this filesystem has no links
		var f *os.File
		if f, err = os.OpenFile(lock, os.O_CREATE|os.O_EXCL, 0o666); err == nil {
			closeErr := f.Close() // the lock is ours either way, so it gets its content
			err = os.Rename(file, lock)
			if closeErr != nil {
				err = closeErr
			}
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("another git holds %s", lock)
	}
	return err
}

// MidOperation reports whether a .git is in a merge, a rebase or the like.
func MidOperation(git *safefs.Dir) bool {
	markers := []string{"MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "BISECT_LOG", "rebase-merge", "rebase-apply"}
	return slices.ContainsFunc(markers, func(name string) bool {
		_, err := git.Stat(name)
		return err == nil
	})
}

// CopyFiles copies the named files of gitDir, and passes over those that do not exist.
func CopyFiles(gitDir string, to Writer, names ...string) (err error) {
	for _, name := range names {
		err = errors.Join(err, CopyFile(filepath.Join(gitDir, name), to, name, func([]byte) {}))
	}
	return err
}

// CopyFile copies a file with its time, if it exists. The function edit may change the data in place.
func CopyFile(file string, to Writer, name string, edit func([]byte)) error {
	info, err := os.Stat(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	data, readErr := os.ReadFile(file)
	if err = cmp.Or(err, readErr); err != nil {
		return err
	}
	edit(data)
	// Git trusts an entry of the index only if the index is newer than the file.
	return errors.Join(to.WriteFile(name, data), to.SetMtime(name, info.ModTime()))
}
