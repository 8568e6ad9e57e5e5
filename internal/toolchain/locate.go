package toolchain

import (
	"context"
	"sync"
)

// Locator returns a function that gives the addresses of an ecosystem's registries, or none if they are not known. It asks
// about each ecosystem once, when that is first wanted, and is safe for concurrent use.
func (h Host) Locator() func(ctx context.Context, ecosystem string) []string {
	var mu sync.Mutex
	known := map[string][]string{}
	return func(ctx context.Context, ecosystem string) []string {
		mu.Lock()
		defer mu.Unlock()
		if _, asked := known[ecosystem]; !asked {
			answer, _ := h.Ask(ctx, ecosystem) // room allow says why they are not known
			known[ecosystem] = answer.Registries
		}
		return known[ecosystem]
	}
}
