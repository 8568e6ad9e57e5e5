package room

import (
	"cmp"
	"io/fs"
	"maps"
	"path"
	"slices"

	"github.com/agent-room/room/internal/safefs"
)

// A frame is a folder of mount points and links, by their paths in it.
type frame map[string]peg

// A peg is a folder, a link if it has a target, or else an empty file.
type peg struct {
	isDir  bool
	target string
}

// isAt reports whether a folder holds the frame and nothing else.
func (f frame) isAt(dir *safefs.Dir, top string) bool {
	if info, err := dir.Stat(top); err != nil || !info.Mode.IsDir() {
		return false
	}
	found := 0
	for folders := []string{top}; len(folders) > 0; folders = folders[1:] {
		entries, err := dir.Glance(folders[0])
		if err != nil {
			return false
		}
		for _, e := range entries {
			name := path.Join(folders[0], e.Name)
			if p, wanted := f[name[len(top)+1:]]; !wanted || !p.isAt(dir, name, e.Mode) {
				return false
			}
			if e.Mode.IsDir() {
				folders = append(folders, name)
			}
			found++
		}
	}
	return found == len(f)
}

func (p peg) isAt(dir *safefs.Dir, name string, mode fs.FileMode) bool {
	switch {
	case p.isDir:
		return mode.IsDir()
	case p.target != "":
		target, _ := dir.Readlink(name)
		return target == p.target
	}
	return holds(dir, name, nil)
}

func (f frame) make(dir *safefs.Dir, top string) error {
	err := cmp.Or(dir.Mkdir(top, 0o755), dir.Chmod(top, 0o755))
	for _, name := range slices.Sorted(maps.Keys(f)) {
		switch p := f[name]; {
		case p.isDir:
			err = cmp.Or(err, dir.Mkdir(top+"/"+name, 0o755), dir.Chmod(top+"/"+name, 0o755))
		case p.target != "":
			err = cmp.Or(err, dir.Symlink(p.target, top+"/"+name))
		default:
			err = cmp.Or(err, dir.WriteUnflushed(top+"/"+name, nil))
		}
	}
	return err
}
