//go:build linux

package main

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/lab"
)

func TestASecretIsTypedUnseen(t *testing.T) {
	lab.Need(t, "curl")
	u := lab.NewUser(t)
	mock := u.Mock(nil)
	u.Write("../.config/room/config.toml", `secrets.typed.routes = ["api.example.com"]`)
	long := "made-up-" + strings.Repeat("x", 6000) // past what a terminal's own editor takes
	for keys, outcome := range map[string]string{
		"slip\x15" + long + "é\x7f\r":   "typed is stored in the file.*\n.*status 0",
		"made-up\x03":                   "status 130",
		"made-up-one\rmade-up-pasted\r": "line break.*\n.*status 125",
	} {
		screen := u.Screen(u.Command("sh", "-c", "room secret set typed; echo status $?; read rest"))
		screen.Expect(`value for typed \(not shown\): `)
		screen.Type(keys)
		if screen.Expect(outcome); strings.Contains(screen.Output(), "made-up") || screen.Modes().Lflag&unix.ECHO == 0 {
			t.Errorf("the screen shows %q, or is left without echo", screen.Output())
		}
	}
	u.Must("room", "run", "--secret", "typed", "--connect-to", "api.example.com:443="+mock.Addr, "curl", "https://api.example.com/")
	if !strings.Contains(mock.Seen(), "Bearer "+long+"\n") {
		t.Errorf("the mock saw %.200q", mock.Seen())
	}
}
