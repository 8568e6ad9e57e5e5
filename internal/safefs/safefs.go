// Package safefs reads and writes below a folder without ever following a symbolic link.
//
// It is how the host touches anything that a room can write. os.Root is not enough: it follows links
// that stay inside the root, so "docs -> .git/hooks" would carry a write into the hooks.
package safefs

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// A Dir is an open folder. Its methods take clean paths relative to it.
type Dir struct {
	fd       int
	path     string      // for errors
	noClones atomic.Bool // its filesystem has no reflinks
}

// Open opens a folder whose own path is trusted.
func Open(path string) (*Dir, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return &Dir{fd: fd, path: path}, nil
}

// Close releases the folder.
func (d *Dir) Close() { unix.Close(d.fd) }

// Lock waits until no other process has the folder locked. The lock lasts until the file is closed,
// here and in each child that was given it.
func (d *Dir) Lock() (*os.File, error) {
	fd, err := d.open(".", unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, d.wrap("open", ".", err)
	}
	_ = unix.Flock(fd, unix.LOCK_EX) // not every filesystem can
	return os.NewFile(uintptr(fd), d.path), nil
}

// Absent reports whether err means that nothing is at a path, a link or file in place of a parent included.
func Absent(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

func (d *Dir) wrap(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: path.Join(d.path, name), Err: err}
}

// at calls f with the folder that holds name, and name's last component.
func (d *Dir) at(op, name string, f func(dir int, base string) error) error {
	parent, base := path.Split(name)
	if base == "" || base == ".." {
		return d.wrap(op, name, unix.EINVAL)
	}
	if parent == "" {
		return d.wrap(op, name, f(d.fd, base))
	}
	fd, err := d.open(parent, toPassThrough, 0)
	if err != nil {
		return d.wrap(op, name, err)
	}
	defer unix.Close(fd)
	return d.wrap(op, name, f(fd, base))
}

// Sub opens a folder below d.
func (d *Dir) Sub(name string) (*Dir, error) {
	fd, err := d.open(name, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, d.wrap("open", name, err)
	}
	return &Dir{fd: fd, path: d.path + "/" + name}, nil
}

// Info is what stat says of a file. While it stays equal, the file has not changed.
type Info struct {
	Mode         fs.FileMode // the permissions, and ModeDir, ModeSymlink or ModeIrregular
	Size         int64
	Mtime, Ctime int64 // nanoseconds
	Inode        uint64
	UID, GID     uint32
}

func infoOf(st *unix.Stat_t) Info {
	mode := fs.FileMode(st.Mode) & fs.ModePerm
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFREG:
	case unix.S_IFDIR:
		mode |= fs.ModeDir
	case unix.S_IFLNK:
		mode |= fs.ModeSymlink
	case unix.S_IFCHR:
		if mode |= fs.ModeIrregular; st.Rdev == 0 {
			mode |= whiteoutMode
		}
	default:
		mode |= fs.ModeIrregular
	}
	return Info{Mode: mode, Size: st.Size, Mtime: st.Mtim.Nano(), Ctime: st.Ctim.Nano(), Inode: st.Ino, UID: st.Uid, GID: st.Gid}
}

// Stat describes name itself, even if it is a link.
func (d *Dir) Stat(name string) (Info, error) {
	var st unix.Stat_t
	if err := d.at("stat", name, func(dir int, base string) error {
		return unix.Fstatat(dir, base, &st, unix.AT_SYMLINK_NOFOLLOW)
	}); err != nil {
		return Info{}, err
	}
	return infoOf(&st), nil
}

// StatAt is Stat for a path that is trusted, below a folder's descriptor.
func StatAt(dir int, name string) (Info, error) {
	e := describe(dir, name)
	return e.Info, e.Err
}

// Writable says why files cannot be added to or removed from the folder name.
func (d *Dir) Writable(name string) error {
	return d.at("write to", name, func(dir int, base string) error { return unix.Faccessat(dir, base, unix.W_OK|unix.X_OK, 0) })
}

// ErrNotRegular is the error for reading a folder, FIFO, socket or device.
var ErrNotRegular = errors.New("not a regular file")

// OpenFile opens a regular file for reading. It does not block on a FIFO.
func (d *Dir) OpenFile(name string) (*os.File, Info, error) {
	fd, err := d.open(name, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, Info{}, d.wrap("open", name, err)
	}
	var st unix.Stat_t
	if err = unix.Fstat(fd, &st); err == nil && st.Mode&unix.S_IFMT != unix.S_IFREG {
		err = ErrNotRegular
	}
	if err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_SETFL, 0) // or os.NewFile tries to poll it
	}
	if err != nil {
		unix.Close(fd)
		return nil, Info{}, d.wrap("open", name, err)
	}
	return os.NewFile(uintptr(fd), d.path+"/"+name), infoOf(&st), nil
}

