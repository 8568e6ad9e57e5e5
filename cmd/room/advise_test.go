//go:build linux

package main

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/advise"
	"github.com/agent-room/room/internal/lab"
)

func adviceIn(t *testing.T, result lab.Result) (a advise.Advice) {
	t.Helper()
	if err := json.Unmarshal([]byte(result.Stdout), &a); err != nil || result.Status != 0 {
		t.Fatalf("want advice, got %+v", result)
	}
	return a
}

func TestTheAdvisedCommandRuns(t *testing.T) {
	t.Parallel()
	for flags, want := range map[string]string{
		"--code own":                           "daily process",
		"--code own --needs-apis --unattended": "secret process",
		"--code own --gui":                     "daily vm",
		"--code stranger --unattended":         "stranger microvm",
	} {
		u := lab.NewUser(t)
		const script = `echo "it's $ROOM" > made; cat made`
		a := adviceIn(t, u.Try(slices.Concat([]string{"room", "advise", "--json"}, strings.Fields(flags), []string{"--", "sh", "-c", script})...))
		run, setup := u.Try("sh", "-c", a.Command), a.Setup
		if a.Stack+" "+a.Boundary != want || a.Runnable != (run.Status == 0) || a.Runnable == (a.Nearest != nil) {
			t.Fatalf("%s: the advice is %+v, and its command gives %+v", flags, a, run)
		}
		if !a.Runnable {
			run, setup = u.Try("sh", "-c", a.Nearest.Command), a.Nearest.Setup
		}
		if !strings.HasPrefix(run.Stdout, "it's ") || !strings.Contains(run.Stderr, setup.Boundary+" boundary") ||
			!strings.Contains(u.Must("room", "ls", "--json"), `"stack":"`+setup.Stack+`"`) {
			t.Errorf("%s: %+v gives %+v", flags, setup, run)
		}
		if strings.Contains(flags, "stranger") && run.Stdout == "it's main\n" {
			t.Errorf("a stranger's code ran in main: %s", setup.Command)
		}
	}
}

func TestAdviceIsTried(t *testing.T) {
	t.Parallel()
	a := adviceIn(t, withFailingCall(lab.NewUser(t), unix.SYS_LANDLOCK_CREATE_RULESET, 0, unix.EOPNOTSUPP, "room", "advise", "--code", "own", "--json"))
	// A boundary that needs no Landlock may stand in.
	if said := a.Here + strings.Join(a.Why, ""); a.Runnable == (a.Boundary == "process") || !strings.Contains(said, "cannot apply Landlock") {
		t.Errorf("without Landlock, the advice is %+v", a)
	}
}

func TestAdviseAsks(t *testing.T) {
	t.Parallel()
	u := lab.NewUser(t)
	for _, c := range []struct {
		flags string
		talk  []string // what is expected and what is typed, in turn
		end   string
	}{
		{"", []string{`stranger\] `, "\r", `Answer own or stranger\.\s+Is the code.*\] `, " Own \r", `watching.*\] `, "maybe\r", `Answer no or yes.*\n.*\] `, "y\r", `APIs.*\] `, "yes\r", `desktop.*\] `, "\r"},
			`(?s)room run --boundary process --stack secret --timeout 4h\r.*status 0`},
		{"--unattended=false --needs-apis --gui", []string{`stranger\] `, "s\r"}, `(?s)\As\s+Use the stranger stack behind the vm boundary.*status 0`},
		{"", []string{`stranger\] `, "own\r", `watching.*\] `, "\x04"}, `\A\s+room: the input ended.*--code own.*\s+status 125`},
		{"", []string{`stranger\] `, "\x03"}, `\A\^C\s+status 130`},
	} {
		screen := u.Screen(u.Command("sh", "-c", "trap : INT; room advise "+c.flags+"; echo status $?; read rest"))
		for turn := range slices.Chunk(c.talk, 2) {
			screen.Expect(turn[0])
			screen.Type(turn[1])
		}
		screen.Expect(c.end)
	}
}
