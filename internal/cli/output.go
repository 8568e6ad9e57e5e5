package cli

import (
	"fmt"
	"time"

	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace/scan"
)

func (a *app) saySkipped(label string, skips []scan.Skip) {
	var items []string
	for _, s := range skips {
		items = append(items, fmt.Sprintf("%.200s (%s)", s.Path, s.Reason))
	}
	if len(items) > 0 {
		a.Say("%s: %s", label, text.List(items))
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

// localTime spells a time for a message or a table.
func localTime(t time.Time) string { return t.Local().Format("2006-01-02 15:04") }
