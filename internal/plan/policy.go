package plan

import (
	"fmt"
	"slices"

	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/contrib"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/settings"
	"github.com/agent-room/room/internal/toolchain"
)

// makePolicy returns the run's policy, with each ecosystem among its rules replaced by the rules of the user's registries.
// A registry's rule above the stack's ceiling is left out with a remark. Any other rule or secret above it is an error.
func makePolicy(s settings.Settings, total contrib.Contribution, registries toolchain.Registries) (rules policy.Policy, remarks []string, err error) {
	allow, err := policy.Expand(total.Allow, false, registries.URLs())
	if err != nil {
		return rules, nil, err
	}
	deny, err := policy.Expand(total.Deny, true, registries.URLs())
	if err != nil {
		return rules, nil, err
	}
	rules = policy.Policy{Stack: s.Stack, Networks: s.PrivateNetworks, Deny: deny, APIs: total.APIs}
	for _, rule := range allow {
		reason := s.Stack.Forbids(rule)
		isSame := func(written policy.Rule) bool { return written.String() == rule.String() }
		if reason == "" || slices.ContainsFunc(total.Allow, isSame) {
			rules.Allow = append(rules.Allow, rule)
		} else {
			remarks = append(remarks, fmt.Sprintf("a registry's rule %q is left out: %s", rule, reason))
		}
	}
	rules.Grants = grantsOf(total.Secrets)
	return rules, remarks, checkCeiling(s.Stack, rules.Allow, total.Secrets)
}

// checkCeiling refuses a rule or a secret's route that the stack does not allow.
func checkCeiling(stack policy.Stack, allow []policy.Rule, secrets []config.Secret) error {
	return stack.Check(policy.Policy{Allow: allow, Grants: grantsOf(secrets)}.Allowed())
}

func grantsOf(secrets []config.Secret) (grants []policy.Grant) {
	for _, s := range secrets {
		grants = append(grants, s.Grant)
	}
	return grants
}
