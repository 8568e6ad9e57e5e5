package plan

import (
	"slices"

	"github.com/agent-room/room/internal/mcp"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/settings"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/toolchain"
)

// MCPRun gathers what decides which MCP servers a run with these settings gets.
func MCPRun(room state.Room, s settings.Settings, host toolchain.Host) mcp.Run {
	// A fault in the stored rules is reported when they are read under the lock.
	stored, _ := room.Rules()
	allow, _ := policy.ParseRules(stored.Allow)
	return mcp.Run{
		Host:     mcp.Host{Home: room.Home, Project: room.Project.Root, Dir: room.Dir, Writable: host.Writable, InWindows: host.InWindows},
		HasImage: s.Image != "",
		Stack:    s.Stack,
		Allow:    slices.Concat(s.Allow, allow),
		Imports:  s.Imports,
		Defined:  s.DefinedSecrets,
		Store:    room.SecretStore(),
	}
}
