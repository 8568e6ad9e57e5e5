//go:build linux

package main

import (
	"strings"
	"testing"

	"github.com/agent-room/room/internal/lab"
)

const (
	readClipboard = "\x1b]52;c;?\a"
	setClipboard  = "\x1b]52;c;YQ==\a"
	requests      = "<" + readClipboard + "\x1b[1m" + setClipboard + ">"
)

// shownBy gives what the terminal gets between the brackets when a script prints the file of requests.
func shownBy(u *lab.User, script string) string {
	shown := u.Screen(u.Command("sh", "-c", script)).Expect(`(?s)<.*\x1b\[1m.*>`)
	return shown[strings.LastIndex(shown, "<"):]
}

func TestNoPathToTheTerminalCarriesARequestForTheClipboard(t *testing.T) {
	u := lab.NewUser(t)
	u.Write("requests", requests)
	for _, unfiltered := range []string{"cat requests", "room run -q cat requests > ../piped; cat ../piped"} {
		if got := shownBy(u, unfiltered); got != requests {
			t.Errorf("%s: got %q", unfiltered, got)
		}
	}
	t.Cleanup(func() { _ = u.Command("room", "stop", "-n", "up").Run() })
	for _, script := range []string{
		`room run -q cat requests`,
		`room run -q sh -c 'head -c 5 requests; sleep 0.05; tail -c +6 requests' < /dev/null`,
		`room run -q sh -c 'cat requests >&2' | cat`,
		`room run -q sh -c 'cat requests > /dev/tty' > /dev/null 2>&1`,
		`room run -q -n ended -d cat requests; while room attach ended < /dev/null 2>&1 | grep -q needs; do :; done; room attach ended`,
		`room run -q -n up -d sh -c 'cat requests; sleep 600'; room run -q -n up cat requests`,
		`room attach up`,
	} {
		if got := shownBy(u, script); got != "<\x1b[1m>" {
			t.Errorf("%s: got %q", script, got)
		}
	}
}

func TestOnlyTheUserLetsARoomSetTheClipboard(t *testing.T) {
	u := lab.NewUser(t)
	u.Write("requests", requests)
	want := func(script, set string) {
		t.Helper()
		if got := shownBy(u, script); got != "<\x1b[1m"+set+">" {
			t.Errorf("%s: got %q", script, got)
		}
	}
	want("room run -q --clipboard cat requests", setClipboard)
	u.Write("room.toml", "clipboard = true\n")
	u.Must("room", "trust", "--yes")
	want("room run -q -n project cat requests", "")

	u.Must("sh", "-c", "mkdir -p ~/.config/room && mv room.toml ~/.config/room/config.toml")
	want("room run -q -n flag --clipboard=false cat requests", "")
	t.Cleanup(func() { _ = u.Command("room", "stop", "-n", "up").Run() })
	u.Must("room", "run", "-n", "up", "-d", "sh", "-c", "read line; cat requests; sleep 600")
	want("room run -q -n up cat requests", setClipboard)
	want("room run -q -n up --clipboard=false cat requests", "")
	screen := u.Screen(u.Command("room", "attach", "up"))
	screen.Expect("attached")
	screen.Type("\r")
	screen.Expect(`<\x1b\[1m\x1b\]52;c;YQ==\a>`)
}
