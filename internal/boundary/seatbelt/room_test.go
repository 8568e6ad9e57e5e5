package seatbelt

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/agent-room/room/internal/lab"
)

// These tests run room as a user does: on macOS behind Seatbelt, and on Linux behind a stand-in for it.

func TestMain(m *testing.M) { lab.Main(m, build) }

type user struct {
	*lab.User
	t *testing.T
}

// newUser has a repository of one commit, and a secret beside its file.
func newUser(t *testing.T) user {
	if needSeatbelt(t); os.Geteuid() == 0 {
		t.Skip("the seatbelt boundary refuses root")
	}
	u := user{lab.NewUser(t), t}
	u.Write("sub/file", "one\n")
	u.Must("sh", "-ec", "git init -q; git add .; git commit -qm first; echo KEY=made-up >.env")
	return u
}

func (u user) inRoom(script string, flags ...string) string {
	u.t.Helper()
	return u.Must(slices.Concat([]string{"room", "run"}, flags, []string{"sh", "-ec", script})...)
}

func (u user) expect(got, want string) {
	u.t.Helper()
	if got != want {
		u.t.Errorf("got %q, want %q", got, want)
	}
}

func (u user) awaitEnd(marker string) {
	lab.Eventually(u.t, "the end of "+marker, func() bool { return len(lab.Processes(marker)) == 0 })
}

func TestWorkAndCommitsComeBackThroughApply(t *testing.T) {
	u := newUser(t)
	first := u.Try("room", "run", "-C", "sub", "sh", "-ec", `pwd; test "$PWD" = "$(pwd -P)"; test ! -e ../.env; echo two >>file; git commit -qam second; echo new >new; echo kept >~/note`)
	if first.Status != 0 || !strings.HasSuffix(first.Stdout, "/main/tree/sub\n") || !strings.Contains(first.Stderr, "verified first") {
		t.Fatalf("%+v", first)
	}
	second := u.Try("room", "run", "sh", "-c", `cat ~/note; cat "$0/sub/file" || cat "$0/../.gitconfig" || exit 7`, u.Project)
	if second.Status != 7 || second.Stdout != "kept\n" || strings.Contains(second.Stderr, "verified first") {
		t.Errorf("%+v", second)
	}
	u.expect(u.Must("cat", "sub/file"), "one\n")
	u.expect(u.Must("room", "diff", "--name-status"), "M\tsub/file\nA\tsub/new\n")
	u.Must("room", "fork", "other")
	u.Must("room", "apply", "--yes")
	u.expect(u.Must("sh", "-c", "cat sub/file sub/new; git log --format=%s"), "one\ntwo\nnew\nsecond\nfirst\n")
	u.Must("room", "rm")
	u.expect(u.inRoom("git fsck 2>&1 | grep error || git log --format=%s", "-n", "other"), "second\nfirst\n")
}

func TestVerifyFindsNothingBroken(t *testing.T) {
	u := newUser(t)
	var report struct {
		Checks []struct{ ID, Result, Evidence string }
	}
	r := u.Try("room", "verify", "--json")
	if err := json.Unmarshal([]byte(r.Stdout), &report); err != nil || r.Status != 0 {
		t.Fatalf("%v: %+v", err, r)
	}
	needed := strings.Fields(`read-home read-project write-mount move-home project-own-path process-variables process-signal socket-home
		survivor survivor-kill tcp udp gate-password gate-path gate-socks key-files key-off-route own-credential`)
	for _, c := range report.Checks {
		if c.Result == "held" {
			needed = slices.DeleteFunc(needed, func(id string) bool { return id == c.ID })
		} else {
			t.Log(c)
		}
	}
	if len(needed) > 0 {
		t.Errorf("not held: %s", needed)
	}
}

func TestTheProxyIsTheOnlyRouteAndHasAPassword(t *testing.T) {
	u := newUser(t)
	mock := u.Mock(nil)
	u.Env = append(u.Env, "KEY=made-up-key")
	_, port, _ := net.SplitHostPort(mock.PlainAddr)
	flags := []string{"--secret", "KEY@api.example.com", "--connect-to", "api.example.com:443=" + mock.Addr, "--host-port", port}
	out := u.inRoom(`get() { curl -s --cacert "$SSL_CERT_FILE" "$@" || echo failed; }
		get https://api.example.com/proxy
		get -x "socks5h://$ROOM_SOCKS" https://api.example.com/socks
		get -p http://localhost:`+port+`/port
		get -x "http://${ROOM_SOCKS#*@}" https://api.example.com/none
		get -x "http://room:wrong@${ROOM_SOCKS#*@}" https://api.example.com/wrong
		get --noproxy '*' http://`+mock.PlainAddr+`/direct
		env | grep -c 'made-up-[k]ey' || true`, flags...)
	u.expect(out, "mock saw GET api.example.com /proxy\nmock saw GET api.example.com /socks\nmock saw GET localhost:"+port+" /port\nfailed\nfailed\nfailed\n0\n")
	if seen := mock.Seen(); strings.Count(seen, "Bearer made-up-key") != 2 || strings.Contains(seen, "Proxy-Authorization") {
		t.Error(seen)
	}
	if a, b := u.inRoom("echo ${ROOM_SOCKS%@*}"), u.inRoom("echo ${ROOM_SOCKS%@*}"); a == b {
		t.Errorf("two runs have the password %s", a)
	}
}

