package container

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/agent-room/room/internal/boundary"
)

// isRunsc reports whether a runtime brings its own /proc and /sys. Any other gets the covers that this kernel needs.
func isRunsc(runtime string) bool { return filepath.Base(runtime) == "runsc" }

// checkSharedKernel handles a room that has turned out to share this kernel, in namespaces whose sysctls the host cannot
// set. It refuses the room, or returns what the user must be told.
func (d *driver) checkSharedKernel(nested bool, settings []string) (notes []string, err error) {
	switch {
	case isRunsc(d.runtime):
		return nil, fmt.Errorf("%s has started the room on this machine's kernel, so it is not gVisor; install the real one, or give that runtime its own name", d.runtime)
	case d.name == "docker" && nested: // The container's cgroup is the daemon's, and only root can write it.
		return []string{"under Docker, a nested sandbox can make cgroup namespaces; --nested=false denies them"}, nil
	case d.name == "docker":
		return []string{"under Docker, /proc has Docker's covers and not room's"}, nil
	case slices.Contains(settings, "user/max_cgroup_namespaces"):
		return nil, fmt.Errorf("%s shares this kernel, and under it room cannot keep a nested sandbox from your cgroups; add --nested=false, or use a --runtime that is named runc or crun", d.runtime)
	}
	return nil, nil
}

// Identify implements boundary.Identifier. It names the engine, and its runtime if that is known.
func (Boundary) Identify(_ context.Context, config boundary.Config) (boundary.Identity, error) {
	d, err := find(config.Preview())
	if err != nil {
		return boundary.Identity{}, err
	}
	return boundary.Identity{Program: d.program, Runtime: d.runtime}, nil
}

func needsGroup(l boundary.Limits) (flag string) {
	switch {
	case l.Memory > 0:
		return "--memory"
	case l.CPUs > 0:
		return "--cpus"
	}
	return ""
}

// podmanFlags are the flags of podman run that apply on every system.
var podmanFlags = []string{
	"--userns=keep-id", "--pid=private", "--uts=private", "--read-only-tmpfs=false", "--image-volume=ignore", "--systemd=false",
	"--http-proxy=false", "--no-hosts", "--passwd=false", "--sdnotify=ignore",
}
