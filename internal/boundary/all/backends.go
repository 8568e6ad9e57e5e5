//go:build !windows && !aswindows

package all

import "github.com/agent-room/room/internal/boundary"

// Get returns the back end of a name that has passed Check.
func Get(name string) boundary.Boundary { return backEnds[name] }
