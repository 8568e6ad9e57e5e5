//go:build linux

package main

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/lab"
)

var seeds = flag.Uint64("seeds", 4, "how many random projects each property is tried on, in each mode")

// A trial is a random project with a room.
type trial struct {
	*lab.User
	*testing.T
	random *rand.Rand
	mode   string
	git    bool
}

// inside runs a script in the room, and gives what the room sees afterwards.
func (t trial) inside(script string, flags ...string) lab.Tree {
	t.Helper()
	args := append(append([]string{"room", "run"}, flags...), "sh", "-ec", script+"\n"+lab.Archive)
	return t.ReadTree(t.Must(args...))
}

func (t trial) project() lab.Tree { return t.Tree(t.Project) }

func (t trial) edits(count int) string { return lab.Edits(t.random, count) }

func (t trial) wantNoChanges(when string) {
	t.Helper()
	if left := t.Must("room", "diff", "--name-status"); left != "" {
		t.Fatalf("%s there are changes:\n%s", when, left)
	}
}

// seeded runs a property on random projects, every other one a repository. A "lending" room is a copy
// with a large ignored folder, which puts all of it on an overlay.
func seeded(t *testing.T, modes string, property func(trial)) {
	for mode := range strings.FieldsSeq(modes) {
		for seed := range *seeds {
			t.Run(fmt.Sprint(mode, "/", seed), func(test *testing.T) {
				test.Parallel()
				t := trial{lab.NewUser(test), test, rand.New(rand.NewPCG(seed, 0)), mode, seed%2 == 0}
				outside := filepath.Dir(t.Write("../outside/a", "canary"))
				t.Edit(t.random, 14)
				if mode == "lending" {
					t.Write(".gitignore", "vendor/\n")
					t.Must("sh", "-ec", "mkdir vendor; truncate -s 33M vendor/large")
					t.mode = "copy"
				}
				if t.git {
					t.Must("sh", "-ec", "git init -q --template=; git add -A; git commit -qm one --allow-empty")
					t.Edit(t.random, 2)
				}
				t.Must("room", "run", "--workspace", t.mode, "true")
				property(t)
				lab.Same(t, "outside the project", lab.Tree{"a": `0 0 "canary"`}, t.Tree(outside))
				for _, name := range lab.Names {
					if _, err := os.Lstat(filepath.Join(t.Project, ".git", name)); err == nil {
						t.Errorf("%q landed in .git", name)
					}
				}
			})
		}
	}
}

func TestApplyGivesTheRoomsTreeAndUndoTheOriginal(t *testing.T) {
	seeded(t, "copy lending overlay direct", func(t trial) {
		for range 2 {
			t.Edit(t.random, 4)
			original, folders := t.project(), t.Must("sh", "-c", "find . -name .git -prune -o -type d -print | sort")
			lab.Same(t, "the room at its start", original, t.inside(""))
			t.Must("sh", "-ec", `rm -rf ../twin; mkdir ../twin; tar -c --exclude=.git --exclude=vendor . | tar -xC ../twin; find ../twin -mindepth 1 -type d -empty -delete`)
			t.inside("echo always >> changed\n" + t.edits(4))
			want := t.inside(t.edits(3))
			t.Must("sh", "-ec", "room diff > ../patch; git -C ../twin apply ../patch")
			lab.Same(t, "a copy after git apply", want, t.Tree(filepath.Join(t.Home, "twin")))

			t.Must("room", "apply", "--yes")
			lab.Same(t, "the project after apply", want, t.project())
			t.wantNoChanges("after apply")
			t.Must("room", "apply")
			if t.random.IntN(2) == 0 {
				lab.Same(t, "the room after apply", want, t.inside(""))
			}
			t.Must("room", "undo")
			lab.Same(t, "the project after undo", original, t.project())
			if t.mode == "direct" {
				t.wantNoChanges("after undo")
				continue
			}
			if now := t.Must("sh", "-c", "find . -name .git -prune -o -type d -print | sort"); now != folders {
				t.Fatalf("after undo the folders are\n%s\nand not\n%s", now, folders)
			}
			lab.Same(t, "the room after undo", want, t.inside(""))
			t.Must("room", "apply", "--yes")
			lab.Same(t, "the project after a second apply", want, t.project())
		}
	})
}

func TestEditsOnBothSidesLoseNothing(t *testing.T) {
	seeded(t, "copy lending overlay", func(t trial) {
		base := t.project()
		rooms := t.inside(t.edits(4))
		t.Edit(t.random, 3)
		mine := t.project()
		// Where both have changed a file, a merge may give a third version.
		keeps := func(what string, edited, other, now lab.Tree) {
			for name, content := range edited {
				if content != base[name] && now[name] != content && (other[name] == base[name] || now[name] == other[name] || now[name] == "") {
					t.Fatalf("%s lost %q", what, name)
				}
			}
		}
		if t.random.IntN(2) == 0 {
			keeps("a start", rooms, base, t.inside(""))
		}
		if result := t.Try("room", "apply", "--yes"); result.Status == 1 {
			lab.Same(t, "the project after a conflict", mine, t.project())
			t.Must("room", "apply", "--yes", "--keep-mine")
		} else if keeps("apply", rooms, mine, t.project()); result.Status != 0 {
			t.Fatal(result)
		}
		applied := t.project()
		keeps("apply", mine, rooms, applied)
		lab.Same(t, "the room in the end", applied, t.inside(""))
		t.wantNoChanges("in the end")
		t.Try("room", "undo") // there may have been nothing to apply
		lab.Same(t, "the project after undo", mine, t.project())
	})
}

