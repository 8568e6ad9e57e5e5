package room

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/toolchain"
)

// showPartials gives the mounts that narrow the toolchains' folders to their listed entries. In place of each folder the
// room gets a frame of mount points and links, and on those the entries. What the user has mounted is shown whole.
// The frames are keyed by the path in the start folder that each is to have.
func (r *Room) showPartials(p *plan) (mounts []boundary.Mount, frames map[string]frame) {
	frames = map[string]frame{}
	taken := []string{r.Home, r.Project.Root} // where the room has a mount that is not made here
	for _, m := range p.mounts {
		taken = append(taken, m.Target)
	}
	for _, partial := range p.tools.Partials {
		for _, place := range p.placesOf(partial.Dir) {
			if p.isGiven(place) || hostpath.Within(place, r.Project.Root) || place == r.Home {
				continue
			}
			f := frame{}
			for _, e := range partial.Entries {
				f[e.Name] = peg{isDir: e.IsDir, target: e.Target}
				source, target := filepath.Join(partial.Dir, e.Name), filepath.Join(place, e.Name)
				if e.Target == "" && !slices.Contains(taken, target) && !p.isPartial(source) {
					mounts = append(mounts, boundary.Mount{Source: source, Target: target, NoLinks: true, Fixed: inSystem(target) && !hostpath.Within(target, r.Home)})
				}
			}
			f.addMountPoints(partial.Dir, place, taken)
			source := r.Path(state.StartDir, "frame-"+digest(fmt.Appendf(nil, "%#v", f)))
			frames[source] = f
			mounts = append(mounts, boundary.Mount{Source: source, Target: place, Fixed: true})
		}
	}
	return mounts, frames
}

// unframed gives the plan's mounts without the views that frames take the place of. Such a view would cover its frame.
func (p *plan) unframed(frames []boundary.Mount) []boundary.Mount {
	return slices.DeleteFunc(slices.Clone(p.mounts), func(view boundary.Mount) bool {
		return p.isPartial(view.Source) && slices.ContainsFunc(frames, func(m boundary.Mount) bool { return m.Target == view.Target })
	})
}

// addMountPoints gives the frame of dir, which is at place, the points of other mounts that lie in an entry that is left out.
func (f frame) addMountPoints(dir, place string, targets []string) {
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
		f[name] = peg{isDir: info.IsDir()}
		for above := filepath.Dir(name); above != "."; above = filepath.Dir(above) {
			f[above] = peg{isDir: true}
		}
	}
}

func (p *plan) isPartial(dir string) bool {
	return slices.ContainsFunc(p.tools.Partials, func(partial toolchain.Partial) bool { return partial.Dir == dir })
}

// isLeftOut reports whether a file of the host is in a part of a toolchain that does not come in.
func (p *plan) isLeftOut(file string) bool {
	return slices.ContainsFunc(p.tools.Partials, func(partial toolchain.Partial) bool {
		rest, below := strings.CutPrefix(file, partial.Dir+"/")
		first, _, _ := strings.Cut(rest, "/")
		return below && !slices.ContainsFunc(partial.Entries, func(e toolchain.Entry) bool { return e.Name == first })
	})
}

// partialsInPlace gives the same for a boundary that has no mounts: the paths to deny, and those in them to allow. A folder
// that is denied cannot be listed, so of one that has to be, only what is left out is denied.
func (r *Room) partialsInPlace(p *plan) (denied, readable []string) {
	for _, partial := range p.tools.Partials {
		if len(p.placesOf(partial.Dir)) == 0 || p.isGiven(partial.Dir) || hostpath.Within(partial.Dir, r.Project.Root) {
			continue
		}
		for _, name := range partial.LeftOut {
			denied = append(denied, filepath.Join(partial.Dir, name))
		}
		if partial.Listed {
			continue
		}
		denied = append(denied, partial.Dir)
		for _, e := range partial.Entries {
			readable = append(readable, filepath.Join(partial.Dir, e.Name))
		}
	}
	return slices.DeleteFunc(denied, p.isGiven), readable
}