func TestAPublishedPortIsTheOnlyOneToListenOn(t *testing.T) {
	u := newUser(t)
	lab.Need(t, "python3")
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	_, port, _ := net.SplitHostPort(taken.Addr().String())
	if r := u.Try("room", "run", "--publish", "0:"+port, "true"); r.Status != 125 || !strings.Contains(r.Stderr, "is not free") {
		t.Errorf("%+v", r)
	}
	taken.Close()
	serve := []string{"python3", "-c", `import socket
s = socket.create_server(("127.0.0.1", ` + port + `))
c = s.accept()[0]; c.recv(999); c.send(b"HTTP/1.0 200 OK\r\n\r\nserved")`}
	if r := u.Try(append([]string{"room", "run"}, serve...)...); r.Status != 1 || !strings.Contains(r.Stderr, "PermissionError") {
		t.Errorf("%+v", r)
	}
	if r := u.Try(append([]string{"room", "run", "-d", "--publish", port}, serve...)...); !strings.Contains(r.Stderr, "past the gate") {
		t.Errorf("%+v", r)
	}
	defer u.Try("room", "stop")
	lab.Eventually(t, "an answer", func() bool {
		response, err := http.Get("http://127.0.0.1:" + port)
		if err != nil {
			return false
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return string(body) == "served"
	})
}

func TestMountsAreAtTheirOwnPathsAndLinkedInTheHome(t *testing.T) {
	u := newUser(t)
	u.Write("../data/file", "data\n")
	u.Write("../out/file", "")
	u.expect(u.inRoom(`cat ~/data/file `+u.Home+`/data/file; echo written >~/else/file; echo no >~/data/file || echo refused`, "--mount", "~/data", "--mount", "~/out:~/else:rw"), "data\ndata\nrefused\n")
	u.expect(u.Must("cat", "../out/file"), "written\n")
	u.expect(u.inRoom(`ls -A ~; cat `+u.Home+`/data/file || true`), ".gitconfig\n")
	u.expect(u.inRoom(`cd `+u.Home+`; cat data/file project/.env .local/state/room/*/main/room.json || true`, "--mount", "~"), "data\n")
}

func TestAnAgentFindsItsInstructionsAndItsCopy(t *testing.T) {
	u := newUser(t)
	u.Write("../.claude/CLAUDE.md", "be brief\n")
	agent := u.Write("../bin/claude", "#!/bin/sh\ncat ~/.claude/CLAUDE.md; grep -cF \"$PWD\" ~/.claude.json\n")
	u.Must("chmod", "+x", agent)
	u.Env = append(u.Env, "ANTHROPIC_API_KEY=made-up-key", "PATH="+filepath.Dir(agent)+":"+os.Getenv("PATH"))
	u.expect(u.Must("room", "run", "claude"), "be brief\n1\n")
}

func TestWhatCannotBeHonouredIsRefused(t *testing.T) {
	u := newUser(t)
	u.Write("../data/file", "")
	for flags, want := range map[string]string{
		"--workspace overlay": "needs the mounts of Linux", "--workspace direct": "needs the mounts of Linux",
		"--mount ~/data:/data": "cannot show", "--mount sub": "into the room's copy", "--nested": "has no --nested",
		"--memory 1G": "cannot be enforced", "--cpus 1": "cannot be enforced", "--pids 99": "cannot be enforced", "--image x": "has no --image",
		"--boundary process": "needs Linux", "--stack stranger": "needs Linux", "--boundary container": "name an --image",
	} {
		if r := u.Try(slices.Concat([]string{"room", "run"}, strings.Fields(flags), []string{"true"})...); r.Status != 125 || !strings.Contains(r.Stderr, want) {
			t.Errorf("%s: %+v", flags, r)
		}
	}
	u.expect(u.Must("room", "ls", "--json"), `{"rooms":[]}`+"\n")
}

// linger is a script that leaves a process, in a session of its own, with the marker in its arguments.
func linger(marker string) string {
	return `perl -MPOSIX -e 'if (fork) { sleep 1 until -e "` + marker + `"; exit } setsid; open F, ">", "$ARGV[0]"; sleep 300' ` + marker + "; "
}

func TestNothingIsLeftAfterAnEndOrAKill(t *testing.T) {
	u := newUser(t)
	marker := "left-" + filepath.Base(u.Home)
	scratch := strings.TrimSpace(u.inRoom(linger(marker) + "touch $TMPDIR/file; echo $TMPDIR"))
	if _, err := os.Stat(scratch); err == nil || len(lab.Processes(marker)) > 0 {
		t.Errorf("%s or %s is left", scratch, lab.Processes(marker))
	}
	cmd := u.Command("room", "run", "sh", "-c", linger(marker+"2")+"echo $TMPDIR; sleep 300")
	output, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	_, _ = fmt.Fscanln(output, &scratch)
	if _, err := os.Stat(scratch); err != nil || len(lab.Processes(marker)) < 3 {
		t.Fatalf("it has not begun: %v", err)
	}
	_, _ = cmd.Process.Kill(), cmd.Wait()
	u.awaitEnd(marker)
	u.Must("room", "rm", "--force")
	if _, err := os.Stat(scratch); err == nil {
		t.Errorf("%s is left", scratch)
	}
	if r := u.Try("room", "run", "sh", "-c", "kill -9 $PPID"); r.Status != 125 || !strings.Contains(r.Stderr, "may still run") {
		t.Errorf("%+v", r)
	}
}

func TestCommandsJoinADetachedRoom(t *testing.T) {
	u := newUser(t)
	u.Env = append(u.Env, "XDG_STATE_HOME="+filepath.Join(u.Home, strings.Repeat("long", 30))) // for the control socket
	marker := "joined-" + filepath.Base(u.Home)
	u.Must("room", "run", "-d", "sh", "-c", "echo $$ >$TMPDIR/first; echo begun; sleep 300; : "+marker)
	defer u.Try("room", "stop")
	u.expect(u.inRoom(`until test -s $TMPDIR/first; do sleep 0.1; done; kill -0 $(cat $TMPDIR/first); cat file; test "$PWD" = "$(pwd -P)"; sh -c 'sleep 300; :' job-`+marker+" &", "-C", "sub"), "one\n")
	u.awaitEnd("job-" + marker)
	screen := u.Screen(u.Command("room", "attach"))
	screen.Expect("begun")
	u.Must("room", "stop")
	u.awaitEnd(marker)
}

func TestSignalsAndATerminalReachTheCommand(t *testing.T) {
	u := newUser(t)
	if r := u.Try("room", "run", "--timeout", "50ms", "sleep", "300"); r.Status != 124 {
		t.Errorf("%+v", r)
	}
	u.expect(u.inRoom("kill -STOP $$; echo continued", "--timeout", "1h"), "continued\n") // by room, or it could stop the clock
	screen := u.Screen(u.Command("bash", "--norc", "-i"))
	screen.Type("room run -q sh -c 'test -t 0 && echo ready $((1+1)); read line; echo got $line; sleep 300'\n")
	screen.Expect("ready 2")
	screen.Type("\x1a")
	screen.Expect("Stopped")
	screen.Type("fg; echo status $?\n")
	screen.Expect("sleep 300")
	screen.Type("word\n")
	screen.Expect("got word")
	screen.Type("\x03")
	screen.Expect(fmt.Sprint("status ", 128+int(syscall.SIGINT)))
}

func TestDoctorAndAdviceKnowMacOS(t *testing.T) {
	u := newUser(t)
	report := u.Must("room", "doctor")
	for _, row := range []string{`seatbelt +limited`, `copy +ok`, `overlay +no .*needs the mounts`, `timeout +ok`, `memory +no .*macOS has no limits`, `macos +limited`} {
		if !regexp.MustCompile(row).MatchString(report) {
			t.Errorf("no %s in\n%s", row, report)
		}
	}
	if regexp.MustCompile(`(?i)landlock|cgroup|subuid|kvm|apt `).MatchString(report) {
		t.Error(report)
	}
	if advice := u.Must("room", "advise", "--code", "stranger"); !strings.Contains(advice, "secret behind seatbelt, is no equal") {
		t.Error(advice)
	}
}

func TestARunningRoomTakesFilesAndNoNewPort(t *testing.T) {
	u := newUser(t)
	u.Must("room", "run", "-d", "sh", "-c", "echo made > made; touch ready; sleep 600")
	defer u.Try("room", "stop")
	lab.Eventually(t, "a file", func() bool { return u.Try("room", "cp", ":ready", ".").Status == 0 })
	u.Must("room", "cp", ":made", "out")
	u.Must("room", "cp", "out", ":~/in")
	u.Must("room", "run", "sh", "-c", "grep made ~/in")
	if r := u.Try("room", "publish", "0:7000"); r.Status != 125 || !strings.Contains(r.Stderr, "fixed at its start") {
		t.Errorf("%+v", r)
	}
}
