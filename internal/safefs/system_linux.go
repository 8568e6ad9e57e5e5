package safefs

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const keepTime = unix.UTIME_OMIT

// Clone has an empty file share the blocks of another.
func Clone(out, in *os.File) error { return unix.IoctlFileClone(int(out.Fd()), int(in.Fd())) }

// createLike makes a new file, which with clone shares the blocks of an open one if it can.
func (d *Dir) createLike(in int, name string, perm fs.FileMode, clone bool) (out int, cloned bool, err error) {
	out, err = d.open(name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, perm)
	if err != nil || !clone {
		return out, false, err
	}
	if err = unix.IoctlFileClone(out, in); errors.Is(err, unix.EOPNOTSUPP) {
		d.noClones.Store(true)
	}
	return out, err == nil, nil
}

// splice has the kernel copy, where it can between the two.
func splice(in, out int, size int64) error {
	for size > 0 {
		n, _ := unix.CopyFileRange(in, nil, out, nil, int(min(size, 1<<30)), 0)
		if n <= 0 {
			return stream(in, out, size, true, io.Discard)
		}
		size -= int64(n)
	}
	return nil
}

func (*Dir) stamp(fd int, _ string, mtime int64) error { return StampOpen(fd, mtime) }

// StampOpen sets the time of an open file, in nanoseconds.
func StampOpen(fd int, mtime int64) error {
	times := [2]unix.Timespec{{Nsec: keepTime}, unix.NsecToTimespec(mtime)}
	// With no path this is futimens, for which x/sys has only a detour through /proc.
	if _, _, errno := unix.Syscall6(unix.SYS_UTIMENSAT, uintptr(fd), 0, uintptr(unsafe.Pointer(&times)), 0, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// Born says when a file was made, in nanoseconds, or gives 0 if the filesystem does not record that.
func (d *Dir) Born(name string) int64 {
	var st unix.Statx_t
	if d.at("stat", name, func(dir int, base string) error {
		return unix.Statx(dir, base, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME, &st)
	}) != nil || st.Mask&unix.STATX_BTIME == 0 {
		return 0
	}
	return st.Btime.Sec*int64(time.Second) + int64(st.Btime.Nsec)
}

// MakeWhiteout marks name as deleted.
func (l Layer) MakeWhiteout(name string) error {
	return l.dir.at("mknod", name, func(dir int, base string) error { return unix.Mknodat(dir, base, unix.S_IFCHR, 0) })
}

// CloneFile makes a new file that shares the blocks of another. Both paths are trusted.
func CloneFile(from, to string) error {
	in, err := os.OpenFile(from, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	if err = cmp.Or(Clone(out, in), out.Close()); err != nil {
		_ = os.Remove(to)
	}
	return err
}

func flushFilesystem(fd int) error { return unix.Syncfs(fd) }

func dropCached(file *os.File) { _ = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED) }

func startFlush(file *os.File) {
	_ = unix.SyncFileRange(int(file.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE)
}

// Mounting names the present mount of the folder's filesystem. It is another after each boot, and after each new mount.
func Mounting(d *Dir) string {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // or the mount has to tell
	var st unix.Statx_t
	// Before Linux 6.8 this gives the id that a later mount may get again.
	_ = unix.Statx(d.fd, "", unix.AT_EMPTY_PATH, unix.STATX_MNT_ID|unix.STATX_MNT_ID_UNIQUE, &st)
	return fmt.Sprint(string(boot), st.Dev_major, st.Dev_minor, st.Mnt_id)
}
