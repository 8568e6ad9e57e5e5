package room

import (
	"context"
	"slices"

	"github.com/agent-room/room/internal/gate"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/toolchain"
)

// findTokens gathers the tokens in the addresses of the run's registries. No file of the room's has them, so for a preset
// that room allow has added during the run, the user's tool is asked again.
func (l *livePolicy) findTokens() {
	var addresses []toolchain.TokenAddress
	for _, answer := range l.plan.Registries {
		addresses = append(addresses, answer.Tokens...)
	}
	stored, _ := l.plan.Room.Rules() // a fault in them refuses every request
	for name, registries := range stored.Registries {
		if slices.ContainsFunc(registries, policy.HasPathPlaceholder) && !slices.Equal(registries, l.plan.Registries[name].Registries) {
			answer, _ := l.plan.ToolHost().Ask(context.Background(), name) // without it, the registry gets the placeholder
			addresses = slices.Concat(answer.Tokens, addresses)
		}
	}
	l.tokens = nil
	for _, address := range addresses {
		if token, err := gate.NewPathToken(address.Real, address.Shown); err == nil { // or else no rule was made of it either
			l.tokens = append(l.tokens, token)
		}
	}
}

func (l *livePolicy) pathTokens() []gate.PathToken {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.tokens
}
