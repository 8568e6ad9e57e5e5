package state

import (
	"errors"
	"io/fs"
	"maps"
	"slices"
)

// Rules are the rules of room allow and room deny, which stay with a room. They are stored in RulesFile.
type Rules struct {
	Format int      `json:"format"`
	Allow  []string `json:"allow"`
	Deny   []string `json:"deny"`
	// Registries are those of the ecosystems among the rules, as last found, so that the gate never waits for a tool.
	Registries map[string][]string `json:"registries,omitempty"`
}

// Rules reads the room's rules. A room that has none yet has empty lists.
func (r Room) Rules() (Rules, error) {
	rules, err := Read[Rules](r, RulesFile)
	if errors.Is(err, fs.ErrNotExist) {
		return Rules{Format: Format, Allow: []string{}, Deny: []string{}}, nil
	}
	return rules, err
}

// Locate takes from found the registries that the rules need, and reports whether that has changed any.
func (rules *Rules) Locate(found map[string][]string) (changed bool) {
	located := map[string][]string{}
	for _, known := range []map[string][]string{rules.Registries, found} {
		for name, urls := range known {
			if slices.Contains(rules.Allow, "@"+name) || slices.Contains(rules.Deny, "@"+name) {
				located[name] = urls
			}
		}
	}
	changed = !maps.EqualFunc(located, rules.Registries, slices.Equal)
	rules.Registries = located
	return changed
}
