package room

import (
	"bytes"
	"cmp"
	"path/filepath"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/state"
)

// refill leaves the start folder with these files and frames, each under the last part of its path, and nothing else. Most are the
// same at every start, and reading or rewriting one is much quicker than making it again.
func refill(room *safefs.Dir, files map[string][]byte, frames map[string]frame) error {
	if info, err := room.Stat(state.StartDir); err != nil || !info.Mode.IsDir() {
		if err := cmp.Or(room.RemoveAll(state.StartDir), room.Mkdir(state.StartDir, 0o755)); err != nil {
			return err
		}
	}
	dir, err := room.Sub(state.StartDir)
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
		err = cmp.Or(err, dir.WriteUnflushed(name, data), dir.Chmod(name, 0o644))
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