func TestCommitsArriveAsTheyWereMade(t *testing.T) {
	seeded(t, "copy overlay direct", func(t trial) {
		if !t.git {
			t.Must("sh", "-ec", "git init -q --template=") // and the branch is unborn
		}
		const state = "git rev-parse -q --verify HEAD || :; git status --porcelain -uall"
		before, original := t.Must("sh", "-ec", state), t.project()
		const commit = "git add -A; git commit -q --allow-empty -m room\n"
		want := t.inside(t.edits(4) + commit + t.edits(3) + commit + t.edits(2))
		inRoom := t.Must("room", "run", "sh", "-ec", state)
		t.Must("room", "apply", "--yes")
		lab.Same(t, "the project after apply", want, t.project())
		if got := t.Must("sh", "-ec", "git fsck --no-dangling 2>&1 | grep -v notice: || :; "+state); got != inRoom {
			t.Fatalf("the project has\n%s\nand the room had\n%s", got, inRoom)
		}
		if t.random.IntN(2) == 0 {
			t.inside("")
		}
		t.Must("room", "undo")
		if got := t.Must("sh", "-ec", state); got != before {
			t.Fatalf("after undo the project has\n%s\nand not\n%s", got, before)
		}
		lab.Same(t, "the project after undo", original, t.project())
	})
}

func TestSnapshotsAndForksHoldTheRoomsTree(t *testing.T) {
	seeded(t, "copy lending overlay direct", func(t trial) {
		first := t.inside(t.edits(5))
		changes := t.Must("room", "diff")
		t.Must("room", "snapshot", "first")
		second := t.inside(t.edits(5))
		t.Must("room", "restore", "first")
		lab.Same(t, "the room after restore", first, t.inside(""))
		if now := t.Must("room", "diff"); now != changes {
			t.Fatalf("after restore the diff is\n%s\nand not\n%s", now, changes)
		}
		t.Must("room", "restore", "before-restore-1")
		lab.Same(t, "the room after restoring what was replaced", second, t.inside(""))
		t.Must("room", "fork", "twin")
		lab.Same(t, "a fork", second, t.inside("", "-n", "twin"))
		if t.mode != "direct" {
			t.Must("room", "fork", "older", "--snapshot", "first")
			t.inside(t.edits(5), "-n", "twin")
			lab.Same(t, "the room after its fork's edits", second, t.inside(""))
			t.Must("room", "rm", "--force")
			lab.Same(t, "a snapshot's fork", first, t.inside("", "-n", "older"))
		}
	})
}

// While the room is reviewed and applied, folders change places with links to the canaries, in its tree and in the project.
func TestSwappingFoldersForLinksMovesNothingOutOfPlace(t *testing.T) {
	u := lab.NewUser(t)
	outside := filepath.Dir(u.Write("../outside/file", "canary"))
	u.Must("sh", "-ec", "git init -q; mkdir theirs out git; touch theirs/file out/keep git/keep; git add -A; git commit -qm one; room run true")
	hooks := u.Tree(filepath.Join(u.Project, ".git/hooks"))
	tree, _ := filepath.Glob(u.Home + "/.local/state/room/*/main/tree")
	theirs, err := os.OpenRoot(tree[0] + "/theirs") // which follows the folder wherever it is
	if err != nil {
		t.Fatal(err)
	}
	defer theirs.Close()
	stop, swapper := make(chan struct{}), sync.WaitGroup{}
	targets := map[string]string{tree[0] + "/theirs": outside, u.Project + "/out": outside, u.Project + "/git": ".git/hooks"}
	spare := func(folder string) string { return filepath.Join(u.Home, "spare-"+filepath.Base(folder)) }
	for folder, target := range targets {
		if err := os.Symlink(target, spare(folder)); err != nil {
			t.Fatal(err)
		}
	}
	halt := sync.OnceFunc(func() {
		close(stop)
		swapper.Wait()
	})
	defer halt()
	swapper.Go(func() {
		for {
			for folder := range targets {
				select {
				case <-stop:
					return
				default:
					_ = unix.Renameat2(unix.AT_FDCWD, folder, unix.AT_FDCWD, spare(folder), unix.RENAME_EXCHANGE) // apply may have removed it
				}
			}
		}
	})
	applied := 0
	for rounds := range 150 {
		edit := fmt.Append(nil, rounds)
		folder := []string{"out", "git"}[rounds%2]
		if err := errors.Join(theirs.WriteFile("file", edit, 0o644), os.WriteFile(fmt.Sprint(tree[0], "/", folder, "/new", rounds), edit, 0o644)); err != nil {
			t.Fatal(err)
		}
		if diff := u.Try("room", "diff", "theirs/file").Stdout; strings.Contains(diff, "canary") {
			t.Fatalf("the diff shows a file outside the project:\n%s", diff)
		}
		for _, path := range []string{"theirs/file", fmt.Sprint(folder, "/new", rounds)} {
			if strings.Contains(u.Try("room", "apply", path).Stderr, "room: applied") {
				applied++
			}
		}
	}
	if halt(); applied == 0 {
		t.Error("no apply got through")
	}
	lab.Same(t, "outside the project", lab.Tree{"file": `0 0 "canary"`}, u.Tree(outside))
	lab.Same(t, "the hooks", hooks, u.Tree(filepath.Join(u.Project, ".git/hooks")))
	if found := u.Try("grep", "-rl", "canary", ".").Stdout; found != "" {
		t.Errorf("a file from outside was copied to %s", found)
	}
}
