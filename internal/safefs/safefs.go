// Package safefs reads and writes below a folder without ever following a symbolic link.
//
// It is how the host touches anything that a room can write. os.Root is not enough: it follows links
// that stay inside the root, so "docs -> .git/hooks" would carry a write into the hooks.
package safefs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/statefile"
)

// A Dir is an open folder. Its methods take clean paths relative to it.
type Dir struct {
	fd         int
	path       string      // for errors
	noClones   atomic.Bool // its filesystem has no reflinks
	background *background // if WriteFile need not wait for the disk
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
	file := os.NewFile(uintptr(fd), d.path)
	_ = statefile.Lock(file) // not every filesystem can
	return file, nil
}

// KernelFolds reports whether the folder is on a filesystem where, if names ignore case, the kernel itself knows which are the same.
func (d *Dir) KernelFolds() bool {
	const ext4, f2fs, tmpfs, fat, exfat = 0xef53, 0xf2f52010, 0x01021994, 0x4d44, 0x2011bab0
	var st unix.Statfs_t
	return unix.Fstatfs(d.fd, &st) == nil && slices.Contains([]uint64{ext4, f2fs, tmpfs, fat, exfat}, uint64(st.Type))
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
	return &Dir{fd: fd, path: d.path + "/" + name, background: d.background}, nil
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
		mode |= fs.ModeIrregular
		if st.Rdev == 0 {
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
	err = unix.Fstat(fd, &st)
	if err == nil && st.Mode&unix.S_IFMT != unix.S_IFREG {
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

// Links counts the links to name.
func (d *Dir) Links(name string) (links uint64, err error) {
	err = d.at("stat", name, func(dir int, base string) error {
		e := describe(dir, base)
		links = e.Links
		return e.Err
	})
	return links, err
}

// Peek is a quicker Stat that follows links among name's parents. Its answer is fit only to be compared with an earlier one of Stat's.
func (d *Dir) Peek(name string) (Info, error) { return StatAt(d.fd, name) }
