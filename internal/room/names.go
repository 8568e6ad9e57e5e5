package room

import (
	"os"
	"path/filepath"
)

// Names lists the project's rooms without opening or locking any.
func (p Place) Names() (names []string, err error) {
	dirs, err := subfolders(p.rooms())
	for _, dir := range dirs {
		if _, err := os.Stat(filepath.Join(dir, recordFile)); err == nil {
			names = append(names, filepath.Base(dir))
		}
	}
	return names, err
}

// Held lists the secrets of the room's last run that have not been revoked.
func (r *Room) Held() (names []string) {
	files, _ := os.ReadDir(filepath.Join(r.dir, grantsDir)) // a run with no secrets has no folder
	for _, file := range files {
		names = append(names, file.Name())
	}
	return names
}
