//go:build !windows && !aswindows

package cli

import (
	"fmt"
	"os"

	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace"
)

// stress is warn for what only --json leaves out.
func (a *app) stress(format string, args ...any) {
	if !a.json {
		warn(format, args...)
	}
}

// interject is stress for a terminal that a command may have made raw.
func (a *app) interject(trouble string) {
	if a.stress("%s", trouble); !a.json && isTerminal(os.Stderr) {
		fmt.Fprint(os.Stderr, "\r")
	}
}

func (a *app) saySkipped(label string, skips []workspace.Skip) {
	var items []string
	for _, s := range skips {
		items = append(items, fmt.Sprintf("%.200s (%s)", s.Path, s.Reason))
	}
	if len(items) > 0 {
		a.say("%s: %s", label, text.List(items))
	}
}

func listed(label string, items []string, otherwise string) string {
	if len(items) == 0 {
		return otherwise
	}
	return label + " " + text.List(items)
}

// orEmpty keeps a list a list in JSON.
func orEmpty[T any](list []T) []T { return append([]T{}, list...) }

const timeLayout = "2006-01-02 15:04"
