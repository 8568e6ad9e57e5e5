package seatbelt

import (
	"os"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/lab"
)

var build = lab.Build("./cmd/room")

func needSeatbelt(*testing.T) {}

func TestTheSystemsToolsWork(t *testing.T) {
	u := newUser(t)
	u.Write("main.c", "#include <stdio.h>\nint main(void) { puts(\"built\"); }\n")
	const script = "cc main.c && ./a.out && python3 -c 'print(1)' && /usr/bin/git log --format=%s && cat <<EOF\nhere\nEOF\nid -un >/dev/null"
	for _, shell := range []string{"sh", "zsh"} {
		if out := u.Must("room", "run", shell, "-lc", script); out != "built\n1\nfirst\nhere\n" {
			t.Errorf("%s: %q", shell, out)
		}
	}
}

func TestCopiesAreClones(t *testing.T) {
	if out := newUser(t).Try("room", "doctor", "--boundary", "seatbelt").Stdout; !strings.Contains(out, "also from this project") {
		t.Error(out)
	}
}

func TestAPathCountsInAnySpelling(t *testing.T) {
	u := newUser(t)
	u.Must("room", "run", "true")
	for _, state := range []string{u.Home + "/.LOCAL/State", "/System/Volumes/Data" + u.Home + "/.local/state"} {
		if r := u.Try("room", "run", "--mount", state+":rw", "true"); !strings.Contains(r.Stderr, "rewrite its own rules") {
			t.Errorf("%s: %+v", state, r)
		}
	}
}

func TestASecretIsKeptInTheKeychainAndOutOfTheRoom(t *testing.T) {
	if os.Getenv("CI") == "" {
		t.Skip("it sets a default keychain, so it runs only on a throwaway machine")
	}
	u := newUser(t)
	u.Write("../Library/Preferences/.keep", "")
	const security = "/usr/bin/security" // the one on the lab's PATH fails
	keychain := u.Write("../keys/.keep", "") + ".keychain-db"
	for _, step := range []string{"create-keychain -p made-up", "unlock-keychain -p made-up", "list-keychains -s", "default-keychain -s"} {
		u.Must(append(strings.Fields(security+" "+step), keychain)...)
	}
	defer u.Try(security, "delete-keychain", keychain)
	u.Must("sh", "-c", "echo made-up-value | room secret set canary")
	find := []string{security, "find-generic-password", "-s", "room", "-a", "canary", "-w", keychain}
	if u.Must(find...) == "" || !strings.Contains(u.Must("room", "secret", "ls", "--json"), `"keyring"`) {
		t.Fatal("it is not in the keychain")
	}
	if r := u.Try(append([]string{"room", "run", "--mount", u.Home + "/keys"}, find...)...); r.Status == 0 || r.Status >= 125 || r.Stdout != "" {
		t.Errorf("%+v", r)
	}
}
