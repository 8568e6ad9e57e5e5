package lab

import (
	"bytes"
	"encoding/binary"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// Changes counts the names that come and go below some folders. A command's progress is better told by those than by a clock.
type Changes struct {
	fd      int
	events  *os.File
	folders map[uint32]string
}

// WatchChanges starts counting. The caller closes the result.
func WatchChanges(t testing.TB, tops ...string) *Changes {
	t.Helper()
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		t.Fatal(err)
	}
	c := &Changes{fd, os.NewFile(uintptr(fd), "inotify"), map[uint32]string{}}
	for _, top := range tops {
		c.watch(top)
	}
	return c
}

func (c *Changes) watch(top string) {
	_ = filepath.WalkDir(top, func(dir string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() {
			id, _ := unix.InotifyAddWatch(c.fd, dir, unix.IN_CREATE|unix.IN_DELETE|unix.IN_MOVED_TO) // it may be gone
			c.folders[uint32(id)] = dir
		}
		return nil
	})
}

// Await returns after that many changes, or after Stop with as many as there were.
func (c *Changes) Await(count int) (seen int) {
	for buffer := make([]byte, 4096); seen < count; {
		n, err := c.events.Read(buffer)
		if err != nil {
			break
		}
		for rest := buffer[:n]; len(rest) > 0; seen++ {
			id, mask, end := binary.NativeEndian.Uint32(rest), binary.NativeEndian.Uint32(rest[4:]), unix.SizeofInotifyEvent+binary.NativeEndian.Uint32(rest[12:])
			if mask&unix.IN_ISDIR != 0 && mask&unix.IN_CREATE != 0 {
				c.watch(filepath.Join(c.folders[id], string(bytes.TrimRight(rest[unix.SizeofInotifyEvent:end], "\x00"))))
			}
			rest = rest[end:]
		}
	}
	return seen
}

// Stop makes Await return.
func (c *Changes) Stop() { _ = c.events.SetReadDeadline(time.Now()) }

// Close releases the watches.
func (c *Changes) Close() { c.events.Close() }
