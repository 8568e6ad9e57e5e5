package room

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"

	"github.com/agent-room/room/internal/gate"
	"github.com/agent-room/room/internal/plan"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/toolchain"
)

// AddRules stores allow rules, or else deny rules, each in place of its exact opposite. It returns all that are stored.
func (r *Room) AddRules(ctx context.Context, allow bool, texts []string) (rules state.Rules, err error) {
	parsed, err := policy.ParseRules(texts)
	if err != nil {
		return rules, err
	}
	err = r.locked(ctx, func(*state.Lock) (err error) {
		if rules, err = r.Rules(); err != nil {
			return err
		}
		host := plan.ToolHost(r.Room, r.record)
		registries := toolchain.Registries{}
		for _, name := range policy.Ecosystems(parsed) {
			if registries[name], err = host.Ask(ctx, name); err != nil {
				return fmt.Errorf("@%s: %w", name, err)
			}
		}
		expanded, err := policy.Expand(parsed, !allow, registries.URLs())
		if err == nil && allow {
			err = r.record.Stack.Check(expanded)
		}
		if err == nil && allow {
			err = inDir(r.Path(state.HomeDir), func(home *safefs.Dir) error {
				registries.WriteSettings(home) // the next start remarks on a file that the room has made its own
				return nil
			})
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
		rules.Locate(registries.URLs())
		return state.Write(r.Room, state.RulesFile, rules)
	})
	return rules, err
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
	run.Allow, run.Deny = slices.Concat(run.Allow, allow), slices.Concat(run.Deny, deny)
	return run, errors.Join(errAllow, errDeny)
}

// A livePolicy is what the gate asks for every decision, which is how another process's command reaches a running room.
type livePolicy struct {
	plan        plan.Plan
	credentials plan.Credentials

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
	path := l.plan.Room.Path(state.RulesFile)
	now, err := os.Stat(path)
	same := errors.Is(err, fs.ErrNotExist) && l.seen == nil || os.SameFile(now, l.seen) && now.ModTime().Equal(l.seen.ModTime()) && now.Size() == l.seen.Size()
	if !same || !l.loaded {
		l.file.Close()
		l.file, _ = os.Open(path) // the read below reports a failure
		l.seen, _ = l.file.Stat()
		l.joined, err = withStoredRules(l.plan.Room, l.plan.Policy)
		if l.loaded = err == nil; err != nil {
			return policy.Policy{}, err
		}
		l.findTokens()
	}
	p := l.joined
	p.Grants = standingGrants(l.plan.Room, l.plan, l.credentials)
	return p, nil
}
