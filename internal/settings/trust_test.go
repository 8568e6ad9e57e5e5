//go:build linux && !asmac

package settings

import (
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/config"
)

func TestWhatAProjectGets(t *testing.T) {
	const private = "only your own file and --mount show your home folder"
	for _, c := range []struct {
		line  string
		grant grant
		says  string // the start of what room trust says of it
	}{
		{"deny = ['a.com']", always, ""},
		{"hide = ['*.key']", always, ""},

		{"allow = ['https://A.com/']", ifTrusted, "the room can reach, and send the project to, a.com"},
		{"allow = ['@npm']", ifTrusted, "the room can reach the routes of the preset @npm"},
		{"include = ['.env']", ifTrusted, "the room can read your ignored"},
		{"env = ['A=1']", ifTrusted, "the variable is set"},
		{"mount = ['../near']", ifTrusted, "the room can read $T/near on"},
		{"mount = ['~/data:rw']", ifTrusted, "the room can read and WRITE $T/home/data on"},
		{"publish = [80]", ifTrusted, "the room serves"},
		{"host_ports = [80]", ifTrusted, "the room can connect"},
		{"memory = '1G'", ifTrusted, "a limit"},
		{"cpus = 2", ifTrusted, "a limit"},
		{"pids = 100", ifTrusted, "a limit"},
		{"timeout = 5", ifTrusted, "a limit"},
		{"ask = true", ifTrusted, "whether a request"},
		{"nested = true", ifTrusted, "whether the room"},
		{"workspace = 'overlay'", ifTrusted, "where a new room's edits go"},
		{"workspace = 'direct'", ifTrusted, "a new room WRITES"},
		{"copy_ignored = true", ifTrusted, "whether large"},
		{"boundary = 'gvisor'", ifTrusted, "the kind of wall"},
		{"image = 'node'", ifTrusted, "this machine pulls"},
		{"disk = '1G'", ifTrusted, "the size"},

		{"env = ['SET']", never, "only your own file and --env"},
		{"mount = ['~']", never, private},
		{"mount = ['..']", never, private},
		{"mount = ['../state']", never, private},
		{"mount = ['~/.config']", never, private},
		{"mount = ['~/key']", never, private},
		{"mount = ['/proc/self:/p']", never, private},
		{"mount = ['/proc/self/cwd:/p']", never, private},
		{"mount = ['link']", never, private},
		{"clipboard = true", never, "only your own file and --clipboard"},
		{"engine = 'docker'", never, runsOutside},
		{"runtime = './x'", never, runsOutside},
		{"vmm = 'qemu'", never, runsOutside},
		{"namespace = 'x'", never, runsInCluster},
		{"carrier_image = 'x'", never, runsInCluster},
		{"connect_to = ['a.com:443=b.com:443']", never, choosesAddress},
		{"private_networks = ['10.0.0.0/8']", never, choosesAddress},
		{"[secrets.s]\nfrom = 'env:SET'", never, "only your own file defines a secret"},
	} {
		t.Run(c.line, func(t *testing.T) {
			in := scene{user: "[secrets.mine]\nfrom = 'file:~/key'\nroutes = ['a.com']", project: c.line}.input(t)
			must(t, os.Symlink(in.Home, in.Root+"/link"))
			if key, _, _ := strings.Cut(c.line, " "); key == "image" || key == "disk" { // a boundary that takes both
				must(t, os.WriteFile(config.Path(in.Home), []byte("boundary = 'microvm'"), 0o644))
			}
			holds := func() bool {
				s, err := Describe(in, StoredRules{})
				must(t, err)
				for _, v := range s.Values {
					if v.Origin == FromProject {
						return v.holds()
					}
				}
				t.Fatal("the value is not listed")
				return false
			}

			if got := holds(); got != (c.grant == always) {
				t.Errorf("without trust, it holds: %v", got)
			}
			q, err := in.Request()
			must(t, err)
			var says string
			for _, g := range q.Grants {
				says = brief(in, g.Meaning+g.LeftOut)
			}
			if !strings.HasPrefix(says, c.says) || c.grant == always && says != "" {
				t.Errorf("room trust says %q", says)
			}
			must(t, q.Accept())
			if got := holds(); got != (c.grant != never) {
				t.Errorf("with trust, it holds: %v", got)
			}
		})
	}
}

