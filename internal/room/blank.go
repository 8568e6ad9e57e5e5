package room

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agent-room/room/internal/boundary"
)

// The kernel drops a mount if the host replaces the file under it, as editors do. So the room gets a frame in place of a
// folder that holds a toolchain's settings, with all else in it mounted from the host's. Each mount slows the start, so
// where that takes more than this many, only the file is covered.
const mostBesideBlank = 8

// blankSettings gives the mounts that show the toolchains' credentials as empty files, and the frames that those need, by
// their paths. What the user has mounted keeps its own.
func (r *Room) blankSettings(p *plan, blank string) ([]boundary.Mount, map[string]frame) {
	var shown, covers []boundary.Mount
	frames, framed := map[string]frame{}, map[string]bool{}
	for _, file := range p.tools.Hidden {
		for _, target := range slices.DeleteFunc(p.placesOf(file), p.isGiven) {
			place := filepath.Dir(target)
			if framed[place] {
				continue
			}
			cover := boundary.Mount{Source: blank, Target: target, Fixed: true}
			if f, beside := r.frameAround(p, file, target); f != nil {
				cover.Source, cover.Target = blank+"-"+digest(fmt.Appendf(nil, "%#v", f)), place
				frames[cover.Source], framed[place], shown = f, true, append(shown, beside...)
			}
			covers = append(covers, cover)
		}
	}
	return append(shown, covers...), frames // what one frame shows may be a folder that another covers
}

// frameAround gives that of a file which the room has at target, and the mounts that fill it, if its whole folder can be replaced.
func (r *Room) frameAround(p *plan, file, target string) (f frame, beside []boundary.Mount) {
	dir, place := filepath.Dir(file), filepath.Dir(target)
	holder := topMount(p.mounts, target)
	isPart := !holder.Writable && len(holder.Target) < len(place) && slices.Contains(p.placesOf(filepath.Dir(dir)), filepath.Dir(place))
	hasOtherCovers := slices.ContainsFunc(append(windows().Places(), r.Project.Root, r.state), func(other string) bool { return overlap(other, dir) || overlap(other, place) })
	if !isPart || hasOtherCovers {
		return nil, nil
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, nil
	}
	f = frame{}
	for _, e := range entries {
		s, source := peg{isDir: e.IsDir()}, filepath.Join(dir, e.Name())
		switch {
		case slices.Contains(p.tools.Hidden, source):
		case e.Type().IsRegular() && strings.Contains(e.Name(), filepath.Base(file)): // an editor's copy of it
			continue
		case e.Type() == fs.ModeSymlink:
			if s.target, err = os.Readlink(source); err != nil {
				return nil, nil
			}
		case e.Type()&^fs.ModeDir != 0 || !utf8.ValidString(e.Name()) || len(beside) == mostBesideBlank:
			return nil, nil
		default:
			beside = append(beside, boundary.Mount{Source: source, Target: filepath.Join(place, e.Name())})
		}
		f[e.Name()] = s
	}
	return f, beside
}
