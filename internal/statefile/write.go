package statefile

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// DraftPrefix begins the name of a Draft's file. A process that is killed can leave such a file behind.
const DraftPrefix = ".new-"

// WriteFile replaces the file at path in one step, and waits until the disk has it. After a crash or a power cut the
// file has its old content or the new. A file that has the content already is not written again.
func WriteFile(path string, data []byte, perm fs.FileMode) error {
	if !hasContent(path, data) {
		if err := write(path, data, perm, flushAndClose); err != nil {
			return err
		}
	}
	return FlushDir(filepath.Dir(path))
}

// WriteCache replaces the file at path in one step, and does not wait for the disk. It is for a file that can be made
// again, because after a power cut it may lack part of its content.
func WriteCache(path string, data []byte, perm fs.FileMode) error {
	return write(path, data, perm, (*os.File).Close)
}

func hasContent(path string, data []byte) bool {
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() != int64(len(data)) {
		return false
	}
	old, err := os.ReadFile(path)
	return err == nil && bytes.Equal(old, data)
}

func write(path string, data []byte, perm fs.FileMode, closeFile func(*os.File) error) error {
	draft, err := NewDraft(path, perm)
	if err != nil {
		return err
	}
	defer draft.Discard()
	if _, err := draft.Write(data); err != nil {
		return err
	}
	return draft.CommitWith(closeFile)
}

// A Dir is a folder in which a Draft can be made. Package safefs has one that follows no links.
type Dir interface {
	// Create makes a new file, and fails if anything is at name.
	Create(name string, perm fs.FileMode) (*os.File, error)
	// Replace renames the file from to name, in place of any file there.
	Replace(from, name string) error
	// Remove deletes a file.
	Remove(name string) error
}

// A Draft is the next content of a file. It has a temporary name in the same folder until it is committed.
type Draft struct {
	*os.File
	dir             Dir
	name, temporary string
	handedOver      bool // CommitWith has passed the file on to be closed
	committed       bool
}

// NewDraft begins to replace the file at path. The caller defers Discard, writes the content, and calls Commit.
func NewDraft(path string, perm fs.FileMode) (*Draft, error) {
	return NewDraftIn(anywhere{}, path, perm)
}

// NewDraftIn is NewDraft for a name in dir.
func NewDraftIn(dir Dir, name string, perm fs.FileMode) (*Draft, error) {
	temporary := filepath.Join(filepath.Dir(name), DraftPrefix+rand.Text())
	file, err := dir.Create(temporary, perm)
	if err != nil {
		return nil, err
	}
	return &Draft{File: file, dir: dir, name: name, temporary: temporary}, nil
}

// Commit waits until the disk has the draft's content, and then gives it the file's name. The name itself outlasts a
// power cut only after FlushDir.
func (d *Draft) Commit() error { return d.CommitWith(syncAndClose) }

func syncAndClose(file *os.File) error {
	syncErr := file.Sync()
	closeErr := file.Close()
	return cmp.Or(syncErr, closeErr)
}

// CommitWith is Commit for a caller that decides how the content is flushed. closeFile must see that the file is closed.
func (d *Draft) CommitWith(closeFile func(*os.File) error) error {
	d.handedOver = true
	if err := closeFile(d.File); err != nil {
		return err
	}
	err := d.dir.Replace(d.temporary, d.name)
	d.committed = err == nil
	return err
}

// Discard removes the draft, unless it has been committed.
func (d *Draft) Discard() {
	if !d.handedOver {
		d.Close()
	}
	if !d.committed {
		_ = d.dir.Remove(d.temporary) // the caller has an error of more use
	}
}

// anywhere is the Dir whose names are ordinary paths.
type anywhere struct{}

func (anywhere) Create(path string, perm fs.FileMode) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return nil, &fs.PathError{Op: "create", Path: path, Err: errors.Unwrap(err)}
	}
	return file, nil
}

func (anywhere) Replace(from, path string) error {
	if err := os.Rename(from, path); err != nil {
		return &fs.PathError{Op: "replace", Path: path, Err: errors.Unwrap(err)}
	}
	return nil
}

func (anywhere) Remove(path string) error { return os.Remove(path) }

// Flush waits until the disk has an open file's content. It succeeds on a filesystem that cannot flush.
func Flush(file *os.File) error {
	for {
		switch err := unix.Fsync(int(file.Fd())); {
		case errors.Is(err, unix.EINVAL), errors.Is(err, unix.ENOTSUP), errors.Is(err, unix.ENOSYS), errors.Is(err, unix.EROFS):
			return nil
		case !errors.Is(err, unix.EINTR):
			return err
		}
	}
}

// flushAndClose flushes a file as Flush does, and closes it even if that fails.
func flushAndClose(file *os.File) error {
	flushErr := Flush(file)
	closeErr := errors.Unwrap(file.Close())
	if err := cmp.Or(flushErr, closeErr); err != nil {
		return &fs.PathError{Op: "write", Path: file.Name(), Err: err}
	}
	return nil
}

// FlushDir waits until the disk has a folder's list of names.
func FlushDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := FlushOpenDir(dir); err != nil {
		return &fs.PathError{Op: "flush", Path: path, Err: err}
	}
	return nil
}

// FlushOpenDir is FlushDir for an open folder. On macOS it also empties the drive's cache, which Flush does not.
func FlushOpenDir(dir *os.File) error {
	if dir.Sync() == nil {
		return nil
	}
	return Flush(dir)
}
