package room

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/workspace/store"
)

// Agents make work trees beside the project. In the home folder those last, since the room has a home of its own. For a
// project elsewhere, besideDir in the room's folder stands in for the project's parent in the same way.
const besideDir = "beside"

// sharedFolders hold files of an image's or of the boundary's, which a folder of the room's own would cover.
var sharedFolders = []string{"/", "/opt", "/run", "/usr", "/usr/local", "/var", "/var/lib"}

// besidePath gives the path at which the room has besideDir, or "" if it cannot have that.
func (r *Room) besidePath() string {
	dir := filepath.Dir(r.Project.Root)
	taken := slices.Contains(sharedFolders, dir) || slices.Contains(boundary.Scratch, dir) || hostpath.Within(dir, r.Home) ||
		slices.ContainsFunc(boundary.System(), func(system string) bool { return hostpath.Overlap(dir, system) })
	if taken || posix.Mac || !r.Project.IsRepository() {
		return ""
	}
	return dir
}

// besideMounts gives the mount of besideDir, unless one of the others shows something at its path.
func (r *Room) besideMounts(others []boundary.Mount) ([]boundary.Mount, error) {
	target := r.besidePath()
	if _, taken := boundary.TopMount(others, target); target == "" || taken {
		return nil, nil
	}
	source := r.Path(besideDir)
	if err := os.Mkdir(source, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return []boundary.Mount{{Source: source, Target: target, Writable: true}}, nil
}

// places says where the room keeps what it writes outside the project.
func (r *Room) places() []store.Place {
	home := store.Place{Path: r.Home, Folder: state.HomeDir, Emptied: r.record.Stack == policy.Stranger}
	unmounted := home // as it is behind Seatbelt
	unmounted.Path = r.Path(state.HomeDir)
	places := []store.Place{unmounted, home}
	if path := r.besidePath(); path != "" {
		places = append(places, store.Place{Path: path, Folder: besideDir})
	}
	return places
}