// ReadFile reads a regular file of at most limit bytes.
func (d *Dir) ReadFile(name string, limit int64) ([]byte, error) {
	f, info, err := d.OpenFile(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if info.Size > limit {
		return nil, d.wrap("read", name, fmt.Errorf("larger than %d bytes", limit))
	}
	data := make([]byte, info.Size)
	_, err = io.ReadFull(f, data)
	return data, d.wrap("read", name, err)
}

// Readlink gives a link's target.
func (d *Dir) Readlink(name string) (target string, err error) {
	err = d.at("readlink", name, func(dir int, base string) error {
		buffer := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(dir, base, buffer)
		target = string(buffer[:max(n, 0)])
		return err
	})
	return target, err
}

// Create makes a new file. It fails if anything is at name.
func (d *Dir) Create(name string, perm fs.FileMode) (*os.File, error) {
	fd, err := d.open(name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, perm)
	if err != nil {
		return nil, d.wrap("create", name, err)
	}
	return os.NewFile(uintptr(fd), d.path+"/"+name), nil
}

// WriteFile replaces name in one step, making its parents if need be.
func (d *Dir) WriteFile(name string, data []byte) error {
	if err := d.MkdirAll(path.Dir(name)); err != nil {
		return err
	}
	temporary := path.Join(path.Dir(name), unfinished+rand.Text())
	f, err := d.Create(temporary, 0o644)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if closeErr := f.Close(); err == nil {
		err = closeErr
	}
	if err == nil {
		err = d.Rename(temporary, d, name)
	}
	if err != nil {
		_ = d.Remove(temporary)
	}
	return err
}

// Symlink makes a link at name.
func (d *Dir) Symlink(target, name string) error {
	return d.at("symlink", name, func(dir int, base string) error { return unix.Symlinkat(target, dir, base) })
}

// SetMtime sets the time of name itself.
func (d *Dir) SetMtime(name string, mtime time.Time) error {
	return d.at("set the time of", name, func(dir int, base string) error {
		times := []unix.Timespec{{Nsec: keepTime}, unix.NsecToTimespec(mtime.UnixNano())}
		return unix.UtimesNanoAt(dir, base, times, unix.AT_SYMLINK_NOFOLLOW)
	})
}

// Chown sets the owner of name itself.
func (d *Dir) Chown(name string, uid, gid uint32) error {
	return d.at("chown", name, func(dir int, base string) error {
		return unix.Fchownat(dir, base, int(uid), int(gid), unix.AT_SYMLINK_NOFOLLOW)
	})
}

// Mkdir makes one folder, unless there is one.
func (d *Dir) Mkdir(name string, perm fs.FileMode) error {
	err := d.at("mkdir", name, func(dir int, base string) error { return unix.Mkdirat(dir, base, uint32(perm)) })
	if errors.Is(err, fs.ErrExist) {
		if info, statErr := d.Stat(name); statErr == nil && info.Mode.IsDir() {
			return nil
		}
		return d.wrap("mkdir", name, unix.ENOTDIR)
	}
	return err
}

// MkdirAll makes a folder and its parents.
func (d *Dir) MkdirAll(name string) error {
	if name == "." {
		return nil
	}
	err := d.Mkdir(name, 0o777)
	if errors.Is(err, fs.ErrNotExist) && strings.Contains(name, "/") {
		if err = d.MkdirAll(path.Dir(name)); err == nil {
			err = d.Mkdir(name, 0o777)
		}
	}
	return err
}

// Rename moves from to name in the folder to, replacing a file there.
func (d *Dir) Rename(from string, to *Dir, name string) error {
	return to.at("replace", name, func(toDir int, toBase string) error {
		return errors.Unwrap(d.at("", from, func(dir int, base string) error { return unix.Renameat(dir, base, toDir, toBase) }))
	})
}

// Link gives the file from a second name in the folder to.
func (d *Dir) Link(from string, to *Dir, name string) error {
	return to.at("link", name, func(toDir int, toBase string) error {
		return errors.Unwrap(d.at("", from, func(dir int, base string) error { return unix.Linkat(dir, base, toDir, toBase, 0) }))
	})
}

// Remove removes a file or link.
func (d *Dir) Remove(name string) error {
	return d.at("remove", name, func(dir int, base string) error { return unix.Unlinkat(dir, base, 0) })
}

// RemoveDir removes an empty folder.
func (d *Dir) RemoveDir(name string) error {
	return d.at("remove", name, func(dir int, base string) error { return unix.Unlinkat(dir, base, unix.AT_REMOVEDIR) })
}

// unfinished begins the name of a file that WriteFile is writing.
const unfinished = ".new-"

// RemoveUnfinished removes from this folder what killed calls of WriteFile have left. None may be under way.
func (d *Dir) RemoveUnfinished() {
	entries, _ := d.Glance(".") // then they stay, and do no harm
	for _, e := range entries {
		if strings.HasPrefix(e.Name, unfinished) {
			_ = d.Remove(e.Name)
		}
	}
}
