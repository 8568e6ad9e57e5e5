package room

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace"
)

// The kernel drops a mount if the host replaces the file under it, as editors do. So in place of a small folder that holds
// a toolchain's settings, the room gets a copy with those blank. In a larger one only the file is covered. To mount the rest
// of that back would follow any link that another room puts there meanwhile.
const mostInSmallFolder = 16

// blankSettings gives the mounts that show the toolchains' credentials as empty files, and the frames that those need, by
// their paths. What the user has mounted keeps its own.
func (r *Room) blankSettings(p *plan, blank string) (covers []boundary.Mount, frames map[string]frame) {
	frames, framed := map[string]frame{}, map[string]bool{}
	for i, file := range slices.Concat(p.tools.Hidden, p.tools.Vacant) {
		for _, target := range slices.DeleteFunc(p.placesOf(file), p.isGiven) {
			place := filepath.Dir(target)
			if framed[place] {
				continue
			}
			cover := boundary.Mount{Source: blank, Target: target, Fixed: true}
			if f := r.frameAround(p, file, target); f != nil {
				cover.Source, cover.Target = blank+"-"+digest(fmt.Appendf(nil, "%#v", f)), place
				frames[cover.Source], framed[place] = f, true
			} else if i >= len(p.tools.Hidden) {
				continue
			}
			covers = append(covers, cover)
		}
	}
	return covers, frames
}

// frameAround copies the folder of a file that the room has at target, if the room sees that folder whole and it is small.
func (r *Room) frameAround(p *plan, file, target string) frame {
	dir, place := filepath.Dir(file), filepath.Dir(target)
	holder := topMount(p.mounts, target)
	isPart := !holder.Writable && len(holder.Target) < len(place) && slices.Contains(p.placesOf(filepath.Dir(dir)), filepath.Dir(place))
	others := append(windows().Places(), r.Project.Root, r.state) // where the room may see something else than the host does
	if !workspace.Within(holder.Target, r.home) {
		others = append(others, r.home)
	}
	if !isPart || slices.ContainsFunc(others, func(other string) bool { return overlap(other, place) || other != r.home && overlap(other, dir) }) {
		return nil
	}
	root, err := safefs.Open("/")
	if err != nil {
		return nil
	}
	defer root.Close()
	settings := slices.Concat(p.tools.Hidden, p.tools.Vacant)
	return readFrame(root, dir[1:], mostInSmallFolder, func(name string) bool { return isOrCopies(settings, "/"+name) })
}

// backups are the names that editors and people give the copy of a file, with / for its own name.
var backups = []string{"/", "/*~", "./*~", "#/#", "./.sw?", "/.bak*", "/.backup*", "/.old", "/.orig", "/.save*"}

// isOrCopies reports whether a file is one of some, or what an editor keeps of one.
func isOrCopies(files []string, file string) bool {
	dir, base := path.Split(file)
	return slices.ContainsFunc(files, func(other string) bool {
		name, beside := strings.CutPrefix(other, dir)
		before, after, found := strings.Cut(base, name)
		return beside && found && slices.ContainsFunc(backups, func(pattern string) bool {
			matches, _ := path.Match(pattern, before+"/"+after) // the patterns are sound
			return matches
		})
	})
}
