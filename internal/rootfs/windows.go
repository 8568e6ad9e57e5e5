package rootfs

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

// CoverWindows returns, under WSL, mounts of something empty over whatever a sandbox would see of Windows without the user having
// chosen it. That can be in the system's tools, unless the sandbox has an image, or in those of its mounts that are unasked.
// A mount brings all that is mounted below it, and an ordinary user cannot take it without.
func CoverWindows(room state.Room, hasImage bool, mounts, unasked []boundary.Mount) (covers []boundary.Mount, err error) {
	host, err := wsl.Here()
	if err != nil || host.Version == 0 {
		return nil, err
	}
	var system []boundary.Mount
	if !hasImage {
		system, _ = boundary.Split(boundary.System())
	}
	all := slices.Concat(system, mounts)
	for _, m := range slices.Concat(system, unasked) {
		for _, target := range host.Shown(hostpath.Real(m.Source), m.Target) {
			info, err := os.Lstat(m.Source + target[len(m.Target):])
			top, _ := boundary.TopMount(all, target)
			if errors.Is(err, os.ErrNotExist) || top.Source != m.Source || top.Target != m.Target {
				continue
			}
			isDir := err != nil || info.IsDir() // what cannot be looked at is a drive that has gone, and may come back
			cover := boundary.Mount{Source: room.Path(state.StartDir, "windows", digest(target)), Target: target}
			if err := makeCover(cover, isDir, slices.Concat(mounts, covers)); err != nil {
				return nil, fmt.Errorf("cannot keep %s, which is Windows's, out of the room: %w", target, err)
			}
			covers = append(covers, cover)
		}
	}
	return covers, nil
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
