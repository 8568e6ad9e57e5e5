package room

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/agent-room/room/internal/gate"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/toolchain"
)

// Rules are those that stay with a room.
type Rules struct {
	Format int      `json:"format"`
	Allow  []string `json:"allow"`
	Deny   []string `json:"deny"`
	// Registries are those of the ecosystems among the rules, as last found, so that the gate never waits for a tool.
	Registries map[string][]string `json:"registries,omitempty"`
}

// locate takes the registries that the rules need, and reports whether that changed any.
func (rules *Rules) locate(found map[string][]string) (changed bool) {
	located := map[string][]string{}
	for _, known := range []map[string][]string{rules.Registries, found} {
		for name, urls := range known {
			if slices.Contains(rules.Allow, "@"+name) || slices.Contains(rules.Deny, "@"+name) {
				located[name] = urls
			}
		}
	}
	changed, rules.Registries = !maps.EqualFunc(located, rules.Registries, slices.Equal), located
	return changed
}

func (r *Room) rules() (Rules, error) {
	rules, err := state.Read[Rules](r.Room, state.RulesFile)
	if errors.Is(err, fs.ErrNotExist) {
		return Rules{Format: state.Format, Allow: []string{}, Deny: []string{}}, nil
	}
	return rules, err
}

// AddRules stores allow rules, or else deny rules, each in place of its exact opposite. It returns all that are stored.
func (r *Room) AddRules(ctx context.Context, allow bool, texts []string) (rules Rules, err error) {
	parsed, err := policy.ParseRules(texts)
	if err != nil {
		return rules, err
	}
	err = r.locked(ctx, func(*state.Lock) (err error) {
		if rules, err = r.rules(); err != nil {
			return err
		}
		p := &plan{writable: r.record.Writable}
		p.answers = map[string]toolchain.Answer{}
		for _, name := range policy.Ecosystems(parsed) {
			if p.answers[name], err = r.Where().askRegistries(ctx, p.toolHost(r), name); err != nil {
				return fmt.Errorf("@%s: %w", name, err)
			}
		}
		expanded, err := policy.Expand(parsed, !allow, p.registries())
		if err == nil && allow {
			if err = r.record.Stack.Check(expanded); err == nil {
				err = r.writeSettings(p)
			}
		}
		if err != nil {
			return err
		}
		for _, rule := range parsed {
			same := func(stored string) bool { return stored == rule.String() }
			rules.Allow, rules.Deny = slices.DeleteFunc(rules.Allow, same), slices.DeleteFunc(rules.Deny, same)
			if allow {
				rules.Allow = append(rules.Allow, rule.String())
			} else {
				rules.Deny = append(rules.Deny, rule.String())
			}
		}
		rules.locate(p.registries())
		return state.Write(r.Room, state.RulesFile, rules)
	})
	return rules, err
}

// policyWith joins one run's policy to the stored rules as they are now.
func (r *Room) policyWith(run policy.Policy) (policy.Policy, error) {
	stored, err := r.rules()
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
	run.Allow, run.Deny = slices.Concat(run.Allow, allow), slices.Concat(run.Deny, deny)
	return run, errors.Join(errAllow, errDeny)
}

// A livePolicy is what the gate asks for every decision, which is how another process's command reaches a running room.
type livePolicy struct {
	room *Room
	plan *plan

	mu     sync.Mutex
	file   *os.File    // held open, so that no later rules file gets its inode
	seen   fs.FileInfo // nil if there was none
	loaded bool
	joined policy.Policy
	tokens []gate.PathToken
}

func (l *livePolicy) get() (policy.Policy, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	path := filepath.Join(l.room.Folder, state.RulesFile)
	now, err := os.Stat(path)
	same := errors.Is(err, fs.ErrNotExist) && l.seen == nil || os.SameFile(now, l.seen) && now.ModTime().Equal(l.seen.ModTime()) && now.Size() == l.seen.Size()
	if !same || !l.loaded {
		l.file.Close()
		l.file, _ = os.Open(path) // the read below reports a failure
		l.seen, _ = l.file.Stat()
		l.joined, err = l.room.policyWith(l.plan.policy)
		if l.loaded = err == nil; err != nil {
			return policy.Policy{}, err
		}
		l.findTokens()
	}
	p := l.joined
	p.Grants = l.room.standing(l.plan)
	return p, nil
}
