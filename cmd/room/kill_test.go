//go:build linux

package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/lab"
)

// killAfter runs a command and kills it once it has made that many changes to the names in the watched
// folders. With all, its children die too, as when a container is killed. It reports whether the command was still running.
func killAfter(t *testing.T, u *lab.User, changes int, all bool, watched []string, args ...string) bool {
	t.Helper()
	events := lab.WatchChanges(t, watched...)
	defer events.Close()
	cmd := u.Command(args...)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		events.Stop()
		close(ended)
	}()
	events.Await(changes)
	if all && cmd.Process.Signal(unix.SIGSTOP) == nil {
		lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", cmd.Process.Pid))
		for _, list := range lists {
			children, _ := os.ReadFile(list)
			for child := range strings.FieldsSeq(string(children)) {
				pid, _ := strconv.Atoi(child)
				_ = unix.Kill(pid, unix.SIGKILL)
			}
		}
	}
	_ = cmd.Process.Kill()
	<-ended
	return !cmd.ProcessState.Exited()
}

func TestAKilledCommandIsFinishedByTheNext(t *testing.T) {
	for _, command := range []string{"apply", "undo"} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			u, random := lab.NewUser(t), rand.New(rand.NewPCG(1, 0))
			u.Edit(random, 20)
			u.Must("sh", "-ec", "seq 9 > merged; git init -q --template=; git add -A; git commit -qm host")
			u.Must("room", "run", "sh", "-ec", lab.Edits(random, 8)+"git add -A; git commit -qm room; sed -i s/1/room/ merged\n"+lab.Edits(random, 4))
			u.Must("sed", "-i", "s/9/mine/", "merged")
			states := map[string]lab.Tree{"undo": u.Everything()}
			u.Must("room", "apply", "--yes")
			states["apply"] = u.Everything()
			run := map[string][]string{"apply": {"room", "apply", "--yes"}, "undo": {"room", "undo"}}
			other := map[string]string{"apply": "undo", "undo": "apply"}[command]
			if command == "apply" {
				u.Must("room", "undo")
			}
			kills, stride := 0, 3
			if *lab.Every {
				stride = 1
			}
			for changes, killed := 1, true; killed; changes += stride {
				// So that each apply has objects to write.
				u.Must("sh", "-ec", "git reflog expire --expire=now --all; git gc -q --prune=now")
				if killed = killAfter(t, u, changes, changes%2 == 0, []string{u.Project}, run[command]...); killed {
					kills++
				}
				if result := u.Try(run[command]...); result.Status != 0 && !strings.Contains(result.Stderr, "no apply to undo") {
					t.Fatalf("after a kill at change %d: %s", changes, result.Stderr)
				}
				lab.Same(t, fmt.Sprint("after a kill at change ", changes), states[command], u.Everything())
				u.Must(run[other]...)
				lab.Same(t, fmt.Sprint("and then after ", other), states[other], u.Everything())
			}
			if kills*stride < 10 {
				t.Errorf("only %d kills landed", kills)
			}
		})
	}
}

func TestAKilledRestoreIsFinishedByTheNextCommand(t *testing.T) {
	u, random := lab.NewUser(t), rand.New(rand.NewPCG(2, 0))
	trees := map[string]lab.Tree{}
	for _, label := range []string{"one", "two"} {
		trees[label] = u.ReadTree(u.Must("room", "run", "sh", "-ec", lab.Edits(random, 30)+lab.Archive))
		u.Must("room", "snapshot", label)
	}
	tree, _ := filepath.Glob(u.Home + "/.local/state/room/*/main/tree")
	kills := 0
	for changes := 1; changes <= 12; changes++ {
		label := []string{"two", "one"}[changes%2]
		if killAfter(t, u, (changes+1)/2, false, tree, "room", "restore", label) {
			kills++
		}
		lab.Same(t, "the room", trees[label], u.ReadTree(u.Must("room", "run", "sh", "-c", lab.Archive)))
	}
	if kills == 0 {
		t.Error("no kill landed")
	}
}

func TestAKilledStartLeavesAnIgnoredFolderWhole(t *testing.T) {
	for name, size := range map[string]string{"copied": "1", "lent": "33M"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := lab.NewUser(t)
			u.Must("sh", "-ec", "git init -q; echo deps > .gitignore; mkdir deps; head -c $0 /dev/zero > deps/large", size)
			u.Must("room", "run", "sh", "-ec", "echo mine > deps/notes")
			state, _ := filepath.Glob(u.Home + "/.local/state/room/*/main")
			kills := 0
			for changes := 1; changes <= 16; changes++ {
				u.Must("sh", "-ec", "rm -rf deps/v*; mkdir deps/v$0; echo $0 | tee deps/v$0/index > deps/version", strconv.Itoa(changes))
				if killAfter(t, u, changes, false, state, "room", "run", "true") {
					kills++
				}
				want := fmt.Sprintf("large\nnotes\nv%d\nversion\nmine\n%[1]d\n%[1]d\n", changes)
				if got := u.Must("room", "run", "sh", "-ec", "cd deps; ls; cat notes v*/index version"); got != want {
					t.Fatalf("after a kill at change %d the room has %q", changes, got)
				}
			}
			if kills == 0 {
				t.Error("no kill landed")
			}
		})
	}
}
