//go:build linux

package faults

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/lab"
)

// These put a fault at one exact moment, which a seed seldom hits.

// withShim prepares a command for which a program is a script. In that, $real is the program.
func withShim(t *testing.T, u *lab.User, program, script string, args ...string) *exec.Cmd {
	t.Helper()
	original, err := exec.LookPath(program)
	shim := u.Write("../shims/"+program, "#!/bin/sh\nreal="+original+"\n"+script+"\n")
	if err != nil || os.Chmod(shim, 0o755) != nil {
		t.Fatal("cannot stand in for ", program)
	}
	// Not executed while a fork of this process may still have it open for writing.
	u.Must("sh", "-ec", `cp "$0" "$0.new"; mv "$0.new" "$0"`, shim)
	cmd := u.Command(args...)
	cmd.Env = append(slices.Clone(cmd.Env), "PATH="+filepath.Dir(shim)+":"+os.Getenv("PATH"))
	return cmd
}

// atGit is a shim that does something when git is asked for a subcommand.
func atGit(subcommand, action string) string {
	return `case " $* " in *" ` + subcommand + ` "*) ` + action + `;; esac; exec "$real" "$@"`
}

func TestAKilledGitIsNotTakenToHaveSaidNo(t *testing.T) {
	t.Parallel()
	u := committed(t)
	u.Must("sed", "-i", "s/9/mine/", "merged")
	before := u.Everything()
	for _, question := range []string{"symbolic-ref", "rev-parse", "cat-file", "-n1", "merge-file"} {
		got := u.Finish(withShim(t, u, "git", atGit(question, "kill -9 $$"), "room", "apply", "--keep-mine"))
		if got.Status != 125 || !strings.Contains(got.Stderr, "git was cut off") || !strings.HasSuffix(got.Stderr, " again\n") {
			t.Fatalf("%s: %+v", question, got)
		}
		lab.Same(t, "the project after a killed "+question, before, u.Everything())
	}
	if got := u.Must("sh", "-ec", "room apply; xargs < merged; git log --format=%s%d"); got != "room 2 3 4 5 6 7 8 mine\nroom (HEAD -> main)\nhost\n" {
		t.Errorf("the project has %q", got)
	}
}

func TestTheLocksOfAKilledGitAreRemoved(t *testing.T) {
	t.Parallel()
	u := committed(t)
	if got := u.Finish(withShim(t, u, "git", atGit("update-ref", "touch .git/HEAD.lock .git/refs/heads/main.lock; kill -9 $$"), "room", "apply")); got.Status != 125 {
		t.Fatalf("the kill did not land: %+v", got)
	}
	if got := u.Must("sh", "-ec", "find . -name '*.lock'; room apply; git status --porcelain; git log --format=%s%d"); got != "room (HEAD -> main)\nhost\n" {
		t.Errorf("the project has %q", got)
	}
}

func TestADirectRoomsKilledUndoIsFinishedByTheNextUndoOrStart(t *testing.T) {
	t.Parallel()
	for _, next := range []string{"room undo", "room run true"} {
		u := committed(t, "--workspace", "direct")
		u.Must("room", "apply")
		if got := u.Finish(withShim(t, u, "git", atGit("update-ref", "kill -9 $PPID; exit 1"), "room", "undo")); got.Status != -1 {
			t.Fatalf("the kill did not land: %+v", got)
		}
		if got := u.Must("sh", "-ec", next+"; ls; git log --format=%s; git status --porcelain; room diff; room restore before-undo-1; cat work"); got != "merged\nhost\nwork\n" {
			t.Errorf("after %s: %q", next, got)
		}
	}
}

func TestAnUndoThatIsKilledBeforeItMovesTheBranchIsFinishedAfterAStart(t *testing.T) {
	t.Parallel()
	u := committed(t)
	u.Must("sh", "-ec", "room run sh -c 'echo again > merged'; room apply")
	if got := u.Finish(withShim(t, u, "git", atGit("update-ref", "kill -9 $PPID; exit 1"), "room", "undo")); got.Status != -1 {
		t.Fatalf("the kill did not land: %+v", got)
	}
	if got := u.Must("sh", "-ec", "room run true; room undo; git log --format=%s; git status --porcelain; room apply; cat merged"); got != "host\nagain\n" {
		t.Errorf("got %q", got)
	}
}

func TestTheHalfOfAWriteToTheStateIsClearedAway(t *testing.T) {
	t.Parallel()
	const script = `room run true; half=$(echo ~/.local/state/room/*/main)/.new-HALF; touch "$half"; room diff; test ! -e "$half"`
	lab.NewUser(t).Must("sh", "-ec", script)
}

// Bubblewrap's child waits for a word from its parent before it asks to die with it.
func TestAKilledEngineLeavesNoChildWaiting(t *testing.T) {
	lab.NeedBoundary(t, "bwrap")
	u := lab.NewUser(t)
	if got := u.Finish(withShim(t, u, "bwrap", "sleep 600 & kill -9 $$", "room", "run", "--boundary", "bwrap", "true")); got.Status != 125 {
		t.Errorf("%+v", got)
	}
	wantNothingLeft(t, u.Home)
}

func TestAContainerWhoseReaperWasKilledIsRemovedWithTheRoomOrAtItsNextStart(t *testing.T) {
	for _, next := range []string{"room rm --force", "room run --boundary container true"} {
		w := newWorld(t, 0, setting{mode: "copy", boundary: "container"})
		cmd := w.Command(w.run("echo; sleep 600")...)
		begun, _ := cmd.StdoutPipe()
		w.check(cmd.Start())
		_, err := begun.Read(make([]byte, 1))
		w.check(err)
		killStarted(t)
		_ = cmd.Wait()
		wantNothingLeft(t, w.Home)
		const list = "podman ps --all --quiet"
		if w.host(list) == "" {
			t.Fatal("the kill has left no container")
		}
		if left := w.host(next + "; " + list); left != "" {
			t.Errorf("after %s there is still %s", next, left)
		}
	}
}

// Podman notes that the runtime has made a container only afterwards. On its first run it also has a child that waits for it.
func TestAKilledPodmanLeavesNothingThatItHadBegun(t *testing.T) {
	w := newWorld(t, 0, setting{mode: "copy", boundary: "container"})
	made := filepath.Join(w.Home, "made")
	cmd := withShim(t, w.User, "runc", `case " $* " in *" create "*) "$real" "$@"; touch `+made+`; exec sleep 600;; esac; exec "$real" "$@"`, w.run("true")...)
	w.check(cmd.Start())
	lab.Eventually(t, "the container", func() bool {
		_, err := os.Stat(made)
		return err == nil
	})
	for _, p := range started(t) {
		if p.name == "podman" {
			p.signal(os.Kill)
		}
	}
	_ = cmd.Wait()
	wantNothingLeft(t, w.Home)
	w.Finish(withShim(t, w.User, "podman", `case " $* " in *" run "*) sleep 600 >/dev/null 2>&1 & kill -9 $$;; esac; exec "$real" "$@"`, w.run("true")...))
	w.end()
}
