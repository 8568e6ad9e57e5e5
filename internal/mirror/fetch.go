package mirror

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/safefs"
)

// A fetcher receives the trees into a Copy. It trusts the host.
type fetcher struct {
	*Copy
	tree    string         // the current tree's name in the Copy's folder
	trees   []Tree         // the trees so far, with their paths in the room
	made    [][]change     // the files made so far, for each writable tree
	folders []func() error // Each sets a read-only folder's permissions, once that is filled.
}

// NewCopy returns an empty Copy. Fetch puts tree i at dir/i.
func NewCopy(stream io.ReadWriter, dir string) (c *Copy, err error) {
	c = &Copy{buffer: make([]byte, chunk)}
	c.r, c.w = connect(stream)
	c.disk, err = os.Open(dir)
	return c, err
}

// Fetch receives the trees. They and their folder then belong to the given user, or to the current one if uid is -1.
func (c *Copy) Fetch(uid, gid int) (err error) {
	f := &fetcher{Copy: c}
	defer unix.Umask(unix.Umask(0))
	if uid < 0 {
		err = f.takeAll()
	} else if err = c.disk.Chown(uid, gid); err == nil {
		err = actAs(uid, gid, f.takeAll)
	}
	if err != nil {
		return err
	}
	return f.finish()
}

// actAs makes the files that work creates belong to another user, which saves a chown for each.
func actAs(uid, gid int, work func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	become := func(uid, gid int) bool {
		_ = unix.Setfsgid(gid)
		_ = unix.Setfsuid(uid) // Neither call reports a failure, so the ids are read back.
		nowUID, _ := unix.SetfsuidRetUid(-1)
		nowGID, _ := unix.SetfsgidRetGid(-1)
		return nowUID == uid && nowGID == gid
	}
	defer become(os.Geteuid(), os.Getegid())
	if !become(uid, gid) {
		return fmt.Errorf("cannot make files as user %d", uid)
	}
	return work()
}

func (f *fetcher) takeAll() error {
	for {
		next, err := f.r.next()
		if err == nil && next.kind == doneFrame {
			return nil
		} else if err == nil {
			err = f.take(next)
		}
		if err != nil {
			return fmt.Errorf("copying %.200q into the room: %w", next.name, err)
		}
	}
}

func (f *fetcher) take(next frame) (err error) {
	if next.kind == treeFrame {
		f.tree = strconv.FormatInt(next.a, 10)
		f.trees = append(f.trees, Tree{Path: next.name, Writable: next.b == 1})
		f.made = append(f.made, nil)
		return nil
	}
	at := int(f.disk.Fd())
	name := path.Join(f.tree, next.name)
	last := len(f.trees) - 1
	info := safefs.Info{Mode: fs.ModeDir | next.permissions()}
	switch next.kind {
	case coverFrame:
		f.trees[last].Covered = append(f.trees[last].Covered, next.name)
		return nil
	case dirFrame:
		err = unix.Mkdirat(at, name, uint32(next.a|0o700))
		if next.a&0o700 != 0o700 {
			f.folders = append(f.folders, func() error { return unix.Fchmodat(at, name, uint32(next.a), 0) })
		}
	case linkFrame:
		info, err = link(at, name, next)
	case fileFrame:
		if info, err = f.create(at, name, next); errors.Is(err, errUnread) {
			return unix.Unlinkat(at, name, 0)
		}
	}
	if f.trees[last].Writable {
		f.made[last] = append(f.made[last], change{next.name, stamp{Info: info}})
	}
	return err
}

func link(at int, name string, header frame) (info safefs.Info, err error) {
	if err = unix.Symlinkat(header.text, at, name); err == nil {
		err = unix.UtimesNanoAt(at, name, []unix.Timespec{{Nsec: unix.UTIME_OMIT}, unix.NsecToTimespec(header.b)}, unix.AT_SYMLINK_NOFOLLOW)
	}
	if err != nil {
		return info, err
	}
	return safefs.StatAt(at, name)
}

var errUnread = errors.New("the other half could not read it")

func (f *fetcher) create(at int, name string, header frame) (info safefs.Info, err error) {
	fd, err := unix.Openat(at, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, uint32(header.a))
	if err != nil {
		return info, err
	}
	defer unix.Close(fd)
	if err = f.fill(fd); err == nil {
		err = safefs.StampOpen(fd, header.b)
	}
	if err != nil {
		return info, err
	}
	return safefs.StatOpen(fd)
}

func (f *fetcher) fill(fd int) error {
	for end := int64(0); ; {
		switch next, err := f.r.next(); {
		case err != nil:
			return err
		case next.kind == dataFrame:
			data := f.buffer[:next.b]
			if _, err := io.ReadFull(f.r, data); err != nil {
				return err
			}
			for end = next.a; len(data) > 0; {
				n, err := unix.Pwrite(fd, data, end)
				if err != nil {
					return err
				}
				data = data[n:]
				end += int64(n)
			}
		case next.a < 0:
			return errUnread
		case next.a != end:
			return unix.Ftruncate(fd, next.a)
		default:
			return nil
		}
	}
}

func (f *fetcher) finish() (err error) {
	made := time.Now()
	for i := len(f.folders) - 1; i >= 0; i-- {
		err = cmp.Or(err, f.folders[i]())
	}
	f.states = make([]*treeState, len(f.trees))
	for i, t := range f.trees {
		if t.Writable && err == nil {
			shown := t.Path
			t.Path = path.Join(f.disk.Name(), strconv.Itoa(i))
			f.states[i], err = open(t)
			f.states[i].Path = shown
			for _, c := range f.made[i] {
				f.states[i].known[c.name] = c.stamp
			}
		}
	}
	for fileTime() <= made.UnixNano() { // Until the clock ticks, an edit could leave a file's times as they are.
		time.Sleep(time.Millisecond)
	}
	return err
}
