package rootfs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/state"
)

// BesideDir is in a room's folder. It stands in for the project's parent folder, so that the work trees that agents make beside
// the project last between runs. A project in the home folder needs none, since the room has a home of its own.
const BesideDir = "beside"

// sharedFolders hold files of an image's or of the boundary's, so BesideDir must not cover them.
var sharedFolders = []string{"/", "/opt", "/run", "/usr", "/usr/local", "/var", "/var/lib"}

// BesidePath gives the path at which the room has BesideDir, or "" if it cannot have that.
func BesidePath(r state.Room) string {
	dir := filepath.Dir(r.Project.Root)
	taken := slices.Contains(sharedFolders, dir) || slices.Contains(boundary.Scratch, dir) || hostpath.Within(dir, r.Home) ||
		slices.ContainsFunc(boundary.System(), func(system string) bool { return hostpath.Overlap(dir, system) })
	if taken || posix.Mac || !r.Project.IsRepository() {
		return ""
	}
	return dir
}

// BesideMounts gives the mount of BesideDir, unless one of the others shows something at its path.
func BesideMounts(r state.Room, others []boundary.Mount) ([]boundary.Mount, error) {
	target := BesidePath(r)
	if _, taken := boundary.TopMount(others, target); target == "" || taken {
		return nil, nil
	}
	source := r.Path(BesideDir)
	if err := os.Mkdir(source, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return []boundary.Mount{{Source: source, Target: target, Writable: true}}, nil
}
