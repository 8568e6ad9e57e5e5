package bwrap

import (
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/engine"
)

// shell runs a script in a folder, and dates the files there back, so that they count as settled.
func shell(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script+"; find . -path ./state -prune -o -type f -newermt 2001-01-02 -exec touch -d 2001-01-01 {} +")
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatal(err, string(out))
	}
	return strings.Join(strings.Fields(string(out)), " ")
}

const listRoot = `(cd state/bwrap; find . -mindepth 1 -type l -printf '%P>%l\n' -o -type f -printf '%P=' -exec cat {} \; -printf '\n' -o -printf '%P/\n' | LC_ALL=C sort)`

func TestOnlySmallFixedFilesOfTheRootAreCopied(t *testing.T) {
	dir := t.TempDir()
	shell(t, dir, `mkdir few heavy deep deep/er many; printf s > small; printf f > few/file; ln -s ../small few/link; head -c 200000 /dev/zero > large
		cp small large heavy; cp small program; chmod +x program; for i in $(seq 17); do touch many/$i; done`)
	kept := []boundary.Mount{{Target: "/dev/shm", Writable: true}, {Source: dir + "/small", Target: "/given"}}
	for _, name := range []string{"deep", "heavy", "large", "many", "program"} {
		kept = append(kept, boundary.Mount{Source: dir + "/" + name, Target: "/k/" + name, Fixed: true})
	}
	kept = append(kept, boundary.Mount{Source: dir + "/few", Target: "/usr", Fixed: true}, boundary.Mount{Source: dir + "/small", Target: "/usr/file", Fixed: true})
	root, rest, err := makeRoot(engine.Layout{Links: []boundary.Link{{Path: "/lib", Target: "usr/lib"}}, Mounts: slices.Concat(
		[]boundary.Mount{{Source: dir + "/small", Target: "/copied", Fixed: true}}, kept, []boundary.Mount{{Source: dir + "/few", Target: "/var/few", Fixed: true}},
	)}, dir+"/state")
	if err != nil || root != dir+"/state/bwrap" || !reflect.DeepEqual(rest, engine.Layout{Mounts: kept}) {
		t.Fatalf("got %q, %v, which leaves %v", root, err, rest)
	}
	const want = "copied=s dev/ given= k/ k/deep/ k/heavy/ k/large= k/many/ k/program= lib>usr/lib proc/ usr/ var/ var/few/ var/few/file=f var/few/link>../small"
	if got := shell(t, dir, listRoot); got != want {
		t.Errorf("got %s", got)
	}
}

func TestAKeptRootFollowsTheHost(t *testing.T) {
	dir := t.TempDir()
	layout := engine.Layout{Mounts: []boundary.Mount{{Source: dir + "/etc", Target: "/etc", Fixed: true}}}
	for _, step := range [][2]string{
		{"mkdir etc; printf 1 > etc/a; printf 1 > etc/b", "etc/a=1 etc/b=1"},
		{"printf kept > state/bwrap/etc/b", "etc/a=1 etc/b=kept"},
		{"sleep 0.02; printf 2 > etc/a", "etc/a=2 etc/b=kept"}, // with the same size and date
		{"printf 3 > new; mv new etc/a", "etc/a=3 etc/b=kept"},
		{"rm etc/a", "etc/b=1"},
		{"ln -sf elsewhere etc/b", "etc/b>elsewhere"},
		{"rm etc/b; printf 4 > etc/b", "etc/b=4"},
		{"true > state/bwrap/etc/b; sed -i 1s/^/earlier/ state/bwrap-list", "etc/b=4"},
		{"rm state/bwrap/etc/b", "etc/b=4"},
		{"rm state/bwrap-list state/bwrap/etc/b; touch state/bwrap/stray", "etc/b=4"},
	} {
		shell(t, dir, step[0])
		if _, _, err := makeRoot(layout, dir+"/state"); err != nil {
			t.Fatal(step[0], err)
		}
		if got := shell(t, dir, listRoot); got != "dev/ etc/ "+step[1]+" proc/" {
			t.Errorf("after %s: got %s", step[0], got)
		}
	}
}

func TestNoPointOfARootIsMadeThroughALink(t *testing.T) {
	dir := t.TempDir()
	shell(t, dir, "mkdir outside; touch outside/file; echo canary > outside/canary")
	for _, target := range []string{"/link/new", "/link/canary", "/link", "/file"} {
		layout := engine.Layout{Links: []boundary.Link{{Path: "/link", Target: dir + "/outside"}, {Path: "/file", Target: dir + "/outside/canary"}}, Mounts: []boundary.Mount{{Source: dir + "/outside/file", Target: target}}}
		root, rest, err := makeRoot(layout, dir+"/state")
		if err == nil || root != "" || !reflect.DeepEqual(rest, layout) {
			t.Errorf("%s: got %q, %v", target, root, err)
		}
		if entries, _ := os.ReadDir(dir + "/outside"); len(entries) != 2 || shell(t, dir, "cat outside/canary") != "canary" {
			t.Errorf("%s: the host has %v", target, entries)
		}
	}
}
