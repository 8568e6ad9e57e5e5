package mirror

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/safefs"
)

type fetcher struct {
	*Copy
	dir      string
	uid, gid int
	tree     string         // the current one's name in dir
	trees    []Tree         // their Paths are those names
	made     [][]change     // in each that is writable
	folders  []func() error // give each its permissions, once it is filled
}

// Fetch receives the trees. Tree i lands at dir/i, and belongs to the given user.
func Fetch(stream io.ReadWriter, dir string, uid, gid int) (*Copy, error) {
	f := &fetcher{Copy: &Copy{buffer: make([]byte, chunk)}, dir: dir, uid: uid, gid: gid}
	f.r, f.w = connect(stream)
	var err error
	if f.disk, err = os.Open(dir); err != nil {
		return nil, err
	}
	defer unix.Umask(unix.Umask(0))
	for {
		next, err := f.r.next()
		if err == nil && next.kind == doneFrame {
			return f.Copy, f.finish()
		} else if err == nil {
			err = f.take(next)
		}
		if err != nil {
			return nil, fmt.Errorf("copying %.200q into the room: %w", next.name, err)
		}
	}
}

func (f *fetcher) take(next frame) (err error) {
	if next.kind == treeFrame {
		f.tree = strconv.FormatInt(next.a, 10)
		f.trees, f.made = append(f.trees, Tree{Path: next.name, Writable: next.b == 1}), append(f.made, nil)
		return nil
	}
	at, name, last := int(f.disk.Fd()), path.Join(f.tree, next.name), len(f.trees)-1
	switch next.kind {
	case coverFrame:
		f.trees[last].Covered = append(f.trees[last].Covered, next.name)
		return nil
	case dirFrame:
		if err = unix.Mkdirat(at, name, uint32(next.a|0o700)); next.a&0o700 != 0o700 {
			f.folders = append(f.folders, func() error { return unix.Fchmodat(at, name, uint32(next.a), 0) })
		}
	case linkFrame:
		err = unix.Symlinkat(next.text, at, name)
	case fileFrame:
		if err = f.write(at, name, next); errors.Is(err, errUnread) {
			return unix.Unlinkat(at, name, 0)
		}
	}
	if err == nil {
		err = unix.Fchownat(at, name, f.uid, f.gid, unix.AT_SYMLINK_NOFOLLOW)
	}
	if err == nil && next.kind != dirFrame {
		err = unix.UtimesNanoAt(at, name, []unix.Timespec{{Nsec: unix.UTIME_OMIT}, unix.NsecToTimespec(next.b)}, unix.AT_SYMLINK_NOFOLLOW)
	}
	if err != nil || !f.trees[last].Writable {
		return err
	}
	info := safefs.Info{Mode: fs.ModeDir | next.permissions()}
	if next.kind != dirFrame {
		info, err = safefs.StatAt(at, name)
	}
	f.made[last] = append(f.made[last], change{next.name, stamp{Info: info}})
	return err
}

var errUnread = errors.New("the other half could not read it")

func (f *fetcher) write(at int, name string, header frame) error {
	fd, err := unix.Openat(at, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, uint32(header.a))
	if err != nil {
		return err
	}
	defer unix.Close(fd)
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
				data, end = data[n:], end+int64(n)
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
	f.sides = make([]*side, len(f.trees))
	for i, t := range f.trees {
		if shown := t.Path; t.Writable && err == nil {
			t.Path = path.Join(f.dir, strconv.Itoa(i))
			f.sides[i], err = open(t)
			f.sides[i].Path = shown
			for _, c := range f.made[i] {
				f.sides[i].known[c.name] = c.stamp
			}
		}
	}
	for fileTime() <= made.UnixNano() { // or an edit could leave a file's times as they are
		time.Sleep(time.Millisecond)
	}
	return err
}
