// Package contrib has the one type in which an agent, a toolchain or a registry says what it adds to a run.
// Each of those returns a Contribution, and package plan merges them with the user's settings.
package contrib

import (
	"maps"
	"slices"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/policy"
)

// A Contribution is what one source adds to a run. The zero value adds nothing.
type Contribution struct {
	Mounts   []boundary.Mount  // where two have the same target, the later is on top
	Commands map[string]string // the programs to put first on the room's PATH, by name
	Files    map[string]string // the content of files to write for the room, by their paths there
	Env      map[string]string // variables that take precedence over those that room sets itself
	// DefaultEnv has variables that yield to Env, and to room's own for the proxy, certificates and secrets. Its PATH is
	// extended, and not replaced. rootfs.Environment.For has the whole order.
	DefaultEnv map[string]string
	Allow      []policy.Rule
	Deny       []policy.Rule
	APIs       []policy.API    // where the gate judges an agent's requests
	Secrets    []config.Secret // where each is found and where it may be sent, never its value
	Remarks    []string        // what the user is told at the start
}

// Merge joins contributions into one that shares no map or list with them. Lists keep their order, and where two maps have
// the same key the later wins.
func Merge(parts ...Contribution) Contribution {
	merged := Contribution{
		Commands:   map[string]string{},
		Files:      map[string]string{},
		Env:        map[string]string{},
		DefaultEnv: map[string]string{},
	}
	for _, part := range parts {
		maps.Copy(merged.Commands, part.Commands)
		maps.Copy(merged.Files, part.Files)
		maps.Copy(merged.Env, part.Env)
		maps.Copy(merged.DefaultEnv, part.DefaultEnv)
		merged.Mounts = slices.Concat(merged.Mounts, part.Mounts)
		merged.Allow = slices.Concat(merged.Allow, part.Allow)
		merged.Deny = slices.Concat(merged.Deny, part.Deny)
		merged.APIs = slices.Concat(merged.APIs, part.APIs)
		merged.Secrets = slices.Concat(merged.Secrets, part.Secrets)
		merged.Remarks = slices.Concat(merged.Remarks, part.Remarks)
	}
	return merged
}
