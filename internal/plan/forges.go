package plan

import (
	"context"
	"maps"
	"slices"

	"github.com/agent-room/room/internal/policy"
)

// forgeRewrites maps the SSH addresses of the forges that the run's presets allow to their HTTPS addresses. It leaves out a
// forge to which a rule allows raw TCP, since the room may then have a key of its own.
func (p Plan) forgeRewrites(ctx context.Context) map[string]string {
	rewrites := map[string]string{}
	for _, answer := range p.Registries {
		for _, address := range answer.Forges {
			forge, err := policy.ParseRule(address)
			if err == nil && !p.allowsRawTCP(forge.Host) {
				maps.Copy(rewrites, forge.Rewrites(p.Room.Project.Remotes(ctx)))
			}
		}
	}
	return rewrites
}

func (p Plan) allowsRawTCP(host policy.Host) bool {
	// A fault in the stored rules is reported when they are read under the lock.
	stored, _ := p.Room.Rules()
	allow, _ := policy.ParseRules(stored.Allow)
	return slices.ContainsFunc(slices.Concat(p.Policy.Allow, allow), func(r policy.Rule) bool { return r.Scheme == policy.TCP && r.Host == host })
}
