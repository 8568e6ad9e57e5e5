package mirror

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/safefs"
)

// commit carries a sync out, and returns its first failure. It removes last, and only if all has been written and flushed, so that a
// renamed file is there twice rather than not at all.
func (a *batch) commit() (err error) {
	if a.failure == nil && !a.after().fits(a.Limits) {
		a.failure = a.overLimit()
	}
	err = a.failure
	if err == nil {
		var committers []*committer
		for _, s := range a.states {
			if !s.Writable {
				continue
			}
			c := &committer{batch: a, treeState: s, modes: map[string]fs.FileMode{}, unflushed: map[string]bool{}}
			committers = append(committers, c)
			err = cmp.Or(err, c.writeAll())
		}
		written := err == nil
		for _, c := range committers {
			for _, name := range c.removals {
				if written {
					err = cmp.Or(err, c.remove(c.onHost(name)))
				}
			}
			err = cmp.Or(err, c.setModes())
		}
		if err == nil && len(a.conflicts) > 0 {
			err = errors.New(strings.Join(a.conflicts, "; ") + "; merge what you need")
		}
	}
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return HostFull
	}
	return err
}

// after returns the most that the host would hold once the batch is committed.
func (a *batch) after() (l usage) {
	type place struct {
		treeState *treeState
		name      string
	}
	for _, s := range a.states {
		for name, known := range s.known {
			l.add(name, known.bytes, 1)
		}
	}
	replaced := map[place]bool{}
	for _, s := range a.steps {
		if old, had := s.treeState.known[s.name]; had && !replaced[place{s.treeState, s.name}] {
			replaced[place{s.treeState, s.name}] = true
			l.add(s.name, old.bytes, -1)
		}
		if s.kind != removeFrame {
			l.add(s.name, s.bytes, 1)
		}
	}
	return l
}

// A committer carries out the steps of a batch that are in one tree.
type committer struct {
	*batch
	*treeState
	modes     map[string]fs.FileMode // the modes that folders get at the end; until then they are kept writable
	removals  []string
	unflushed map[string]bool // the files that it has written, and their folders
}

// writeAll carries out every write, also after one has failed, and returns the first error. It removes only what a file
// replaces, and leaves the other removals in c.removals.
func (c *committer) writeAll() (err error) {
	var writes []step
	files := map[string]bool{}
	for _, step := range c.steps {
		if step.treeState == c.treeState && step.kind == removeFrame {
			c.removals = append(c.removals, step.name)
		} else if step.treeState == c.treeState {
			writes = append(writes, step)
			files[step.name] = step.kind != dirFrame
		}
	}
	c.removals = slices.DeleteFunc(c.removals, func(name string) bool {
		for dir := path.Dir(name); dir != treeRoot; dir = path.Dir(dir) {
			if files[dir] {
				err = cmp.Or(err, c.remove(c.onHost(name)))
				return true
			}
		}
		return false
	})
	for _, step := range writes {
		if c.file != "" {
			err = cmp.Or(err, c.rewrite(step))
		} else {
			err = cmp.Or(err, c.write(step))
		}
	}
	return cmp.Or(err, c.dir.Flush(slices.Collect(maps.Keys(c.unflushed))...))
}

func (c *committer) setModes() (err error) {
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(c.modes))) {
		if name != treeRoot {
			err = cmp.Or(err, c.setMode(name))
		}
	}
	return cmp.Or(err, c.setMode(treeRoot))
}

func (c *committer) setMode(name string) error {
	mode, asked := c.modes[name]
	if info, err := c.dir.Stat(name); !asked || err != nil || !info.Mode.IsDir() || info.Mode.Perm() == mode {
		return nil //nolint:nilerr // it has been removed
	}
	return c.dir.Chmod(name, mode)
}

// makeParentsWritable opens up the read-only folders above a name, such as those of Go's module cache, until setModes.
func (c *committer) makeParentsWritable(name string) {
	if name == treeRoot {
		return
	}
	dir := path.Dir(name)
	if _, reached := c.modes[dir]; reached {
		return
	}
	c.makeParentsWritable(dir)
	if known := c.known[dir].Mode; known.IsDir() && known&0o700 != 0o700 && c.dir.Chmod(dir, known|0o700) == nil {
		c.modes[dir] = known.Perm()
	}
}

// inspect returns what is at a name. The guest may replace it, and theirs is true, if nothing is there or it is the version
// that the guest knows.
func (c *committer) inspect(name string) (now safefs.Info, exists, theirs bool, err error) {
	c.makeParentsWritable(name)
	if now, err = c.dir.Stat(c.inDir(name)); safefs.Absent(err) {
		return now, false, true, nil
	}
	old, had := c.known[name]
	// The change time is not compared, because a new hard link elsewhere moves it.
	same := now.Mode == old.Mode && now.Size == old.Size && now.Mtime == old.Mtime && now.Inode == old.Inode
	return now, true, had && (same || now.Mode.IsDir() && old.Mode.IsDir()), err
}

func (c *committer) remove(name string) error {
	now, exists, theirs, err := c.inspect(name)
	switch {
	case err != nil || !exists:
	case !theirs:
		c.note(c.describe(name) + " was removed in the room and has changed on the host, so it is kept")
		return nil
	case now.Mode.IsDir():
		if err = c.dir.RemoveDir(name); errors.Is(err, unix.ENOTEMPTY) || errors.Is(err, unix.EBUSY) { // The folder holds files that the guest never had.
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
