package mirror

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/safefs"
)

// beside is added to the name of the guest's version of a file that has changed on the host too.
const beside = ".from-room"

// commit carries a sync out. It goes on past a failure, and returns the first.
func (a *arrival) commit() (err error) {
	if a.failure == nil && !a.after().fits(a.Limits) {
		a.failure = a.overLimit()
	}
	if err = a.failure; err == nil {
		for _, s := range a.sides {
			err = cmp.Or(err, a.commitTo(s))
		}
	}
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return errors.New("the host's disk is full; free some space")
	}
	return err
}

// after is the most that the host would hold.
func (a *arrival) after() (l load) {
	type place struct {
		side *side
		name string
	}
	for _, s := range a.sides {
		for name, known := range s.known {
			l.add(name, known.bytes, 1)
		}
	}
	replaced := map[place]bool{}
	for _, s := range a.steps {
		if old, had := s.side.known[s.name]; had && !replaced[place{s.side, s.name}] {
			replaced[place{s.side, s.name}] = true
			l.add(s.name, old.bytes, -1)
		}
		if s.kind != removeFrame {
			l.add(s.name, s.bytes, 1)
		}
	}
	return l
}

// A committer changes one tree.
type committer struct {
	*arrival
	*side
	modes map[string]fs.FileMode // that folders get at the end; until then this user can write them
}

// commitTo removes last, so that a kill leaves a renamed file twice rather than not at all. Only what a file takes the place of goes first.
func (a *arrival) commitTo(s *side) (err error) {
	c := committer{a, s, map[string]fs.FileMode{}}
	var removals []string
	var writes []step
	files := map[string]bool{}
	for _, step := range a.steps {
		if step.side == s && step.kind == removeFrame {
			removals = append(removals, step.name)
		} else if step.side == s {
			writes, files[step.name] = append(writes, step), step.kind != dirFrame
		}
	}
	removals = slices.DeleteFunc(removals, func(name string) bool {
		for dir := path.Dir(name); dir != top; dir = path.Dir(dir) {
			if files[dir] {
				err = cmp.Or(err, c.remove(name))
				return true
			}
		}
		return false
	})
	for _, step := range writes {
		err = cmp.Or(err, c.write(step))
	}
	for _, name := range removals {
		err = cmp.Or(err, c.remove(name))
	}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(c.modes))) {
		if name != top {
			err = cmp.Or(err, c.setMode(name))
		}
	}
	return cmp.Or(err, c.setMode(top))
}

func (c committer) setMode(name string) error {
	mode, asked := c.modes[name]
	if info, err := c.dir.Stat(name); !asked || err != nil || !info.Mode.IsDir() || info.Mode.Perm() == mode {
		return nil //nolint:nilerr // it has been removed
	}
	return c.dir.Chmod(name, mode)
}

// reach makes the folders above a name writable, as those of Go's module cache are not.
func (c committer) reach(name string) {
	if name == top {
		return
	}
	dir := path.Dir(name)
	if _, reached := c.modes[dir]; reached {
		return
	}
	c.reach(dir)
	if known := c.known[dir].Mode; known.IsDir() && known&0o700 != 0o700 && c.dir.Chmod(dir, known|0o700) == nil {
		c.modes[dir] = known.Perm()
	}
}

// look says what is at a name, and whether that is the guest's to replace: nothing, or what it was last given.
func (c committer) look(name string) (now safefs.Info, exists, theirs bool, err error) {
	c.reach(name)
	if now, err = c.dir.Stat(c.inDir(name)); safefs.Absent(err) {
		return now, false, true, nil
	}
	old, had := c.known[name]
	// Not the change time, which a hard link elsewhere moves.
	same := now.Mode == old.Mode && now.Size == old.Size && now.Mtime == old.Mtime && now.Inode == old.Inode
	return now, true, had && (same || now.Mode.IsDir() && old.Mode.IsDir()), err
}

