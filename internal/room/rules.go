package room

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/agent-room/room/internal/plan"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/settings"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/toolchain"
)

// StoredRules are the rules that stay with one room, and hold in all its runs beside those of the run itself.
type StoredRules struct{ room *Room }

// StoredRules gives access to the room's own rules.
func (r *Room) StoredRules() StoredRules { return StoredRules{r} }

// Add stores allow rules, or else deny rules, each in place of its exact opposite. It returns all that are stored.
func (s StoredRules) Add(ctx context.Context, allow bool, texts []string) (rules state.Rules, err error) {
	added, err := policy.ParseRules(texts)
	if err != nil {
		return state.Rules{}, err
	}
	err = s.room.locked(ctx, func(*state.Lock) (err error) {
		rules, err = s.addLocked(ctx, allow, added)
		return err
	})
	if err == nil && allow {
		openPorts(ctx, s.room)
	}
	return rules, err
}

// Remove takes allow rules, or else deny rules, out of the room's, and out of a file if from names one. It changes nothing
// unless each rule is in one of those.
func (s StoredRules) Remove(ctx context.Context, from *settings.Origin, allow bool, texts []string) (Saved, error) {
	r := s.room
	unwanted, err := policy.ParseRules(texts)
	if err != nil {
		return Saved{}, err
	}
	sources, err := r.Configuration()
	if err != nil {
		return Saved{}, err
	}
	for _, rule := range unwanted {
		if err := sources.CheckRemoval(from, allow, rule.String()); err != nil {
			return Saved{}, err
		}
	}
	var saved Saved
	edit := settings.RuleEdit{Allow: allow, Rules: texts, Remove: true}
	if from != nil {
		edit.To = *from
		if saved.File, err = r.SettingsPlace().CheckEdit(edit); err != nil {
			return Saved{}, err
		}
	}
	if r.Exists() {
		rules, err := s.drop(ctx, allow, unwanted)
		if err != nil {
			return Saved{}, err
		}
		saved.Rules = &rules
	}
	if from != nil {
		saved.Holds = true
		_, err = r.SettingsPlace().SaveEdit(edit)
	}
	return saved, err
}

func (s StoredRules) drop(ctx context.Context, allow bool, unwanted []policy.Rule) (rules state.Rules, err error) {
	r := s.room
	err = r.locked(ctx, func(*state.Lock) (err error) {
		if rules, err = r.Rules(); err != nil {
			return err
		}
		list := &rules.Deny
		if allow {
			list = &rules.Allow
		}
		for _, rule := range unwanted {
			*list = slices.DeleteFunc(*list, func(stored string) bool { return stored == rule.String() })
		}
		rules.Locate(nil)
		return state.Write(r.Room, state.RulesFile, rules)
	})
	if err == nil && !allow { // an allow rule that it has overridden may name a port
		openPorts(ctx, r)
	}
	return rules, err
}

func (s StoredRules) addLocked(ctx context.Context, allow bool, added []policy.Rule) (state.Rules, error) {
	r := s.room
	rules, err := r.Rules()
	if err != nil {
		return state.Rules{}, err
	}
	registries, err := s.askRegistries(ctx, added)
	if err != nil {
		return state.Rules{}, err
	}
	expanded, err := policy.Expand(added, !allow, registries.URLs())
	if err != nil {
		return state.Rules{}, err
	}
	if allow {
		if err := r.record.Stack.Check(expanded); err != nil {
			return state.Rules{}, err
		}
		home, err := safefs.Open(r.Path(state.HomeDir))
		if err != nil {
			return state.Rules{}, err
		}
		defer home.Close()
		registries.WriteSettings(home) // the next start remarks on a file that the room has made its own
	}
	for _, rule := range added {
		same := func(stored string) bool { return stored == rule.String() }
		rules.Allow = slices.DeleteFunc(rules.Allow, same)
		rules.Deny = slices.DeleteFunc(rules.Deny, same)
		if allow {
			rules.Allow = append(rules.Allow, rule.String())
		} else {
			rules.Deny = append(rules.Deny, rule.String())
		}
	}
	rules.Locate(registries.URLs())
	return rules, state.Write(r.Room, state.RulesFile, rules)
}

// askRegistries asks the user's tools for the registries of each ecosystem among some rules.
func (s StoredRules) askRegistries(ctx context.Context, rules []policy.Rule) (toolchain.Registries, error) {
	host := plan.ToolHost(s.room.Room, s.room.record)
	registries := toolchain.Registries{}
	for _, name := range policy.Ecosystems(rules) {
		answer, err := host.Ask(ctx, name)
		if err != nil {
			return nil, fmt.Errorf("@%s: %w", name, err)
		}
		registries[name] = answer
	}
	return registries, nil
}

// Saved says where rules were written.
type Saved struct {
	File  string
	Holds bool         // false if they wait for the file to be trusted
	Rules *state.Rules // the room's, if there is one yet
}

// Save is Add that also writes the rules to the project's file or the user's, and needs no room. If either the
// room or the file would refuse them, neither changes.
func (s StoredRules) Save(ctx context.Context, to settings.Origin, allow bool, texts []string) (Saved, error) {
	r := s.room
	if _, err := policy.ParseRules(texts); err != nil {
		return Saved{}, err
	}
	place := r.SettingsPlace()
	edit := settings.RuleEdit{To: to, Allow: allow, Rules: texts}
	file, err := place.CheckEdit(edit)
	if err != nil {
		return Saved{}, err
	}
	saved := Saved{File: file}
	if err := r.load(); !errors.Is(err, state.ErrNoRoom) {
		rules, err := s.Add(ctx, allow, texts)
		if err != nil {
			return Saved{}, err
		}
		saved.Rules = &rules
	}
	// SaveEdit locks the file's folder. That has to come after the room's lock, since apply takes the two in this order.
	saved.Holds, err = place.SaveEdit(edit)
	switch {
	case err == nil:
		return saved, nil
	case saved.Rules != nil:
		return Saved{}, fmt.Errorf("%s has the rules, but saving them failed: %w; mend that, and run this again", r.Name, err)
	}
	return Saved{}, fmt.Errorf("saving the rules failed: %w; mend that, and run this again", err)
}

// saveRegistries points the room's stored rules at the registries that a run has found. It needs the lock on the state.
func saveRegistries(r state.Room, found toolchain.Registries) error {
	if len(found) == 0 {
		return nil
	}
	rules, err := r.Rules()
	if err != nil || !rules.Locate(found.URLs()) {
		return err
	}
	return state.Write(r, state.RulesFile, rules)
}

// withStoredRules joins one run's policy to the stored rules as they are now.
func withStoredRules(r state.Room, run policy.Policy) (policy.Policy, error) {
	stored, err := r.Rules()
	if err != nil {
		return policy.Policy{}, err
	}
	read := func(texts []string, deny bool) ([]policy.Rule, error) {
		rules, err := policy.ParseRules(texts)
		if err != nil {
			return nil, err
		}
		return policy.Expand(rules, deny, stored.Registries)
	}
	allow, errAllow := read(stored.Allow, false)
	deny, errDeny := read(stored.Deny, true)
	run.Allow = slices.Concat(run.Allow, allow)
	run.Deny = slices.Concat(run.Deny, deny)
	return run, errors.Join(errAllow, errDeny)
}
