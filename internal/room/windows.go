package room

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/wsl"
)

// Under WSL a room is shown nothing of Windows but what the user has chosen: the project, and what --mount names.

func underWSL() bool { return windows().Version > 0 }

func windows() wsl.Host {
	host, _ := wsl.Here() // checkWSL refuses the run
	return host
}

func checkWSL() error {
	host, err := wsl.Here()
	if host.Version == 1 {
		return errors.New("WSL 1 has no Linux kernel to make a room of; convert this distribution from Windows, with wsl --set-version NAME 2")
	}
	return err
}

// inWindows reports whether a path of the host leads to Windows, and not to a part of it that the user has chosen.
func (p *plan) inWindows(place Place, path string) bool {
	if !underWSL() || !filepath.IsAbs(path) {
		return false
	}
	if path = filepath.Clean(path); !windows().OnDrive(path) || p.isChosen(place, path) { // to look at a drive is slow
		path = hostpath.Real(path)
	}
	return windows().Holds(path) && !p.isChosen(place, path)
}

func (p *plan) isChosen(place Place, path string) bool {
	return hostpath.Within(path, place.Project.Root) || slices.ContainsFunc(p.settings.Mounts, func(m boundary.Mount) bool { return hostpath.Within(path, m.Source) })
}

// linuxEnv is the host's environment, without Windows's folders, which WSL adds to PATH.
func (p *plan) linuxEnv(place Place) []string {
	env := os.Environ()
	for i, variable := range env {
		if path, ok := strings.CutPrefix(variable, "PATH="); ok && underWSL() {
			dirs := slices.DeleteFunc(filepath.SplitList(path), func(dir string) bool { return p.inWindows(place, dir) })
			env[i] = "PATH=" + strings.Join(dirs, ":")
		}
	}
	return env
}

// unasked lists the mounts that the plan has added of its own accord, from outside the room's state. The entries of
// toolchains' frames are among the furnished ones.
func (p *plan) unasked(r *Room, furnished []boundary.Mount) []boundary.Mount {
	return slices.DeleteFunc(slices.Concat(furnished, p.mounts), func(m boundary.Mount) bool {
		return hostpath.Within(m.Source, r.Folder) || p.isChosen(r.Where(), m.Source)
	})
}

// coverWindows lays something empty over whatever the system's tools and the unasked mounts would show of Windows. A
// mount brings all that is mounted below it, and an ordinary user cannot take it without.
func (r *Room) coverWindows(spec *boundary.Spec, image string, unasked []boundary.Mount) error {
	host, err := wsl.Here()
	if err != nil || host.Version == 0 {
		return err
	}
	var system []boundary.Mount
	if image == "" {
		system, _ = boundary.Split(boundary.System())
	}
	all := slices.Concat(system, spec.Mounts)
	for _, m := range slices.Concat(system, unasked) {
		for _, target := range host.Shown(hostpath.Real(m.Source), m.Target) {
			info, err := os.Lstat(m.Source + target[len(m.Target):])
			if top := topMount(all, target); errors.Is(err, os.ErrNotExist) || top.Source != m.Source || top.Target != m.Target {
				continue
			}
			// What cannot be looked at is a drive that has gone, and may come back.
			cover := boundary.Mount{Source: r.Path(state.StartDir, "windows", digest([]byte(target))), Target: target}
			if err := makeCover(cover, err != nil || info.IsDir(), spec.Mounts); err != nil {
				return fmt.Errorf("cannot keep %s, which is Windows's, out of the room: %w", target, err)
			}
			spec.Mounts = append(spec.Mounts, cover)
		}
	}
	return nil
}

// makeCover makes a cover's source. It is read-only in the room, so it needs the points of the mounts that lie in it.
func makeCover(cover boundary.Mount, isDir bool, mounts []boundary.Mount) error {
	err := makeEmpty(cover.Source, isDir)
	for _, m := range mounts {
		if rest, inside := strings.CutPrefix(m.Target, cover.Target+"/"); inside && err == nil {
			info, errStat := os.Stat(m.Source)
			err = makeEmpty(filepath.Join(cover.Source, rest), errStat != nil || info.IsDir())
		}
	}
	return err
}

func makeEmpty(path string, isDir bool) error {
	if isDir {
		return os.MkdirAll(path, 0o755)
	} else if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, nil, 0o644)
}