func (c committer) remove(name string) error {
	now, exists, theirs, err := c.look(name)
	switch {
	case err != nil || !exists:
	case !theirs:
		c.note(c.describe(name) + " was removed in the machine and has changed on the host, so it is kept")
		return nil
	case now.Mode.IsDir():
		if err = c.dir.RemoveDir(name); errors.Is(err, unix.ENOTEMPTY) || errors.Is(err, unix.EBUSY) { // it holds what the guest never had
			return nil
		}
	default:
		err = c.dir.Remove(name)
	}
	if err == nil {
		delete(c.known, name)
	}
	return err
}

func (c committer) write(s step) error {
	name := s.name
	now, exists, theirs, err := c.look(name)
	if err == nil && exists && theirs && now.Mode.IsDir() != (s.kind == dirFrame) {
		if err = c.remove(name); err == nil {
			now, exists, _, err = c.look(name)
			theirs = !exists
		}
	}
	for err == nil && !theirs && s.kind != dirFrame && c.file == "" && strings.Count(name[len(s.name):], beside) < 8 {
		name += beside
		now, exists, theirs, err = c.look(name)
		theirs = theirs && !now.Mode.IsDir()
	}
	switch {
	case err != nil:
	case s.kind == dirFrame:
		err = c.makeFolder(s, now, exists)
	case !theirs:
		return fmt.Errorf("%s has changed on the host too, and the host's version is kept; copy the room's to another name there", c.describe(s.name))
	case c.file != "":
		err = c.rewrite(s)
	default:
		err = c.replace(name, s)
	}
	if err != nil {
		return err
	} else if name != s.name {
		c.note(fmt.Sprintf("%s has changed on the host too, so the room's version is %s", c.describe(s.name), path.Base(name)))
	}
	if now, err = c.dir.Stat(c.inDir(name)); s.kind == dirFrame {
		now.Mode = fs.ModeDir | s.permissions()
	}
	c.known[name] = stamp{now, s.bytes}
	return err
}

func (c committer) makeFolder(s step, now safefs.Info, exists bool) error {
	if !exists || !now.Mode.IsDir() {
		c.modes[s.name] = s.permissions()
		return c.dir.Mkdir(s.name, s.permissions()|0o700)
	}
	if c.modes[s.name] = s.permissions(); now.Mode&0o700 != 0o700 {
		return c.dir.Chmod(s.name, now.Mode|0o700)
	}
	return nil
}

// replace makes a new file, since the old one may have other names that are not the room's.
func (c committer) replace(name string, s step) (err error) {
	fresh := path.Join(path.Dir(name), temporary)
	if s.kind == linkFrame {
		err = c.dir.Symlink(s.text, fresh)
	} else if file, errCreate := c.dir.Create(fresh, 0o600); errCreate != nil {
		err = errCreate
	} else {
		err = c.fill(file, s)
	}
	if err == nil {
		err = c.dir.SetMtime(fresh, time.Unix(0, s.b))
	}
	if err == nil {
		err = c.dir.Rename(fresh, c.dir, name)
	}
	if err != nil {
		_ = c.dir.Remove(fresh) // if it was made
	}
	return err
}

// rewrite is for a tree that is one file. It is a mount point, so nothing can be renamed over it.
func (c committer) rewrite(s step) error {
	file, err := os.OpenFile(c.Path, os.O_WRONLY|os.O_TRUNC|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	err = cmp.Or(c.fill(file, s), c.dir.SetMtime(c.file, time.Unix(0, s.b)))
	if now, _ := c.dir.Stat(c.file); err != nil { // so that the next sync can try again
		c.known[top] = stamp{now, s.bytes}
	}
	return err
}

// fill closes the file.
func (c committer) fill(file *os.File, s step) (err error) {
	for _, e := range s.extents {
		_, errSpool := c.Spool.Seek(e.inSpool, io.SeekStart)
		_, errFile := file.Seek(e.offset, io.SeekStart)
		if err = cmp.Or(errSpool, errFile); err == nil {
			_, err = io.CopyN(file, c.Spool, e.length)
		}
		if err != nil {
			break
		}
	}
	return cmp.Or(err, file.Truncate(s.size), file.Chmod(s.permissions()), file.Close())
}
