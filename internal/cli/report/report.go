// Package report puts the results of package room into words. It has the messages of the commands that act on one room.
package report

import (
	"fmt"
	"time"

	"github.com/agent-room/room/internal/cli/console"
	"github.com/agent-room/room/internal/room"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace/scan"
)

// A Printer prints messages about one room, and spells the commands in them for that room.
type Printer struct {
	*console.Console
	Room *room.Room
}

// Skipped lists files with the reason for each, after a label. It prints nothing if there are none.
func (p Printer) Skipped(label string, skips []scan.Skip) {
	var items []string
	for _, s := range skips {
		items = append(items, fmt.Sprintf("%.200s (%s)", s.Path, s.Reason))
	}
	if len(items) > 0 {
		p.Say("%s: %s", label, text.List(items))
	}
}

// Listed gives a label and a list of items, or the other words if there are none.
func Listed(label string, items []string, otherwise string) string {
	if len(items) == 0 {
		return otherwise
	}
	return label + " " + text.List(items)
}

// Time spells a time for a message or a table.
func Time(t time.Time) string { return t.Local().Format("2006-01-02 15:04") }
