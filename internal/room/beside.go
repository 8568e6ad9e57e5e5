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

// besideDir, in a room's folder, stands in for the project's parent folder, so that the work trees that agents make beside
// the project last between runs. A project in the home folder needs none, since the room has a home of its own.
const besideDir = "beside"

// sharedFolders hold files of an image's or of the boundary's, so besideDir must not cover them.
var sharedFolders = []string{"/", "/opt", "/run", "/usr", "/usr/local", "/var", "/var/lib"}

// besidePath gives the path at which the room has besideDir, or "" if it cannot have that.
func besidePath(r state.Room) string {
	dir := filepath.Dir(r.Project.Root)
	taken := slices.Contains(sharedFolders, dir) || slices.Contains(boundary.Scratch, dir) || hostpath.Within(dir, r.Home) ||
		slices.ContainsFunc(boundary.System(), func(system string) bool { return hostpath.Overlap(dir, system) })
	if taken || posix.Mac || !r.Project.IsRepository() {
		return ""
	}
	return dir
}

// besideMounts gives the mount of besideDir, unless one of the others shows something at its path.
func besideMounts(r state.Room, others []boundary.Mount) ([]boundary.Mount, error) {
	target := besidePath(r)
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
func places(r *Room) []store.Place {
	home := store.Place{Path: r.Home, Folder: state.HomeDir, Emptied: r.record.Stack == policy.Stranger}
	unmounted := home // as it is behind Seatbelt
	unmounted.Path = r.Path(state.HomeDir)
	kept := []store.Place{unmounted, home}
	if path := besidePath(r.Room); path != "" {
		kept = append(kept, store.Place{Path: path, Folder: besideDir})
	}
	return kept
}
