package room

import (
	"bytes"
	"cmp"
	"io/fs"
	"maps"
	"path/filepath"

	"github.com/agent-room/room/internal/safefs"
)

// A frame is a folder that holds only links and empty things, by name.
type frame map[string]peg

// A peg is a link if it has a target, and otherwise an empty file or folder.
type peg struct {
	target string
	isDir  bool
}

// refill leaves the start folder with these files and frames, each under the last part of its path, and nothing else. Most are the
// same at every start, and reading or rewriting one is much quicker than making it again.
func refill(room *safefs.Dir, files map[string][]byte, frames map[string]frame) error {
	if info, err := room.Stat(startDir); err != nil || !info.Mode.IsDir() {
		if err := cmp.Or(room.RemoveAll(startDir), room.Mkdir(startDir, 0o755)); err != nil {
			return err
		}
	}
	dir, err := room.Sub(startDir)
	if err != nil {
		return err
	}
	defer dir.Close()
	files, frames = byBase(files), byBase(frames)
	names, err := dir.Names()
	if err != nil {
		return err
	}
	for _, name := range names {
		if data, ok := files[name]; ok && (holds(dir, name, data) || dir.Overwrite(name, data)) {
			delete(files, name)
		} else if f, ok := frames[name]; ok && f.isAt(dir, name) {
			delete(frames, name)
		} else if err := dir.RemoveAll(name); err != nil {
			return err
		}
	}
	for name, data := range files {
		err = cmp.Or(err, dir.WriteFile(name, data))
	}
	for name, f := range frames {
		err = cmp.Or(err, f.make(dir, name))
	}
	return err
}

func byBase[T any](byPath map[string]T) map[string]T {
	named := make(map[string]T, len(byPath))
	for path, value := range byPath {
		named[filepath.Base(path)] = value
	}
	return named
}

func holds(dir *safefs.Dir, name string, data []byte) bool {
	const small = 4 << 10 // the large ones have the run's own CA in them
	if len(data) > small {
		return false
	}
	old, err := dir.ReadFile(name, small)
	return err == nil && bytes.Equal(old, data)
}

func (f frame) isAt(dir *safefs.Dir, name string) bool {
	entries, err := dir.List(name, nil)
	found := frame{}
	for _, e := range entries {
		s := peg{isDir: e.Mode.IsDir()}
		if e.Mode&fs.ModeSymlink != 0 {
			s.target, _ = dir.Readlink(name + "/" + e.Name) // then it differs
		} else if !s.isDir && (e.Err != nil || !e.Mode.IsRegular() || e.Size > 0) {
			return false
		}
		found[e.Name] = s
	}
	return err == nil && maps.Equal(found, f)
}

func (f frame) make(dir *safefs.Dir, name string) error {
	err := dir.Mkdir(name, 0o755)
	for base, s := range f {
		switch path := name + "/" + base; {
		case s.target != "":
			err = cmp.Or(err, dir.Symlink(s.target, path))
		case s.isDir:
			err = cmp.Or(err, dir.Mkdir(path, 0o755))
		default:
			err = cmp.Or(err, dir.WriteFile(path, nil))
		}
	}
	return err
}
