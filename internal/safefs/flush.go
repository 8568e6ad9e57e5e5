package safefs

import (
	"cmp"
	"errors"
	"os"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/statefile"
)

// A filesystem keeps its changes to names and times in order, and writes contents back later. After a power cut, a file
// that was not flushed can therefore have its name and times, and lack any part of what it held.

const (
	flushers  = 16  // flushes that wait together share one commit of the filesystem's journal
	manyFiles = 500 // from here on, it is quicker to flush the whole filesystem
)

// Flush waits until the disk has the named files and folders. For a folder that means its list of names. What is
// absent, or is neither, is passed over.
func (d *Dir) Flush(names ...string) error {
	if len(names) >= manyFiles && flushFilesystem(d.fd) == nil {
		return nil
	}
	var group errgroup.Group
	group.SetLimit(flushers)
	for _, name := range names {
		group.Go(func() error { return d.flush(name) })
	}
	return group.Wait()
}

func (d *Dir) flush(name string) error {
	info, err := d.Stat(name)
	if err != nil || !info.Mode.IsDir() && !info.Mode.IsRegular() {
		return nil // it has no content, or none that this user could have written
	}
	fd, err := d.open(name, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	switch {
	case Absent(err):
		return nil
	case errors.Is(err, unix.EACCES):
		return d.wrap("flush", name, flushFilesystem(d.fd))
	case err != nil:
		return d.wrap("flush", name, err)
	}
	file := os.NewFile(uintptr(fd), name)
	defer file.Close()
	if info.Mode.IsDir() {
		return d.wrap("flush", name, statefile.FlushOpenDir(file))
	}
	return d.wrap("flush", name, statefile.Flush(file))
}

// StartFlush has the kernel begin to write a regular file back, if there is one, and does not wait for that.
func (d *Dir) StartFlush(name string) {
	if file, _, err := d.OpenFile(name); err == nil {
		startFlush(file)
		file.Close()
	}
}

// FlushInBackground keeps WriteFile from waiting for the disk, in d and in the folders that are opened from it, until
// wait is called. It is for files that count for nothing until then. Calling wait again does nothing.
func (d *Dir) FlushInBackground() (wait func() error) {
	b := &background{}
	b.group.SetLimit(flushers)
	d.background = b
	return func() error {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.ended = true
		return b.group.Wait()
	}
}

// A background flushes files while their writer goes on.
type background struct {
	mu    sync.Mutex
	ended bool
	group errgroup.Group
}

// flushAndClose waits for the disk only if b is nil or has ended.
func (b *background) flushAndClose(file *os.File) error {
	finish := func() error {
		flushErr := statefile.Flush(file)
		closeErr := file.Close()
		return cmp.Or(flushErr, closeErr)
	}
	if b == nil {
		return finish()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ended {
		return finish()
	}
	b.group.Go(finish)
	return nil
}

// LacksPart reports whether a regular file looks as one of the given size does that has lost a part in a power cut: it
// ends early, at the end of a page, or it has a hole.
func LacksPart(d *Dir, name string, size int64) bool {
	const page = 4096
	file, info, err := d.OpenFile(name)
	if err != nil {
		return false
	}
	defer file.Close()
	if info.Size != size {
		return info.Size < size && info.Size%page == 0
	}
	dropCached(file) // a hole that has been read counts as data while it is cached
	start, end := NextData(file, 0, size)
	return start > 0 || end < size
}
