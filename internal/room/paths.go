package room

import (
	"slices"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/workspace"
)

func inSystem(path string) bool {
	return slices.ContainsFunc(boundary.System(), func(dir string) bool { return workspace.Within(path, dir) })
}

// overlap reports whether either path is in the other.
func overlap(a, b string) bool { return workspace.Within(a, b) || workspace.Within(b, a) }
