//go:build !asmac

package container

import (
	"cmp"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/engine"
	"github.com/agent-room/room/internal/boundary/launch"
)

// checkGuest says why this program cannot be the container's guest.
func checkGuest(spec boundary.Request) error {
	if spec.Image == "" {
		return nil
	}
	return cmp.Or(boundary.CheckImage(spec.Image), engine.CheckStatic("/proc/self/exe"))
}

func (*builder) supplyGuest([]boundary.Mount) error { return nil }

func (d *driver) settings(spec boundary.Request) []string { return launch.Sysctls(spec, d.group) }
