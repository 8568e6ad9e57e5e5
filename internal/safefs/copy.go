package safefs

import (
	"errors"
	"io"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// ErrUnstable is the error for a file that shrank or was replaced while it was being read.
var ErrUnstable = errors.New("it changed while it was being read")

// Settled reports whether a later write would be sure to change a file's Info. File times are coarse,
// so a file written a moment ago can be written again with no trace.
func (i Info) Settled() bool {
	tick := 20 * time.Millisecond
	if i.Mtime%int64(time.Second) == 0 {
		tick = 3 * time.Second
	}
	return time.Since(time.Unix(0, i.Mtime)).Abs() >= tick
}

var copyBuffers = sync.Pool{New: func() any { return new([128 << 10]byte) }}

// Copy makes a new regular file like another, with its time and permissions, and readable. Where the
// filesystem has reflinks the two share their blocks. Look, if set, is shown the original first. It may refuse it, or give
// a writer to which the content goes too.
//
// A new room spends most of its time here, so this makes no call that it can do without.
func (d *Dir) Copy(name string, to *Dir, newName string, look func(Entry) (io.Writer, error)) (original, made Info, err error) {
	in, err := d.open(name, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return original, made, d.wrap("open", name, err)
	}
	defer unix.Close(in)
	var st unix.Stat_t
	var tee io.Writer
	err = unix.Fstat(in, &st)
	original = infoOf(&st)
	if err == nil && !original.Mode.IsRegular() {
		err = ErrNotRegular
	} else if err == nil && look != nil {
		tee, err = look(entryOf(name, &st))
	}
	if err != nil {
		return original, made, d.wrap("open", name, err)
	}
	perm := original.Mode.Perm() | 0o400
	out, cloned, err := to.createLike(in, newName, perm, original.Size > 0 && !to.noClones.Load() && original.Settled())
	if err != nil {
		return original, made, to.wrap("create", newName, err)
	}
	switch {
	case tee != nil:
		err = stream(in, out, original.Size, !cloned, tee)
	case !cloned:
		err = splice(in, out, original.Size)
	}
	if (cloned || tee == nil) && err == nil { // what was read, or is assumed, must be what was copied
		if now, _ := StatOpen(in); now.Size != original.Size || now.Mtime != original.Mtime {
			err = ErrUnstable
		}
	}
	if err == nil {
		err = to.stamp(out, newName, original.Mtime)
	}
	if err == nil {
		made, err = finishCopy(out, original)
	}
	if closeErr := unix.Close(out); err == nil {
		err = closeErr
	}
	if err != nil {
		_ = to.Remove(newName)
	}
	return original, made, to.wrap("copy to", newName, err)
}

// StatOpen describes an open file.
func StatOpen(fd int) (Info, error) {
	var st unix.Stat_t
	err := unix.Fstat(fd, &st)
	return infoOf(&st), err
}

func stream(in, out int, size int64, write bool, tee io.Writer) error {
	buffer := copyBuffers.Get().(*[128 << 10]byte)
	defer copyBuffers.Put(buffer)
	for size > 0 {
		n, err := unix.Read(in, buffer[:min(size, int64(len(buffer)))])
		switch {
		case err == unix.EINTR:
			continue
		case err != nil:
			return err
		case n == 0:
			return ErrUnstable
		}
		if _, err := tee.Write(buffer[:n]); err != nil {
			return err
		}
		for rest := buffer[:n]; write && len(rest) > 0; {
			written, err := unix.Write(out, rest)
			if err != nil && err != unix.EINTR {
				return err
			}
			rest = rest[max(written, 0):]
		}
		size -= int64(n)
	}
	return nil
}

func finishCopy(out int, original Info) (Info, error) {
	made, err := StatOpen(out)
	if perm := original.Mode.Perm() | 0o400; err == nil && made.Mode != perm { // the umask has taken some
		if err = unix.Fchmod(out, uint32(perm)); err == nil {
			made, err = StatOpen(out)
		}
	}
	return made, err
}