func TestTrustIsForTheBytesThatWereShown(t *testing.T) {
	in := scene{project: "allow = ['shown.com']"}.input(t)
	expect := func(want Trust) {
		t.Helper()
		s, err := Resolve(in)
		if err != nil || s.Sources.Trust != want || (len(s.Allow) > 0) != (want == Trusted) {
			t.Errorf("got %s with %v, %v; want %s", s.Sources.Trust, s.Allow, err, want)
		}
	}
	expect(Untrusted)

	q, err := in.Request()
	must(t, err)
	must(t, os.WriteFile(in.ProjectFile(), []byte("allow = ['swapped.com']"), 0o644))
	must(t, q.Accept())
	expect(Changed)

	must(t, os.WriteFile(in.ProjectFile(), []byte("allow = ['shown.com']"), 0o644))
	expect(Trusted)

	original := in.Place
	in.Root = original.Root + "/web"
	in.Dir = in.Root
	must(t, os.Link(original.ProjectFile(), in.ProjectFile()))
	expect(Untrusted)

	in.Place = original
	if had, err := in.Distrust(); !had || err != nil {
		t.Errorf("revoking gave %v, %v", had, err)
	}
	expect(Untrusted)

	must(t, os.Remove(in.ProjectFile()))
	expect(NoFile)
}

func TestARecordThatCannotBeReadStopsTheRun(t *testing.T) {
	for record, want := range map[string]string{
		`{"form`:        "is damaged; run room trust --revoke, then room trust",
		`{}`:            "is damaged",
		`{"format": 2}`: "has format 2, and this release reads up to 1; upgrade room, or run room trust --revoke",
	} {
		in := scene{project: "deny = ['a.com']", trusted: true}.input(t)
		must(t, os.WriteFile(in.trustFile(), []byte(record), 0o644))
		if _, err := Resolve(in); !strings.Contains(brief(in, err), want) {
			t.Errorf("%s: got %v", record, err)
		}
	}
}

func TestSavingARuleTrustsNothingElse(t *testing.T) {
	for _, c := range []struct {
		scene
		want Trust
	}{
		{scene{}, Trusted},
		{scene{project: "pids = 100", trusted: true}, Trusted},
		{scene{project: "pids = 100"}, Untrusted},
	} {
		in := c.input(t)
		holds, err := in.SaveEdit(RuleEdit{To: FromProject, Allow: true, Rules: []string{"a.com"}})
		must(t, err)
		s, err := Resolve(in)
		if err != nil || s.Sources.Trust != c.want || holds != (len(s.Allow) == 1) {
			t.Errorf("%+v: got %s with %v, holds %v, %v", c.scene, s.Sources.Trust, s.Allow, holds, err)
		}
	}
}

func TestARunSaysEachReasonOnce(t *testing.T) {
	in := scene{project: "allow = ['a.com', 'b.com']\npids = 100\nengine = 'docker'\nruntime = 'kata'"}.input(t)
	s, err := Resolve(in)
	must(t, err)
	want := "room.toml is not trusted, so it only denies and hides (left out: allow, pids); to review it: room trust\n" +
		`the configuration's engine "docker" is left out: ` + runsOutside + " (room.toml:3)"
	if got := strings.Join(s.Remarks(in.Place), "\n"); got != want {
		t.Errorf("got %s", got)
	}
}

// FuzzUntrustedFile holds the promise that a project's file can only narrow a run until it is trusted.
func FuzzUntrustedFile(f *testing.F) {
	f.Add("allow = ['a.com']\ndeny = ['@npm']\nhide = ['{a,b}/*']\nenv = ['A=1']\nmount = ['../near:rw']\nworkspace = 'direct'")
	f.Add("publish = [80]\nhost_ports = ['81']\nnested = false\nboundary = 'vm'\nmemory = 1.5\n[secrets.s]\nfrom = 'env:SET'")
	f.Fuzz(func(t *testing.T, content string) {
		got, err := Resolve(scene{project: content}.input(t))
		if err != nil {
			return
		}
		want, err := Resolve(scene{}.input(t))
		must(t, err)
		got.Deny, got.Hide, got.Sources = nil, nil, want.Sources
		if !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v", got)
		}
	})
}
