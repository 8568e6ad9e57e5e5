package rootfs

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/hostpath"
)

// narrowPartials shows the room only the listed entries of each toolchain.Partial. In place of such a folder the room gets one of
// mount points and links, and the entries are mounted on those. What the user has mounted is shown whole.
// The folders are returned by the paths that they are to have in the start folder.
func (l layout) narrowPartials() (mounts []boundary.Mount, folders map[string]folder) {
	home, project := l.Room.Home, l.Room.Project.Root
	taken := []string{home, project} // where the room has a mount that is not made here
	for _, m := range l.shown {
		taken = append(taken, m.Target)
	}
	folders = map[string]folder{}
	for _, partial := range l.Tools.Partials {
		for _, place := range l.placesOf(partial.Dir) {
			if l.UserMounted(place) || hostpath.Within(place, project) || place == home {
				continue
			}
			f := folder{}
			for _, e := range partial.Entries {
				f[e.Name] = entry{isDir: e.IsDir, target: e.Target}
				m := boundary.Mount{Source: filepath.Join(partial.Dir, e.Name), Target: filepath.Join(place, e.Name), NoLinks: true}
				m.Fixed = boundary.InSystem(m.Target) && !hostpath.Within(m.Target, home)
				if e.Target == "" && !slices.Contains(taken, m.Target) && !l.Tools.IsPartial(m.Source) {
					mounts = append(mounts, m)
				}
			}
			f.addMountPoints(partial.Dir, place, taken)
			source := startFile(l.Room, "frame-"+digest(fmt.Sprintf("%#v", f)))
			folders[source] = f
			mounts = append(mounts, boundary.Mount{Source: source, Target: place, Fixed: true})
		}
	}
	return mounts, folders
}

// addMountPoints adds the points of other mounts whose targets lie in an entry that is left out. The folder stands for the
// host's dir, and the room has it at place.
func (f folder) addMountPoints(dir, place string, targets []string) {
	shown := slices.Collect(maps.Keys(f))
	for _, target := range targets {
		name, below := strings.CutPrefix(target, place+"/")
		if first, _, _ := strings.Cut(name, "/"); !below || slices.Contains(shown, first) {
			continue
		}
		info, err := os.Stat(filepath.Join(dir, name))
		if err != nil { // the mount is refused, as in any folder that is read-only
			continue
		}
		f[name] = entry{isDir: info.IsDir()}
		for above := filepath.Dir(name); above != "."; above = filepath.Dir(above) {
			f[above] = entry{isDir: true}
		}
	}
}

// denyPartials is narrowPartials for a boundary that has no mounts, and can only deny and allow paths. A folder that is denied
// cannot be listed, so of one that programs have to list, only what is left out is denied.
func (l layout) denyPartials() (paths boundary.InPlace) {
	for _, partial := range l.Tools.Partials {
		if len(l.placesOf(partial.Dir)) == 0 || l.UserMounted(partial.Dir) || hostpath.Within(partial.Dir, l.Room.Project.Root) {
			continue
		}
		for _, name := range partial.LeftOut {
			paths.Denied = append(paths.Denied, filepath.Join(partial.Dir, name))
		}
		if partial.Listed {
			continue
		}
		paths.Denied = append(paths.Denied, partial.Dir)
		for _, e := range partial.Entries {
			paths.Readable = append(paths.Readable, filepath.Join(partial.Dir, e.Name))
		}
	}
	paths.Denied = slices.DeleteFunc(paths.Denied, l.UserMounted)
	return paths
}
