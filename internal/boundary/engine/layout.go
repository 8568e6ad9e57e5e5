package engine

import (
	"slices"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/launch"
	"github.com/agent-room/room/internal/boundary/tree"
)

// A Layout is all that an engine has to show besides /proc and /dev.
type Layout struct {
	Program string
	Mounts  []boundary.Mount // each after those that it lies in; one with no Source is empty scratch space
	Links   [][2]string      // path and target
}

// Lay works out the layout of a room.
func Lay(spec boundary.Spec) (l Layout, err error) {
	if spec.Image == "" {
		l.Mounts, l.Links = boundary.Split(boundary.System())
		l.Links = append(l.Links, [2]string{"/etc/mtab", "/proc/self/mounts"})
	}
	for _, dir := range []string{"/tmp", "/var/tmp", "/dev/shm"} {
		l.Mounts = append(l.Mounts, boundary.Mount{Target: dir, Writable: true})
	}
	l.Program, err = launch.Self()
	l.Mounts = tree.Visible(slices.Concat(l.Mounts, []boundary.Mount{{Source: l.Program, Target: boundary.Program}}, spec.Mounts))
	return l, err
}
