package room

import (
	"cmp"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"

	"github.com/agent-room/room/internal/safefs"
)

// A frame is all that is in a small folder, by path.
type frame map[string]peg

// A peg is a folder, a link if it has a target, or else a file.
type peg struct {
	isDir        bool
	perm         fs.FileMode // of a file
	target, text string
}

// readFrame gives nil for a folder that has over most things in it, or a program, or anything large or not open to a room.
func readFrame(dir *safefs.Dir, top string, most int, isBlank func(name string) bool) frame {
	f := frame{}
	for folders := []string{top}; len(folders) > 0; folders = folders[1:] {
		entries, err := dir.Glance(folders[0])
		if info, _ := dir.Stat(folders[0]); err != nil || len(f)+len(entries) > most || !isOpen(info, 0o555) {
			return nil
		}
		for _, e := range entries {
			name, p := path.Join(folders[0], e.Name), peg{isDir: e.Mode.IsDir()}
			switch {
			case p.isDir:
				folders = append(folders, name)
			case e.Mode&fs.ModeSymlink != 0:
				p.target, err = dir.Readlink(name)
			default:
				p, err = readPeg(dir, name, isBlank(name))
			}
			if f[name[len(top)+1:]] = p; err != nil {
				return nil
			}
		}
	}
	return f
}

func readPeg(dir *safefs.Dir, name string, blank bool) (peg, error) {
	const largest = 64 << 10
	info, err := dir.Stat(name)
	p := peg{perm: info.Mode&0o666 | 0o400}
	if err != nil || blank {
		return p, err
	} else if !isOpen(info, 0o444) || info.Mode&0o111 != 0 {
		return p, fs.ErrPermission
	}
	text, err := dir.ReadFile(name, largest)
	p.text = string(text)
	return p, err
}

// isOpen reports whether a room has some permissions on a file. It may lack this process's groups, and has none of root's rights.
func isOpen(info safefs.Info, with fs.FileMode) bool {
	if int(info.UID) == os.Geteuid() {
		with &= 0o700
	}
	return info.Mode&with == with
}

func (f frame) isAt(dir *safefs.Dir, name string) bool {
	found := readFrame(dir, name, len(f), func(string) bool { return false })
	return found != nil && maps.Equal(found, f)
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
			err = cmp.Or(err, dir.WriteUnflushed(top+"/"+name, []byte(p.text)), dir.Chmod(top+"/"+name, p.perm))
		}
	}
	return err
}
