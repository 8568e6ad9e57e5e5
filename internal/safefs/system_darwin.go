package safefs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/statefile"
)

const keepTime = -2 // UTIME_OMIT

// Clone always fails, since macOS clones only into a name that is new. Copy does that.
func Clone(_, _ *os.File) error { return unix.ENOTSUP }

// createLike makes a new file, which with clone shares the blocks of an open one if it can.
func (d *Dir) createLike(in int, name string, perm fs.FileMode, clone bool) (out int, cloned bool, err error) {
	var st unix.Stat_t
	// A clone takes the flags along, and one that is locked could not be removed.
	if clone && unix.Fstat(in, &st) == nil && st.Flags&^(unix.UF_HIDDEN|unix.UF_TRACKED|unix.UF_COMPRESSED) == 0 && st.Mode&0o400 != 0 {
		err = d.at("clone", name, func(dir int, base string) error {
			return unix.Fclonefileat(in, dir, base, unix.CLONE_NOFOLLOW|unix.CLONE_NOOWNERCOPY)
		})
		if err == nil {
			out, err = d.open(name, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
			return out, true, err
		} else if errors.Is(err, unix.ENOTSUP) {
			d.noClones.Store(true)
		}
	}
	out, err = d.open(name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, perm)
	return out, false, err
}

func splice(in, out int, size int64) error { return stream(in, out, size, true, io.Discard) }

// stamp goes by the name, since futimes drops the nanoseconds.
func (d *Dir) stamp(_ int, name string, mtime int64) error {
	return errors.Unwrap(d.SetMtime(name, time.Unix(0, mtime)))
}

// Born says when a file was made, in nanoseconds, or gives 0.
func (d *Dir) Born(name string) int64 {
	var st unix.Stat_t
	_ = d.at("stat", name, func(dir int, base string) error { return unix.Fstatat(dir, base, &st, unix.AT_SYMLINK_NOFOLLOW) })
	return max(st.Btim.Nano(), 0)
}

// MakeWhiteout always fails, since macOS has no overlays.
func (l Layer) MakeWhiteout(name string) error { return l.dir.wrap("mknod", name, unix.ENOTSUP) }

// CloneFile makes a new file that shares the blocks of another. Both paths are trusted.
func CloneFile(from, to string) error {
	return unix.Clonefile(from, to, unix.CLONE_NOFOLLOW|unix.CLONE_NOOWNERCOPY)
}

func flushFilesystem(int) error { return unix.Sync() }

func dropCached(*os.File) {}

func startFlush(file *os.File) { _ = statefile.Flush(file) }

// Mounting names the present mount of the folder's filesystem. It is another after each boot, and on another device.
func Mounting(d *Dir) string {
	boot, _ := unix.Sysctl("kern.bootsessionuuid") // or the device has to tell
	var st unix.Stat_t
	_ = unix.Fstat(d.fd, &st)
	return fmt.Sprint(boot, st.Dev)
}
