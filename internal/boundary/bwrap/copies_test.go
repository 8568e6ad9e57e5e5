package bwrap

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/engine"
)

func TestOnlySmallFixedFilesOfTheRootAreCopied(t *testing.T) {
	dir := t.TempDir()
	small, large := filepath.Join(dir, "small"), filepath.Join(dir, "large")
	for name, size := range map[string]int{small: 1, large: largestCopy + 1} {
		if err := os.WriteFile(name, make([]byte, size), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	layout := engine.Layout{Links: [][2]string{{"/lib", "usr/lib"}}, Mounts: []boundary.Mount{
		{Source: small, Target: "/etc/copied", Fixed: true},
		{Source: small, Target: "/etc/given"},
		{Source: large, Target: "/etc/large", Fixed: true},
		{Source: dir + "/absent", Target: "/etc/missing", Fixed: true},
		{Source: small, Target: "/lib/linked", Fixed: true},
		{Source: dir, Target: "/usr", Fixed: true},
		{Source: small, Target: "/usr/cover", Fixed: true},
	}}
	files, args := takeCopies(&layout, 5)
	for _, file := range files {
		file.Close()
	}
	if got := strings.Join(args, " "); got != "--perms 0600 --file 5 /etc/copied" || len(files) != 1 || len(layout.Mounts) != 6 || layout.Mounts[0].Target != "/etc/given" {
		t.Errorf("got %q, which leaves %v", got, layout.Mounts)
	}
}
