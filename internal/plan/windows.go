package plan

// Under WSL a room is shown nothing of Windows but what the user has chosen: the project, and what --mount names.

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/wsl"
)

// windows describes where Windows is mounted. Its Version is 0 on a host that is not under WSL.
func windows() wsl.Host {
	host, _ := wsl.Here() // checkWSL refuses a run for which that cannot be told
	return host
}

func checkWSL() error {
	host, err := wsl.Here()
	if host.Version == 1 {
		return errors.New("WSL 1 has no Linux kernel to make a room of; convert this distribution from Windows, with wsl --set-version NAME 2")
	}
	return err
}

// chosenFolders lists what the user has chosen to show the room.
func chosenFolders(room state.Room, mounts []boundary.Mount) []string {
	chosen := []string{room.Project.Root}
	for _, m := range mounts {
		chosen = append(chosen, m.Source)
	}
	return chosen
}

// UserChose reports whether a path of the host is in the project or in something that the user has mounted.
func (p Plan) UserChose(path string) bool {
	return hostpath.WithinAny(path, chosenFolders(p.Room, p.Settings.Mounts))
}

// inWindows reports whether a path of the host leads to Windows, and not to one of the chosen folders.
func inWindows(path string, chosen []string) bool {
	if windows().Version == 0 || !filepath.IsAbs(path) {
		return false
	}
	path = filepath.Clean(path)
	if !windows().OnDrive(path) || hostpath.WithinAny(path, chosen) { // following links on a drive is slow
		path = hostpath.Real(path)
	}
	return windows().Holds(path) && !hostpath.WithinAny(path, chosen)
}

// withoutWindows returns an environment without the folders of Windows that WSL adds to PATH.
func withoutWindows(env, chosen []string) []string {
	if windows().Version == 0 {
		return env
	}
	env = slices.Clone(env)
	for i, variable := range env {
		if path, ok := strings.CutPrefix(variable, "PATH="); ok {
			dirs := slices.DeleteFunc(filepath.SplitList(path), func(dir string) bool { return inWindows(dir, chosen) })
			env[i] = "PATH=" + strings.Join(dirs, ":")
		}
	}
	return env
}
