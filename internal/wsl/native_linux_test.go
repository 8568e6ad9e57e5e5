package wsl_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/advise"
	"github.com/agent-room/room/internal/boundary/all"
	"github.com/agent-room/room/internal/doctor"
	"github.com/agent-room/room/internal/lab"
)

const native = "room.exe"

// buildNative makes room as it is for Windows.
func buildNative(dir string) ([]string, error) {
	env, err := lab.Build("-tags=aswindows", "-ldflags=-s", "./cmd/room")(dir)
	return env, errors.Join(err, os.Rename(dir+"/bin/room", dir+"/bin/"+native))
}

// onWindows gives a user whose wsl.exe lists these distributions, in UTF-16, and runs Linux's programs in the lab. If the
// script is not empty, it is the room of the distribution Good.
func onWindows(t *testing.T, list, script string) user {
	t.Helper()
	u := newUser(t)
	u.Write("../list", list)
	u.Write("../bin/wsl.exe", `#!/bin/sh
		case "$1 $2 $3" in
		"--list --verbose ") sed 's/$/\r/' ~/list | iconv -t UTF-16LE; grep -q NAME ~/list ;;
		"--distribution Broken --exec") echo Virtualisation is off. | iconv -t UTF-16LE; exit 255 ;;
		"--distribution Good --exec") shift 3; exec "$@" ;;
		*) exit 99 ;;
		esac`)
	u.Write("../.profile", "echo Welcome; PATH=/absent")
	if script != "" {
		u.Write("../go/bin/room", "#!/bin/sh\n"+script)
	}
	u.Must("chmod", "-R", "u+x", u.Home)
	u.Env = append(u.Env, "PATH="+u.Home+"/bin:"+os.Getenv("PATH"), "USERPROFILE="+u.Home)
	return u
}

func (u user) doctor(flags ...string) (report doctor.Report, rows string) {
	u.Helper()
	got := u.Try(append([]string{native, "doctor", "--json"}, flags...)...)
	if err := json.Unmarshal([]byte(got.Stdout), &report); err != nil || got.Status != map[bool]int{false: 1}[report.Works] {
		u.Fatalf("%v: %+v", err, got)
	}
	for _, c := range report.Checks {
		rows += fmt.Sprintln(c.Group, c.Name, c.Result, c.Detail, c.Fix)
	}
	return report, rows
}

const heading = "  NAME  STATE  VERSION\n"

func TestWindowsIsToldTheNextStep(t *testing.T) {
	for _, c := range []struct{ list, script, doctor, advice string }{
		{"Es sind keine Distributionen installiert.", "", "Es sind keine", "wsl --install"},
		{heading + "* docker-desktop Running 2", "", "no distribution for you", "wsl --install"},
		{heading + "* Old Stopped 1\n  docker-desktop Running 2", "", "distribution Old no WSL 1", `wsl --set-version "Old" 2`},
		{heading + "  Good Stopped 2\n* Broken Stopped 2", "", "Virtualisation is off.", "wsl --update"},
		{heading + "* Old Stopped 1\n  Good Stopped 2", "", "room is not installed in Good", "go install"},
		{heading + "* Good Stopped 2", `test $1 = version || { echo room: it broke >&2; exit 125; }`, "room doctor failed in Good: Welcome room: it broke", "wsl -d Good"},
	} {
		t.Run(c.doctor, func(t *testing.T) {
			u := onWindows(t, c.list, c.script)
			if report, rows := u.doctor(); report.Works || report.Checks[0].Fix == nil || !strings.Contains(rows, c.doctor) {
				t.Errorf("got %s", rows)
			}
			var a advise.Advice
			err := json.Unmarshal([]byte(u.Must(native, "advise", "--json", "--code", "stranger", "--", "make")), &a)
			if err != nil || a.Runnable || a.Command != "room run --boundary microvm --stack stranger -- make" || !strings.Contains(fmt.Sprint(a.Fix), c.advice) {
				t.Errorf("got %+v with %v, %v", a, a.Fix, err)
			}
		})
	}
}

func TestWindowsHasTheReportOfTheRoomInWSL(t *testing.T) {
	// As root or not, the real one cannot find this boundary's engine there, and so has little to try.
	u := onWindows(t, heading+"* Good Running 2", `exec `+lab.Dir()+`/bin/room "$@"`)
	report, rows := u.doctor("--boundary", "bwrap", "-C", u.drive)
	for _, want := range []string{
		"boundary bwrap no", "machine wsl limited WSL 2, with this project on a Windows drive", "kept out of rooms: /dev/dxg, /etc/timezone, /etc/vim, /init, /mnt/c, /mnt/wsl, /mnt/wslg, /run/WSL,",
		"windows native no there is no AppContainer", "windows room limited room ", "distribution Good ok WSL 2, the default",
	} {
		if report.Boundary != "bwrap" || !strings.Contains(rows, want) {
			t.Errorf("%q is not in\n%s", want, rows)
		}
	}
	u.Write("../go/bin/room", "#!/bin/sh\n"+`echo '{"boundary":"process","works":true,"tried_on":"process","checks":[{"group":"boundary","name":"process","result":"ok"}]}'`)
	if got := u.Must(native, "doctor"); !strings.Contains(got, "The process boundary works") {
		t.Errorf("got %s", got)
	}
}

func TestWindowsWithoutWSL(t *testing.T) {
	u := newUser(t)
	if _, rows := u.doctor(); !strings.Contains(rows, "wsl.exe is not on PATH") {
		t.Errorf("got %s", rows)
	}
	for line, want := range map[string]string{
		"run": "wsl --install", "run --boundary bwrap node -h": "wsl --install", "-n x diff --stat": "WSL 2", "image ls": "WSL 2", "verify --help": "WSL 2",
		"doctr": "did you mean room doctor", "doctor --boundary seatbelt": strings.Join(all.Names(), " or "), "doctor -C absent": "no such folder",
		"doctor --apparmor-profile": "only on Linux", "audit": "USERPROFILE",
	} {
		if got := u.Try(append([]string{native}, strings.Fields(line)...)...); got.Status != 125 || got.Stdout != "" || !strings.Contains(got.Stderr, want) {
			t.Errorf("%s: want %q, got %+v", line, want, got)
		}
	}
}

func TestWindowsAuditsAndTakesFlagsAsLinuxDoes(t *testing.T) {
	u := onWindows(t, "", "")
	u.Write("compose.yaml", "services: {a: {image: a, volumes: ['~/.ssh:/s']}}")
	u.Must("sh", "-ec", "git init -q; mkdir below")
	for _, line := range [][]string{{"audit", "--json", "-C", "below"}, {"audit", "--help"}, {"advise", "--help"}, {"doctor", "--help"}} {
		got, want := u.Try(append([]string{native}, line...)...), u.Try(append([]string{"room"}, line...)...)
		if got != want || got.Status != map[bool]int{true: 1}[slices.Contains(line, "--json")] {
			t.Errorf("%q: got %+v, want %+v", line, got, want)
		}
	}
}
