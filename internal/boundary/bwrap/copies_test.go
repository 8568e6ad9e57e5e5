package bwrap

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/engine"
)

func TestOnlySmallFixedFilesOfTheRootAreCopied(t *testing.T) {
	dir := t.TempDir()
	files := map[string]int{"small": 1, "large": largestCopy + 1, "few/file": 1, "heavy/a": 1, "heavy/b": largestCopy + 1, "deep/a": 1, "deep/b/c": 1}
	for i := range mostInFolder + 1 {
		files[fmt.Sprint("many/", i)] = 1
	}
	for name, size := range files {
		name = filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, make([]byte, size), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Symlink("../small", dir+"/few/link"); err != nil {
		t.Fatal(err)
	}
	small := dir + "/small"
	kept := []boundary.Mount{
		{Source: dir + "/deep", Target: "/etc/deep", Fixed: true},
		{Source: small, Target: "/etc/given"},
		{Source: dir + "/heavy", Target: "/etc/heavy", Fixed: true},
		{Source: dir + "/large", Target: "/etc/large", Fixed: true},
		{Source: dir + "/many", Target: "/etc/many", Fixed: true},
		{Source: dir + "/absent", Target: "/etc/missing", Fixed: true},
		{Source: small, Target: "/lib/linked", Fixed: true},
		{Source: dir + "/few", Target: "/usr", Fixed: true},
		{Source: small, Target: "/usr/file", Fixed: true},
	}
	layout := engine.Layout{Links: [][2]string{{"/lib", "usr/lib"}}, Mounts: slices.Concat(
		[]boundary.Mount{{Source: small, Target: "/etc/copied", Fixed: true}}, kept, []boundary.Mount{{Source: dir + "/few", Target: "/var/few", Fixed: true}},
	)}
	copies := takeCopies(&layout, 5)
	defer copies.closeFrom(0)
	const want = "--perms 0600 --file 5 /etc/copied --perms 0755 --dir /var/few --perms 0600 --file 6 /var/few/file --symlink ../small /var/few/link"
	if got := strings.Join(copies.args, " "); got != want || len(copies.files) != 2 || !reflect.DeepEqual(layout.Mounts, kept) {
		t.Errorf("got %q, which leaves %v", got, layout.Mounts)
	}
}
