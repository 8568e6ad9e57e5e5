//go:build linux

package main

import (
	"strings"
	"testing"

	"github.com/agent-room/room/internal/lab"
)

func TestDiffOnATerminalIsPagedColouredAndEscaped(t *testing.T) {
	lab.Need(t, "less")
	u := lab.NewUser(t)
	u.Must("room", "run", "sh", "-ec", `printf 'hidden\033[2K\r\n' > a; seq 100 >> a; head -c 99 /dev/zero > blob; printf '#!/bin/sh\n\0disguised' > script; touch z.code-workspace`)
	screen := u.Screen(u.Command("sh", "-c", "room diff; echo status $?"))
	if first := screen.Expect(`\n:`); !strings.Contains(first, "\x1b[32m+hidden\\x1b[2K\\r") || strings.Contains(first, "+100") {
		t.Errorf("the first page is %q", first)
	}
	screen.Type("q")
	screen.Expect(`look at z.code-workspace(?s:.*)status 0`) // after the pager, where it is seen

	for _, unpaged := range []string{"room diff --no-pager", "PAGER= room diff", "PAGER=missing room diff", "PAGER='cat -u' room diff"} {
		u.Screen(u.Command("sh", "-c", unpaged)).Expect(`\+100(?s:.*)Binary files(?s:.*)disguised`)
	}
}

func TestApplyAsksOnATerminal(t *testing.T) {
	u := lab.NewUser(t)
	answer := func(reason, keys, want string) {
		t.Helper()
		screen := u.Screen(u.Command("sh", "-c", `trap : INT; room apply; echo status $? $(ls -A).`))
		screen.Expect(reason + `(?s:.*)\[y/N\] `)
		screen.Type(keys)
		screen.Expect(want)
	}
	u.Must("room", "run", "touch", ".envrc")
	for keys, status := range map[string]string{"\r": "1", "no\r": "1", "\x04": "1", "\x03": "130"} {
		answer("look at .envrc", keys, "status "+status+` \.`)
	}
	answer("look at .envrc", "y\r", `status 0 .envrc\.`)

	u.Must("room", "diff")
	u.Must("room", "run", "touch", "later")
	answer("after your last diff.*later", "n\r", `status 1 .envrc\.`)
}

func TestASuspendedDirectRoomStopsAsAWhole(t *testing.T) {
	u := lab.NewUser(t)
	u.Write(".env", "old")
	screen := u.Screen(u.Command("bash", "--norc", "-i"))
	screen.Type(`room run --workspace direct sh -c 'setsid sh -c "echo up$((1+1)); until grep new .env; do sleep 0.01; done > seen" & sleep 600'` + "\r")
	screen.Expect("up2")
	screen.Type("\x1a")
	screen.Expect("Stopped")
	screen.Type("sed -i s/old/new/ .env; sleep 0.3; fg; echo status $? $(cat seen).\r")
	screen.Expect(`status 125 \.`)
}
