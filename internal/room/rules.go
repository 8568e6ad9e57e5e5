package room

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/agent-room/room/internal/policy"
)

// Rules are those that stay with a room.
type Rules struct {
	Format int      `json:"format"`
	Allow  []string `json:"allow"`
	Deny   []string `json:"deny"`
}

func (r *Room) rules() (Rules, error) {
	var rules Rules
	err := readState(r, rulesFile, &rules, &rules.Format)
	if errors.Is(err, fs.ErrNotExist) {
		return Rules{Format: format, Allow: []string{}, Deny: []string{}}, nil
	}
	return rules, err
}

// AddRules stores allow rules, or else deny rules, each in place of its exact opposite. It returns all that are stored.
func (r *Room) AddRules(ctx context.Context, allow bool, texts []string) (rules Rules, err error) {
	parsed, err := policy.ParseRules(texts)
	if err != nil {
		return rules, err
	}
	err = r.locked(ctx, func(*lock) (err error) {
		if rules, err = r.rules(); err != nil {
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
		return writeState(r.dir, rulesFile, rules)
	})
	return rules, err
}

// policyWith joins one run's policy to the stored rules as they are now. The gate asks for every
// decision, which is how another process's room allow reaches a running room.
func (r *Room) policyWith(run policy.Policy) (policy.Policy, error) {
	stored, err := r.rules()
	if err != nil {
		return policy.Policy{}, err
	}
	allow, errAllow := policy.ParseRules(stored.Allow)
	deny, errDeny := policy.ParseRules(stored.Deny)
	run.Allow, run.Deny = slices.Concat(run.Allow, allow), slices.Concat(run.Deny, deny)
	return run, errors.Join(errAllow, errDeny)
}
