//go:build linux

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/lab"
)

// A truster has a project whose room.toml asks for a host, a folder and a variable.
type truster struct {
	*lab.User
	t    *testing.T
	mock *lab.Mock
}

const asking = `allow = ["api.example.com"]
mount = ["~/data:/data"]
env = ["GRANTED=variable"]
`

func newTruster(t *testing.T, file string) truster {
	lab.Need(t, "curl")
	u := lab.NewUser(t)
	u.Write("../data/canary", "folder\n")
	u.Write("room.toml", file)
	return truster{u, t, u.Mock(nil)}
}

func (u truster) inside(script string, flags ...string) lab.Result {
	u.t.Helper()
	args := append([]string{"room", "run", "--connect-to", "api.example.com:443=" + u.mock.Addr}, flags...)
	result := u.Try(append(args, "sh", "-c", script+"; true")...)
	if result.Status != 0 {
		u.t.Fatalf("the run did not go on: %+v", result)
	}
	return result
}

// wantGrants checks that a run gets all three, or none and a note.
func (u truster) wantGrants(granted bool, flags ...string) {
	u.t.Helper()
	result := u.inside(`curl -fso /dev/null https://api.example.com/ && echo host; cat /data/canary 2>/dev/null; printenv GRANTED`, flags...)
	want := ""
	if granted {
		want = "host\nfolder\nvariable\n"
	}
	if result.Stdout != want || strings.Contains(result.Stderr, "room trust") == granted {
		u.t.Fatalf("want grants: %t, got %+v", granted, result)
	}
}

func TestPromise7AnUntrustedFileOnlyDeniesAndHides(t *testing.T) {
	u := newTruster(t, asking+"deny = ['api.example.com/admin']\nhide = ['*.private']\nworkspace = 'direct'\n")
	u.Write("notes.private", "")
	u.Must("room", "trust", "--yes")
	u.wantGrants(true, "-n", "trusted")
	u.inside("touch by-trusted", "-n", "trusted")

	u.Must("room", "trust", "--revoke")
	u.wantGrants(false, "-n", "trusted")
	got := u.inside("touch by-untrusted; ls; curl -sS https://api.example.com/admin https://api.example.com/a", "--allow", "api.example.com").Stdout
	if strings.Contains(got, "notes.private") || !strings.Contains(got, "denies it") || strings.Contains(u.mock.Seen(), "/admin") || !strings.Contains(u.mock.Seen(), "/a") {
		t.Errorf("deny and hide do not hold: %s", got)
	}
	if files := u.Must("ls"); !strings.Contains(files, "by-trusted") || strings.Contains(files, "by-untrusted") {
		t.Errorf("only the trusted file makes a direct room, and the project has %s", files)
	}
}

func TestPromise7TrustIsForOnePathAndItsBytes(t *testing.T) {
	u := newTruster(t, asking)
	u.Must("room", "trust", "--yes")
	u.wantGrants(true)
	u.wantGrants(false, "-C", filepath.Dir(u.Write("../twin/room.toml", asking)))

	u.Write("room.toml", asking+"\n")
	u.wantGrants(false)
	u.Must("room", "trust", "--yes")
	u.wantGrants(true)
	u.Write("room.toml", asking) // what was trusted once is not trusted again
	u.wantGrants(false)
}

func TestPromise7ARoomCannotGrantItselfAnything(t *testing.T) {
	u := newTruster(t, asking)
	u.Must("room", "trust", "--yes")
	u.wantGrants(true)
	const edit, probe = `sed -i 's/=variable/=own/' room.toml`, "printenv GRANTED"
	u.inside(edit)
	if got := u.inside(probe).Stdout; got != "variable\n" {
		t.Errorf("the room's copy was read: %q", got)
	}
	if result := u.Try("room", "apply"); result.Status != 1 || !strings.Contains(result.Stderr, "room reads its policy from it") {
		t.Errorf("no call-out: %+v", result)
	}
	u.Must("room", "apply", "--yes")
	u.wantGrants(false)

	u.Write("room.toml", asking)
	u.wantGrants(true)
	u.inside(edit, "-n", "direct", "--workspace", "direct")
	u.wantGrants(false, "-n", "direct")
}

