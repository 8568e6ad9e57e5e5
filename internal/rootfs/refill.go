package rootfs

import (
	"bytes"
	"path/filepath"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/state"
)

// refill leaves a room's start folder with these files and folders and nothing else, each under the last part of its path.
// Most are the same at every start, and reading or rewriting one is much quicker than making it again.
func refill(roomFolder string, files map[string][]byte, folders map[string]folder) error {
	dir, err := openStartDir(roomFolder)
	if err != nil {
		return err
	}
	defer dir.Close()
	files = byBase(files)
	folders = byBase(folders)
	names, err := dir.Names()
	if err != nil {
		return err
	}
	for _, name := range names {
		if data, ok := files[name]; ok && (holds(dir, name, data) || dir.Overwrite(name, data)) {
			delete(files, name)
		} else if f, ok := folders[name]; ok && f.isAt(dir, name) {
			delete(folders, name)
		} else if err := dir.RemoveAll(name); err != nil {
			return err
		}
	}
	for name, data := range files {
		if err := dir.WriteUnflushed(name, data); err != nil {
			return err
		}
		if err := dir.Chmod(name, 0o644); err != nil {
			return err
		}
	}
	for name, f := range folders {
		if err := f.write(dir, name); err != nil {
			return err
		}
	}
	return nil
}

// openStartDir opens a room's start folder, and first makes that if nothing or something else has its name.
func openStartDir(roomFolder string) (*safefs.Dir, error) {
	room, err := safefs.Open(roomFolder)
	if err != nil {
		return nil, err
	}
	defer room.Close()
	if info, err := room.Stat(state.StartDir); err != nil || !info.Mode.IsDir() {
		if err := room.RemoveAll(state.StartDir); err != nil {
			return nil, err
		}
		if err := room.Mkdir(state.StartDir, 0o755); err != nil {
			return nil, err
		}
	}
	return room.Sub(state.StartDir)
}

// byBase returns a copy of a map whose keys are paths, with only the last part of each.
func byBase[T any](byPath map[string]T) map[string]T {
	named := make(map[string]T, len(byPath))
	for path, value := range byPath {
		named[filepath.Base(path)] = value
	}
	return named
}

// holds reports whether a small file is known to have this content already.
func holds(dir *safefs.Dir, name string, data []byte) bool {
	const small = 4 << 10 // the large ones have the run's own CA in them
	if len(data) > small {
		return false
	}
	old, err := dir.ReadFile(name, small)
	return err == nil && bytes.Equal(old, data)
}
