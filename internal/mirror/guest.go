package mirror

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// A Copy is the guest's half.
type Copy struct {
	// SharedDisk means that the disk has other users, so that flushing all of it would hold them up.
	SharedDisk bool

	r      reader
	w      writer
	states []*treeState // nil for those that are not writable
	disk   *os.File
	buffer []byte
	broken error // the disk has lost a write, so any file may read as something else
}

// fileTime is the coarse clock that files get their times from.
func fileTime() int64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) // which cannot fail
	return now.Nano()
}

// Sync sends what has changed in the writable trees, and returns once the host has it. With nothing changed it sends
// nothing. Last says that nothing writes there any more.
func (c *Copy) Sync(last bool) error {
	// A write through a mapping changes a file's times only if the page was clean. So a file counts as settled only if
	// it has been written out since its last change.
	cleaned := fileTime()
	if !last {
		c.flush()
	}
	var settle []func()
	var notes []string
	for i, s := range c.states {
		if s == nil {
			continue
		}
		v, err := s.scan(func(note string) { notes = append(notes, note) })
		if err != nil {
			return err
		}
		gone := v.gone()
		if len(gone)+len(v.changed) == 0 {
			continue
		}
		if last && len(settle) == 0 {
			c.flush()
		}
		if c.broken != nil {
			return c.broken
		}
		c.w.put(frame{kind: treeFrame, a: int64(i)})
		for _, name := range gone {
			c.w.put(frame{kind: removeFrame, name: name})
		}
		if c.SharedDisk && !last {
			v.opened = clean
		}
		sent := v.send(c.w, c.buffer, func() {})
		settle = append(settle, func() { s.settle(gone, sent, cleaned) })
	}
	if len(settle)+len(notes) == 0 {
		return nil
	}
	for _, note := range notes[:min(len(notes), mostNotes+1)] {
		c.w.put(frame{kind: noteFrame, text: note})
	}
	c.w.put(frame{kind: doneFrame})
	if err := c.w.Flush(); err != nil {
		return err
	}
	answer, err := c.r.next()
	for _, f := range settle {
		if answer.text != "" || err != nil { // the host may have taken any part of it
			cleaned = refused
		}
		f()
	}
	if err == nil && answer.text != "" {
		return errors.New(answer.text)
	}
	return err
}

// Reconnect has later syncs go to a Host that is Resumed.
func (c *Copy) Reconnect(stream io.ReadWriter) { c.r, c.w = connect(stream) }

// clean writes a file out if anything has it open for writing, and so may have it mapped.
func clean(file *os.File) {
	if _, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK); err == nil {
		_, _ = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
	} else {
		_ = unix.Fdatasync(int(file.Fd())) // a failure shows in the room's own writes
	}
}

func (c *Copy) flush() {
	if c.SharedDisk {
		return
	}
	if err := unix.Syncfs(int(c.disk.Fd())); errors.Is(err, unix.EIO) {
		c.broken = errors.New("its disk has lost a write, so its files are no longer taken; check the host's disk and its free space, and run it again")
	}
}

// refused stands in for the time of cleaning when the host has not taken a sync.
const refused = -1

// settle records a sync. What is to be sent again gets a stamp that matches nothing.
func (s *treeState) settle(gone []string, sent []change, cleaned int64) {
	for _, name := range gone {
		if delete(s.known, name); cleaned == refused {
			s.known[name] = stamp{}
		}
	}
	for _, c := range sent {
		if s.known[c.name] = c.stamp; cleaned == refused || c.Ctime >= cleaned && !c.Mode.IsDir() {
			s.known[c.name] = stamp{}
		}
	}
}
