package rootfs

import (
	"io/fs"
	"maps"
	"path"
	"slices"

	"github.com/agent-room/room/internal/safefs"
)

// A folder describes a tree of mount points and links that is yet to be written. Its keys are paths from its top.
type folder map[string]entry

// An entry is a directory, a link if it has a target, or else a file.
type entry struct {
	isDir  bool
	target string
	script string // makes the file a program; otherwise it is empty
}

// isAt reports whether top, in dir, has the folder's entries and nothing else.
func (f folder) isAt(dir *safefs.Dir, top string) bool {
	if info, err := dir.Stat(top); err != nil || !info.Mode.IsDir() {
		return false
	}
	found := 0
	for queue := []string{top}; len(queue) > 0; queue = queue[1:] {
		entries, err := dir.Glance(queue[0])
		if err != nil {
			return false
		}
		for _, e := range entries {
			name := path.Join(queue[0], e.Name)
			if want, listed := f[name[len(top)+1:]]; !listed || !want.isAt(dir, name, e.Mode) {
				return false
			}
			if e.Mode.IsDir() {
				queue = append(queue, name)
			}
			found++
		}
	}
	return found == len(f)
}

func (e entry) isAt(dir *safefs.Dir, name string, mode fs.FileMode) bool {
	switch {
	case e.isDir:
		return mode.IsDir()
	case e.target != "":
		target, _ := dir.Readlink(name)
		return target == e.target
	}
	if e.script != "" {
		info, err := dir.Stat(name)
		return err == nil && info.Mode == 0o755 && holds(dir, name, []byte(e.script))
	}
	return holds(dir, name, nil)
}

// write makes the folder at top in dir. The modes do not depend on the user's umask.
func (f folder) write(dir *safefs.Dir, top string) error {
	if err := (entry{isDir: true}).write(dir, top); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(f)) {
		if err := f[name].write(dir, top+"/"+name); err != nil {
			return err
		}
	}
	return nil
}

func (e entry) write(dir *safefs.Dir, name string) error {
	switch {
	case e.isDir:
		if err := dir.Mkdir(name, 0o755); err != nil {
			return err
		}
		return dir.Chmod(name, 0o755)
	case e.target != "":
		return dir.Symlink(e.target, name)
	case e.script != "":
		if err := dir.WriteUnflushed(name, []byte(e.script)); err != nil {
			return err
		}
		return dir.Chmod(name, 0o755)
	}
	return dir.WriteUnflushed(name, nil)
}
