//go:build !asmac

package container

import (
	"cmp"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/engine"
	"github.com/agent-room/room/internal/boundary/launch"
)

// checkGuest says why this program cannot be the container's guest.
func checkGuest(request boundary.Request) error {
	if request.Image == "" {
		return nil
	}
	return cmp.Or(boundary.CheckImage(request.Image), engine.CheckStatic("/proc/self/exe"))
}

func (*builder) supplyGuest([]boundary.Mount) error { return nil }

func (d *driver) settings(request boundary.Request) []string { return launch.Sysctls(request, d.group) }
