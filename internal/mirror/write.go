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

// beside is added to the name of the guest's version of what has changed on the host too.
const conflictSuffix = ".from-room"

// onHost gives a name of the guest's in the host's folder for it.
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

// restoreFolder makes a folder again that the host has removed or replaced.
func (c *committer) restoreFolder(name string) error {
	usual := c.onHost(name)
	at := cmp.Or(c.diverted[usual], usual)
	mode := c.known[at].Mode
	if now, _ := c.dir.Stat(at); now.Mode.IsDir() || name == treeRoot || !mode.IsDir() && !c.Resumed {
		return nil
	}
	if !mode.IsDir() { // only the earlier Host knew it
		if c.usage.add(name, block, 1); !c.usage.fits(c.Limits) {
			return c.overLimit()
		}
		mode = 0o700
	}
	return c.write(step{frame: frame{kind: dirFrame, name: name, a: int64(mode.Perm())}, bytes: block})
}

// write makes a new file, since the old one may have other names that are not the room's. It looks at the old one
// only when the new one is ready.
func (c *committer) write(s step) error {
	if err := c.restoreFolder(path.Dir(s.name)); err != nil {
		return err
	}
	usual := c.onHost(s.name)
	fresh := path.Join(path.Dir(usual), tempName)
	var err error
	if c.makeParentsWritable(usual); s.kind != dirFrame {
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
		_ = c.dir.Remove(fresh) // if it was made
		return err
	}
	if delete(c.diverted, usual); name != usual {
		c.diverted[usual] = name
		c.note(fmt.Sprintf("%s has changed on the host too, so the room's version is %s", c.describe(usual), path.Base(name)))
	}
	if now, err = c.dir.Stat(name); s.kind == dirFrame {
		now.Mode = fs.ModeDir | s.permissions()
	}
	c.known[name] = stamp{now, s.bytes}
	c.unflushed[name], c.unflushed[path.Dir(name)] = true, true
	return err
}

// choose gives a name at which nothing of the host's is lost, and what is there.
func (c *committer) choose(usual string, s step) (name string, now safefs.Info, err error) {
	const most = 100
	isFolder := s.kind == dirFrame
	for n := range most {
		if name = usual; n > 0 {
			name += conflictSuffix
		}
		if n > 1 {
			name += fmt.Sprint("-", n)
		}
		now, exists, theirs, err := c.inspect(name)
		if n > 0 && exists { // what an earlier run has put there is the host's by now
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
	if c.modes[name] = mode; !now.Mode.IsDir() {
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

// rewrite is for a tree that is one file. It is a mount point, so nothing can be renamed over it, and it goes on showing
// the old file when the host replaces that.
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
	defer func() { // after a failure too, so that the next sync can try again
		now, _ := c.dir.Stat(c.file)
		c.known[treeRoot] = stamp{now, s.bytes}
	}()
	for _, e := range s.extents { // a full disk shows before the old content goes
		if err := unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, e.offset, e.length); errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
			return err
		}
	}
	return cmp.Or(file.Truncate(0), c.fill(file, s), c.dir.SetMtime(c.file, time.Unix(0, s.b)), statefile.Flush(file))
}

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
	return cmp.Or(file.Truncate(s.size), file.Chmod(s.permissions()))
}
