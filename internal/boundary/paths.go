//go:build !windows

package boundary

import (
	"errors"
	"os"
	"syscall"
)

// System lists the system's tools and settings. Some of the paths may not exist.
func System() []string { return system() }

// Split gives read-only mounts for those of the paths that exist, and the path and target of those that are links.
func Split(paths []string) (mounts []Mount, links [][2]string) {
	for _, path := range paths {
		if target, err := os.Readlink(path); err == nil {
			links = append(links, [2]string{path, target})
		} else if errors.Is(err, syscall.EINVAL) {
			mounts = append(mounts, Mount{Source: path, Target: path, Fixed: true})
		}
	}
	return mounts, links
}