func TestPromise7ATrustedFileGetsNoSecret(t *testing.T) {
	const wants = `env = ["GRANTED=variable", "TOKEN"]
mount = ["~/data:/data", "~/keys:/keys", "~:/all", "~/.config:/settings"]
connect_to = ["other.example.com:443=%MOCK%"]
`
	const secret = "[secrets.%NAME%]\nfrom = 'file:~/keys/key'\nroutes = ['api.example.com']\n"
	const probe = "printenv TOKEN; cat /keys/key /all/keys/key /settings/room/config.toml; curl -s https://api.example.com/; curl -s https://other.example.com/"
	u := newTruster(t, "")
	u.Env = append(u.Env, "TOKEN=made-up-variable")
	u.Write("../keys/key", "made-up-file\n")
	file := "allow = ['api.example.com', 'other.example.com']\n" + strings.ReplaceAll(wants, "%MOCK%", u.mock.Addr)
	mine := strings.ReplaceAll(secret, "%NAME%", "mine")

	u.Write("../.config/room/config.toml", file+mine)
	if got := u.inside(probe).Stdout; !strings.Contains(got, "made-up-variable\nmade-up-file\nmade-up-file\nallow") || !strings.Contains(got, "mock saw GET other.example.com") {
		t.Fatalf("the user's own file does not get these: %s", got)
	}

	u.Write("../.config/room/config.toml", mine)
	u.Write("room.toml", file+mine+strings.ReplaceAll(secret, "%NAME%", "theirs"))
	if shown := u.Must("room", "trust", "--yes"); strings.Count(shown, "never granted") != 6 {
		t.Errorf("trust shows %s", shown)
	}
	u.wantGrants(true)
	if got := u.inside(probe).Stdout; strings.Contains(got+u.mock.Seen(), "made-up") || strings.Contains(got, "routes") || strings.Contains(got, "mock saw GET other.example.com") {
		t.Errorf("the room got %s, and the mock %s", got, u.mock.Seen())
	}
	if result := u.Try("room", "run", "--secret", "theirs", "true"); result.Status != 125 {
		t.Errorf("the project defined a secret: %+v", result)
	}
}

func TestPromise7ATrustedFileLiftsNoCeiling(t *testing.T) {
	u := newTruster(t, "")
	_, port, _ := strings.Cut(u.mock.PlainAddr, ":")
	for file, probe := range map[string]string{
		"allow = ['http://" + u.mock.PlainAddr + "']":     "curl -sS --noproxy '' http://" + u.mock.PlainAddr + "/",
		"publish = ['0:80']\nhost_ports = [" + port + "]": "curl -sS http://localhost:" + port + "/",
	} {
		u.Write("room.toml", file)
		u.Must("room", "trust", "--yes")
		if got := u.inside(probe); !strings.Contains(got.Stdout, "mock saw") {
			t.Fatalf("%s does not work: %+v", file, got)
		}
		if got := u.inside(probe, "--stack", "secret"); strings.Contains(got.Stdout, "mock saw") || !strings.Contains(got.Stderr, "is left out: the secret stack") {
			t.Errorf("%s: got %+v", file, got)
		}
	}
}

func TestPromise7SavingARuleTrustsNothingElse(t *testing.T) {
	u := newTruster(t, asking)
	u.Must("room", "trust", "--yes")
	u.Must("room", "allow", "--save", "a.example.com")
	u.wantGrants(true)
	saved, _ := os.ReadFile(filepath.Join(u.Project, "room.toml"))
	u.Write("room.toml", string(saved)+"# pulled\n")
	u.Must("room", "allow", "--save", "b.example.com")
	u.Must("room", "deny", "--save", "c.example.com")
	u.wantGrants(false)
}

func TestPromise7TrustIsGivenOnlyToWhatWasShown(t *testing.T) {
	u := newTruster(t, asking)
	ask := func(meanwhile func(), keys, outcome string) {
		screen := u.Screen(u.Command("sh", "-c", "room trust; echo status $?; read rest"))
		screen.Expect(`(?s)can read /\S+/data on this machine.*trust it \(1 allow, 1 env, 1 mount\)\? \[y/N\] `)
		meanwhile()
		screen.Type(keys)
		screen.Expect(outcome)
	}
	ask(func() {}, "y\r", "status 0")
	u.wantGrants(true)
	u.Must("room", "trust", "--revoke")
	ask(func() {}, "\r", "status 1")
	if result := u.Try("sh", "-c", "yes | room trust"); result.Status != 1 || strings.Contains(result.Stderr, "y/N") {
		t.Errorf("with no terminal: %+v", result)
	}
	u.wantGrants(false)
	ask(func() { u.Write("room.toml", asking+"# swapped\n") }, "y\r", "status 0")
	u.wantGrants(false)
}
