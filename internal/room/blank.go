package room

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agent-room/room/internal/boundary"
)

// The kernel drops a mount if the host replaces the file under it, as editors do. So the room gets a folder of our own in
// place of one that holds a toolchain's settings, with all else in it mounted from the host's. Each mount slows the start,
// so where that takes more than this many, only the file is covered.
const mostBesideBlank = 8

// blankSettings gives the mounts that show the toolchains' credentials as empty files. What the user has mounted keeps its own.
func (r *Room) blankSettings(p *plan, blank string) ([]boundary.Mount, error) {
	var shown, covers []boundary.Mount
	made, done := map[string]string{}, map[string]bool{}
	for _, file := range p.tools.Hidden {
		for _, target := range slices.DeleteFunc(p.placesOf(file), p.isGiven) {
			if done[filepath.Dir(target)] {
				continue
			}
			f, ok := r.folderAround(p, file, target)
			if !ok {
				covers = append(covers, boundary.Mount{Source: blank, Target: target, Fixed: true})
				continue
			}
			shape := fmt.Sprintf("%#v", f.entries)
			if made[shape] == "" {
				made[shape] = fmt.Sprint(blank, len(made))
				if err := f.make(made[shape]); err != nil {
					return nil, err
				}
			}
			done[filepath.Dir(target)] = true
			shown, covers = append(shown, f.shown...), append(covers, boundary.Mount{Source: made[shape], Target: filepath.Dir(target), Fixed: true})
		}
	}
	return append(shown, covers...), nil // what one folder shows may be another that is covered
}

// A settingsFolder is what takes the place of the host's.
type settingsFolder struct {
	entries []emptyEntry
	shown   []boundary.Mount // over all but the links and the blanks
}

type emptyEntry struct {
	name, link string
	kind       fs.FileMode
}

// folderAround works that out for a file that the room has at target, if its whole folder can be replaced.
func (r *Room) folderAround(p *plan, file, target string) (f settingsFolder, ok bool) {
	dir, place := filepath.Dir(file), filepath.Dir(target)
	holder := topMount(p.mounts, place)
	within := holder.Target != place && topMount(p.mounts, target).Target == holder.Target && slices.Contains(p.placesOf(filepath.Dir(dir)), filepath.Dir(place))
	coveredOtherwise := slices.ContainsFunc(append(windows().Places(), r.Project.Root, r.state), func(other string) bool { return overlap(other, dir) || overlap(other, place) })
	if !within || holder.Writable || coveredOtherwise {
		return f, false
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return f, false
	}
	for _, entry := range entries {
		e, source := emptyEntry{name: entry.Name(), kind: entry.Type()}, filepath.Join(dir, entry.Name())
		switch {
		case slices.Contains(p.tools.Hidden, source):
			e.kind = 0
		case e.kind.IsRegular() && strings.Contains(e.name, filepath.Base(file)): // an editor's copy of it
			continue
		case e.kind == fs.ModeSymlink:
			if e.link, err = os.Readlink(source); err != nil {
				return f, false
			}
		case e.kind&^fs.ModeDir != 0 || !utf8.ValidString(e.name) || len(f.shown) == mostBesideBlank:
			return f, false
		default:
			f.shown = append(f.shown, boundary.Mount{Source: source, Target: filepath.Join(place, e.name)})
		}
		f.entries = append(f.entries, e)
	}
	return f, true
}

func (f settingsFolder) make(dir string) error {
	err := os.Mkdir(dir, 0o755)
	for _, e := range f.entries {
		if path := filepath.Join(dir, e.name); e.link != "" {
			err = cmp.Or(err, os.Symlink(e.link, path))
		} else {
			err = cmp.Or(err, makeEmpty(path, e.kind.IsDir()))
		}
	}
	return err
}
