package agent

import (
	"fmt"
	"slices"

	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/policy"
)

// share makes the setups of several agents fit in one room. Each key becomes its agent's alone, so that two of them can have
// the same variable or the same routes, and gets another name if a different key has its own already.
func share(setups []Setup) ([]Setup, error) {
	var shared []Setup
	var earlier []config.Secret
	for _, s := range setups {
		s.keys = slices.Clone(s.keys)
		for i := range s.keys {
			s.keys[i].owner = s.name()
		}
		s.Secrets = slices.Clone(s.Secrets)
		for i := range s.Secrets {
			key := &s.Secrets[i]
			key.Agent = s.name()
			if slices.ContainsFunc(earlier, func(other config.Secret) bool { return other.Name == key.Name && other.From != key.From }) {
				key.Name = s.name() + "-" + key.Name
			}
		}
		for _, other := range shared {
			if file := clashingSeed(s, other); file != "" {
				return nil, fmt.Errorf("%s and %s both keep their settings in ~/%s, so they cannot share a room; give one a room of its own with -n NAME", other.name(), s.name(), file)
			}
		}
		earlier = append(earlier, s.Secrets...)
		shared = append(shared, s)
	}
	return shared, nil
}

// clashingSeed returns a file that both agents seed, or "". Each would undo the other's key or choices there.
func clashingSeed(a, b Setup) string {
	for _, seed := range a.seeds() {
		if slices.ContainsFunc(b.seeds(), func(other policy.Seed) bool { return other.Path == seed.Path }) {
			return seed.Path
		}
	}
	return ""
}

func (s Setup) seeds() (seeds []policy.Seed) {
	for _, key := range s.keys {
		seeds = slices.Concat(seeds, s.agent.Seeds, key.Seeds)
	}
	return seeds
}
