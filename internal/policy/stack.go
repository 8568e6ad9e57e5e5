package policy

import (
	"fmt"
	"time"
)

// A Stack is a set of defaults, and a ceiling that no rule lifts.
type Stack string

// The stacks. The zero value is Daily.
const (
	Daily    Stack = "daily"
	Stranger Stack = "stranger" // a virtual machine that is reset, with only what the command line names
	Secret   Stack = "secret"   // every request is seen, and every grant expires
)

// LongestGrant is the life of a grant in the Secret stack, unless its own is shorter.
const LongestGrant = 8 * time.Hour

// StackNames lists the stacks, the default first.
func StackNames() []string { return []string{string(Daily), string(Stranger), string(Secret)} }

// ParseStack reads a stack's name.
func ParseStack(name string) (Stack, error) {
	switch stack := Stack(name); stack {
	case Daily, Stranger, Secret:
		return stack, nil
	}
	return "", fmt.Errorf("there is no stack %.80q; use %s, %s or %s", name, Daily, Stranger, Secret)
}

// Forbids says why the stack does not have an allow rule, or gives "".
func (s Stack) Forbids(r Rule) string {
	addr, literal := r.Host.Addr()
	switch {
	case s != Secret:
	case r.web:
		return "the secret stack reaches only hosts that are named, since an address can carry data out"
	case r.Scheme == TCP:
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
		if reason := s.Forbids(r); reason != "" {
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
