package room

import (
	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/hostpath"
)

func inSystem(path string) bool {
	return hostpath.WithinAny(path, boundary.System())
}
