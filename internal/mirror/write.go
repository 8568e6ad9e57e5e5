package mirror

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/statefile"
)

// conflictSuffix is added to the name of the guest's version of a file that has changed on the host too.
const conflictSuffix = ".from-room"

// onHost translates a name of the guest's to the host's. They differ if a folder above it has been diverted.
func (s *treeState) onHost(name string) string {
	if len(s.diverted) == 0 {
		return name
	}
	at := ""
	for folder := range strings.SplitSeq(path.Dir(name), "/") {
		at = path.Join(at, folder)
		at = cmp.Or(s.diverted[at], at)
	}
	return path.Join(at, path.Base(name))
}

// restoreFolder makes a folder again that the guest writes to, and that the host has removed or replaced.
func (c *committer) restoreFolder(name string) error {
	usual := c.onHost(name)
	at := cmp.Or(c.diverted[usual], usual)
	mode := c.known[at].Mode
	if now, _ := c.dir.Stat(at); now.Mode.IsDir() || name == treeRoot || !mode.IsDir() && !c.Resumed {
		return nil
	}
	if !mode.IsDir() { // Only the earlier Host knew this folder.
		c.usage.add(name, block, 1)
		if !c.usage.fits(c.Limits) {
			return c.overLimit()
		}
		mode = 0o700
	}
	return c.write(step{frame: frame{kind: dirFrame, name: name, a: int64(mode.Perm())}, bytes: block})
}

// write carries out one step. It makes a new file, because the old one may have hard links that are not the room's. It
// checks the old one for a conflict only when the new one is ready.
func (c *committer) write(s step) error {
	if err := c.restoreFolder(path.Dir(s.name)); err != nil {
		return err
	}
	usual := c.onHost(s.name)
	fresh := path.Join(path.Dir(usual), tempName)
	var err error
	c.makeParentsWritable(usual)
	if s.kind != dirFrame {
		old, _ := c.dir.Stat(usual)
		err = c.stage(fresh, s, old.Size > 0)
	}
	var name string
	var now safefs.Info
	if err == nil {
		name, now, err = c.choose(usual, s)
	}
	if err == nil && s.kind == dirFrame {
		err = c.makeFolder(name, s.permissions(), now)
	} else if err == nil {
		err = c.dir.Rename(fresh, c.dir, name)
	}
	if err != nil {
		_ = c.dir.Remove(fresh) // It may not have been made.
		return err
	}
	delete(c.diverted, usual)
	if name != usual {
		c.diverted[usual] = name
		c.note(fmt.Sprintf("%s has changed on the host too, so the room's version is %s", c.describe(usual), path.Base(name)))
	}
	now, err = c.dir.Stat(name)
	if s.kind == dirFrame {
		now.Mode = fs.ModeDir | s.permissions()
	}
	c.known[name] = stamp{now, s.bytes}
	c.unflushed[name] = true
	c.unflushed[path.Dir(name)] = true
	return err
}

// choose returns a name to which the step can write without losing a change of the host's, and what is at that name now. It
// tries the usual name first, and then adds the conflictSuffix.
func (c *committer) choose(usual string, s step) (name string, now safefs.Info, err error) {
	const most = 100
	isFolder := s.kind == dirFrame
	for n := range most {
		name = usual
		if n > 0 {
			name += conflictSuffix
		}
		if n > 1 {
			name += fmt.Sprint("-", n)
		}
		now, exists, theirs, err := c.inspect(name)
		if n > 0 && exists { // What an earlier run has put there is the host's by now.
			theirs = theirs && c.diverted[usual] == name
		}
		if c.Resumed && err == nil && !theirs {
			theirs = c.alreadyWritten(name, now, s) && (n == 0 || c.isSpare(name))
		}
		if err == nil && exists && theirs && now.Mode.IsDir() != isFolder {
			if err = c.remove(name); err == nil {
				now, exists, _, err = c.inspect(name)
				theirs = !exists
			}
		}
		if err != nil || theirs || n == 0 && isFolder && now.Mode.IsDir() {
			return name, now, err
		}
	}
	return "", now, fmt.Errorf("%s has changed on the host too, and has %d versions beside it; remove some", c.describe(usual), most)
}

func (c *committer) makeFolder(name string, mode fs.FileMode, now safefs.Info) error {
	c.modes[name] = mode
	if !now.Mode.IsDir() {
		return c.dir.Mkdir(name, mode|0o700)
	} else if now.Mode&0o700 != 0o700 {
		return c.dir.Chmod(name, now.Mode|0o700)
	}
	return nil
}

// stage writes a file or link under a temporary name. One that will replace a file is flushed at once, so that a power cut
// leaves one of the two.
func (c *committer) stage(fresh string, s step, replaces bool) (err error) {
	if s.kind == linkFrame {
		err = c.dir.Symlink(s.text, fresh)
	} else if file, errCreate := c.dir.Create(fresh, 0o600); errCreate != nil {
		err = errCreate
	} else {
		if err = c.fill(file, s); err == nil && replaces {
			err = statefile.Flush(file)
		}
		err = cmp.Or(err, file.Close())
	}
	if err != nil {
		return err
	}
	return c.dir.SetMtime(fresh, time.Unix(0, s.b))
}

// rewrite is write for a tree that is one file. Such a file is a mount point, so nothing can be renamed over it, and the
// mount goes on showing the old file when the host replaces that.
func (c *committer) rewrite(s step) error {
	file, err := os.OpenFile(c.Path, os.O_WRONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	var st unix.Stat_t
	now, _, theirs, err := c.inspect(treeRoot)
	switch err = cmp.Or(err, unix.Fstat(int(file.Fd()), &st)); {
	case err != nil:
		return err
	case st.Nlink > 0 && !theirs && c.Resumed && c.alreadyWritten(c.file, now, s):
		c.known[treeRoot] = stamp{now, s.bytes}
		return nil
	case st.Nlink == 0 || !theirs:
		return c.saveToLostAndFound(s)
	}
	defer func() { // The stamp is taken after a failure too, so that the next sync can try again.
		now, _ := c.dir.Stat(c.file)
		c.known[treeRoot] = stamp{now, s.bytes}
	}()
	for _, e := range s.extents { // Allocating first shows a full disk before the old content goes.
		if err := unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, e.offset, e.length); errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
			return err
		}
	}
	if err := file.Truncate(0); err != nil {
		return err
	}
	if err := c.fill(file, s); err != nil {
		return err
	}
	if err := c.dir.SetMtime(c.file, time.Unix(0, s.b)); err != nil {
		return err
	}
	return statefile.Flush(file)
}

// fill copies a step's data from the spool into a file, and sets its size and permissions.
func (c *committer) fill(file *os.File, s step) error {
	for _, e := range s.extents {
		_, errSpool := c.Spool.Seek(e.inSpool, io.SeekStart)
		_, errFile := file.Seek(e.offset, io.SeekStart)
		if err := cmp.Or(errSpool, errFile); err != nil {
			return err
		}
		if _, err := io.CopyN(file, c.Spool, e.length); err != nil {
			return err
		}
	}
	if err := file.Truncate(s.size); err != nil {
		return err
	}
	return file.Chmod(s.permissions())
}
