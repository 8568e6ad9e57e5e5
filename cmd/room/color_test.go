//go:build linux

package main

import (
	"strings"
	"testing"

	"github.com/agent-room/room/internal/lab"
)

func TestNoColorIsObeyedAndPassedIn(t *testing.T) {
	u := lab.NewUser(t)
	u.Must("env", "NO_COLOR=passed-in", "room", "run", "sh", "-c", "echo $NO_COLOR > new")
	for value, coloured := range map[string]bool{"": true, "1": false} {
		screen := u.Screen(u.Command("sh", "-c", "NO_COLOR="+value+" room diff --no-pager; echo ended; read rest"))
		if shown := screen.Expect("(?s)passed-in.*ended"); strings.Contains(shown, "\x1b[") != coloured {
			t.Errorf("NO_COLOR=%s shows %q", value, shown)
		}
	}
}
