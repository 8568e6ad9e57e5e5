package policy

import (
	"fmt"
	"time"
)

// A Stack is a set of defaults, and a ceiling that no rule lifts.
type Stack string

// The stacks. The zero value is Daily.
const (
	Daily  Stack = "daily"
	Secret Stack = "secret" // every request is seen, and every grant expires
)

// LongestGrant is the life of a grant in the Secret stack, unless its own is shorter.
const LongestGrant = 8 * time.Hour

// ParseStack reads a stack's name.
func ParseStack(name string) (Stack, error) {
	switch stack := Stack(name); stack {
	case Daily, Secret:
		return stack, nil
	case "stranger":
		return "", fmt.Errorf("the stack %s needs a boundary with a kernel of its own, which this release does not have; use %s or %s", stack, Daily, Secret)
	}
	return "", fmt.Errorf("there is no stack %.80q; use %s or %s", name, Daily, Secret)
}

// Forbids says why the stack does not have a destination, or gives "".
func (s Stack) Forbids(scheme Scheme, host Host) string {
	addr, literal := host.Addr()
	switch {
	case s != Secret:
	case scheme == TCP:
		return "the secret stack has no raw TCP"
	case literal && (addr.IsLoopback() || addr.IsUnspecified()):
		return NoHostPorts
	}
	return ""
}

// NoHostPorts is why the Secret stack reaches none of this machine's own addresses.
const NoHostPorts = "the secret stack reaches no port of the host"

// Check refuses allow rules that are above the ceiling.
func (s Stack) Check(rules []Rule) error {
	for _, r := range rules {
		if reason := s.Forbids(r.Scheme, r.Host); reason != "" {
			return fmt.Errorf("the rule %q cannot hold: %s; drop it, or use a room with --stack %s", r, reason, Daily)
		}
	}
	return nil
}

// Life is how long a grant lasts in the stack, or 0 for the whole run.
func (s Stack) Life(g Grant) time.Duration {
	if s == Secret && (g.TTL == 0 || g.TTL > LongestGrant) {
		return LongestGrant
	}
	return g.TTL
}
