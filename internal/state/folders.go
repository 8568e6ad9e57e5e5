package state

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Subfolders returns the paths of the folders in dir. A dir that does not exist has none.
func Subfolders(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var folders []string
	for _, entry := range entries {
		if entry.IsDir() {
			folders = append(folders, filepath.Join(dir, entry.Name()))
		}
	}
	return folders, err
}

// Names lists the project's rooms without opening or locking any.
func (p Place) Names() ([]string, error) {
	folders, err := Subfolders(p.Rooms())
	var names []string
	for _, folder := range folders {
		if r := p.InFolder(folder); r.Exists() {
			names = append(names, r.Name)
		}
	}
	return names, err
}

// MoveFolder renames a room's folder, and removes its old parent if that is then empty. The caller holds the lock,
// which moves with the folder. It never replaces a room, and fails with fs.ErrExist instead.
func MoveFolder(from, to string) (err error) {
	const attempts = 10 // another command may remove the new parent while it is empty
	for range attempts {
		if err = os.MkdirAll(filepath.Dir(to), 0o700); err == nil {
			err = os.Rename(from, to)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	if err == nil {
		_ = os.Remove(filepath.Dir(from))
	}
	return err
}
