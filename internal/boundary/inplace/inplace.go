// Package inplace fits a room to a boundary with Traits.InPlace, which is Seatbelt on macOS.
//
// Such a room has no mounts and no network of its own. It has each file at the host's path: its copy of the project and
// its home in the state folder, and whatever else it is shown where that lies. It reaches the gate on the host's loopback.
// Callers describe the room as if it had mounts and a network, and these functions translate that.
package inplace

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/state"
)

// CheckMounts refuses a mount of the user's into the project, since nothing can be put into the room's copy.
func CheckMounts(room state.Room, mounts []boundary.Mount) error {
	for _, m := range mounts {
		if hostpath.Within(m.Target, room.Project.Root) {
			return fmt.Errorf("the seatbelt boundary has no mounts, so it cannot put %s into the room's copy; move it out of the project and mount it there, or use --boundary container", m.Target)
		}
	}
	return nil
}

// Spec returns spec with its mounts at their sources, if they come from the room's folder or a link in its home stands for them.
// Any other mount that is not at its source is left for the boundary to refuse.
func Spec(room state.Room, spec boundary.Spec) boundary.Spec {
	spec.Mounts = slices.Clone(spec.Mounts)
	for i, m := range spec.Mounts {
		isLinked := hostpath.Below(m.Target, room.Home) && hostpath.Real(m.Target) != m.Source
		if isLinked || hostpath.Within(m.Source, room.Folder) {
			spec.Mounts[i].Target = m.Source
		}
	}
	spec.InPlace.Denied = []string{room.Home, room.State, room.Project.Root} // These stay denied where a wider mount holds them.
	return spec
}

// Covered returns the host's paths that covers would hide in mounts. Nothing can be laid over a path, so those have to be denied.
func Covered(mounts, covers []boundary.Mount) (paths []string) {
	for _, cover := range covers {
		below, _ := boundary.TopMount(mounts, cover.Target)
		paths = append(paths, below.Source+cover.Target[len(below.Target):])
	}
	return paths
}

// InCopy returns where the room has a path of the project. It returns any other path as it is.
func InCopy(room state.Room, path string) string {
	if hostpath.Within(path, room.Project.Root) {
		return room.Tree() + path[len(room.Project.Root):]
	}
	return path
}

// HostPath returns what stands for a path that the room would have if it had mounts, and reports whether the room can reach that.
func HostPath(room state.Room, mounts []boundary.Mount, path string) (string, bool) {
	isAtSource := func(m boundary.Mount) bool {
		return hostpath.Within(path, m.Target) && hostpath.Real(m.Target) == m.Source
	}
	switch {
	case hostpath.Within(path, filepath.Dir(boundary.Program)): // Room's own files are made in the start folder.
		return room.Path(state.StartDir, filepath.Base(path)), true
	case hostpath.Within(path, room.Project.Root):
		return InCopy(room, path), true
	case slices.ContainsFunc(mounts, isAtSource):
		return path, true
	case hostpath.Within(path, room.Home):
		return room.Path(state.HomeDir, path[len(room.Home):]), true
	}
	return path, boundary.InSystem(path) || !filepath.IsAbs(path)
}

// Variables returns the variables that every such room needs, given the PATH that it would have with mounts.
func Variables(room state.Room, mounts []boundary.Mount, path string) map[string]string {
	var dirs []string
	for _, dir := range filepath.SplitList(path) {
		if dir, reachable := HostPath(room, mounts, dir); reachable { // Some searches end at a program that is denied.
			dirs = append(dirs, dir)
		}
	}
	home := room.Path(state.HomeDir)
	return map[string]string{
		"PATH":               WithDeveloperTools(strings.Join(dirs, ":")),
		"HOME":               home,
		"GOENV":              home + "/.config/go/env",        // @go puts its settings there, and Go on macOS looks elsewhere.
		"GODEBUG":            "x509sslcertoverrideplatform=1", // With this, Go from 1.27 takes the bundle of certificates.
		"NODE_USE_ENV_PROXY": "1",                             // With this, Node's fetch takes the proxy.
	}
}

// WithDeveloperTools puts Xcode's tools on a PATH before their shims in /usr/bin, which keep a cache where the room cannot write.
func WithDeveloperTools(path string) string {
	dirs := filepath.SplitList(path)
	if i := slices.Index(dirs, "/usr/bin"); i >= 0 && boundary.Developer() != "" {
		dirs = slices.Insert(dirs, i, boundary.Developer()+"/usr/bin")
	}
	return strings.Join(dirs, ":")
}
