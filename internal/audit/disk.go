package audit

import (
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

// A disk is the host's files. Every path that is judged is spelled as on Linux, and a drive of Windows as under WSL.
type disk struct {
	spell  func(native string) string // it leaves a relative path relative
	native func(name string) string   // it gives "" for a path that this system does not have
}

func diskOf(h Host) disk {
	if runtime.GOOS == "windows" {
		v := volumeOf(h.Dir)
		return disk{v.spell, v.native}
	}
	same := func(name string) string { return name }
	return disk{same, same}
}

func (d disk) stat(name string) (fs.FileInfo, error) { return os.Stat(d.native(name)) }

func (d disk) follow(name string) (string, error) {
	if d.native(name) == "" {
		return "", fs.ErrNotExist
	}
	resolved, err := filepath.EvalSymlinks(d.native(name))
	return d.spell(resolved), err
}
