package plan

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/lab"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/settings"
	"github.com/agent-room/room/internal/state"
)

func TestMain(m *testing.M) { lab.Main(m) }

const madeUpKey = "made-up-key-0123456789"

// A scene is a user who has a project, an agent named helper with a key, a Rust toolchain and a folder of data.
// In its texts, @/ stands for the folder that holds all of these.
type scene struct {
	t    *testing.T
	top  string
	room state.Room
}

func newScene(t *testing.T) scene {
	s := scene{t: t, top: hostpath.Real(t.TempDir())}
	for name, content := range map[string]string{
		"project/file": "",
		"data/file":    "",
		"bin/helper":   "#!/bin/sh\n",
		"home/.rustup/toolchains/stable/bin/rustc": "",
		"home/.config/room/agents/helper.toml": `
			routes = ["POST {endpoint}/v1/chat"]
			endpoint = { var = "HELPER_URL", default = "https://api.helper.example" }
			allow = ["docs.helper.example"]
			env = { COLOUR = "agent", MODE = "agent" }
			[[keys]]
			var = "HELPER_KEY"`,
	} {
		path := filepath.Join(s.top, name)
		s.must(os.MkdirAll(filepath.Dir(path), 0o755))
		s.must(os.WriteFile(path, []byte(content), 0o755))
	}
	t.Setenv("HOME", s.top+"/home")
	t.Setenv("XDG_STATE_HOME", s.top+"/state")
	t.Setenv("XDG_CONFIG_HOME", "")
	t.Setenv("PATH", s.top+"/bin:/usr/bin:/bin")
	t.Setenv("HELPER_KEY", madeUpKey)
	user, err := state.ForUser(os.Getenv)
	s.must(err)
	place, err := user.Locate(s.top + "/project")
	s.must(err)
	s.room = place.Named(state.Main)
	return s
}

func (s scene) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// plan makes the plan of a command, with flags that are written as NAME=VALUE and separated by spaces.
func (s scene) plan(command, flags string) (Plan, error) {
	record := s.room.Peek()
	in := settings.Input{
		Place:     settings.Place{Home: s.room.Home, State: s.room.State, Root: s.room.Project.Root, Dir: s.room.Dir, Command: s.room.ProjectCommand},
		Room:      settings.Room{Name: s.room.Name, Exists: s.room.Exists(), Stack: record.Stack, Mode: record.Workspace},
		LookupEnv: os.LookupEnv,
	}
	for flag := range strings.FieldsSeq(strings.ReplaceAll(flags, "@/", s.top+"/")) {
		name, value, _ := strings.Cut(flag, "=")
		in.Flags = append(in.Flags, settings.Flag{Name: name, Value: value})
	}
	resolved, err := settings.Resolve(in)
	s.must(err)
	return New(s.t.Context(), Input{Room: s.room, Record: record, Settings: resolved, Command: strings.Fields(command)})
}

func (s scene) mustPlan(command, flags string) Plan {
	s.t.Helper()
	p, err := s.plan(command, flags)
	s.must(err)
	return p
}

// save stores the record of a room that has had these folders mounted writable.
func (s scene) save(writable ...string) {
	record := s.room.NewRecord(policy.Daily, "copy")
	for _, name := range writable {
		record.Writable = append(record.Writable, filepath.Join(s.top, name))
	}
	s.must(os.MkdirAll(s.room.Folder, 0o700))
	s.must(s.room.Save(record))
}

// brief joins texts, with the scene's folders abbreviated.
func (s scene) brief(texts []string) string {
	return strings.NewReplacer(s.room.Folder, "ROOM", s.top+"/", "@/").Replace(strings.Join(texts, " "))
}

// mounts spells those of the mounts whose source is in the scene. The machine may have toolchains of its own.
func (s scene) mounts(mounts []boundary.Mount) (texts []string) {
	for _, m := range mounts {
		if !hostpath.Within(m.Source, s.top) {
			continue
		}
		text := m.Source + ":" + m.Target
		if m.Writable {
			text += ":rw"
		}
		texts = append(texts, text)
	}
	return texts
}

func pairs(values map[string]string) (texts []string) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		texts = append(texts, name+"="+values[name])
	}
	return texts
}

func TestWhatContributesWhat(t *testing.T) {
	const rust = "@/home/.rustup/toolchains:@/home/.rustup/toolchains"
	type added struct{ mounts, commands, env, allow, secrets string }
	for _, c := range []struct {
		name, command, flags string
		want                 added
	}{
		{"a plain command has only the toolchains", "true", "", added{mounts: rust}},
		{"the settings add their own", "true", "mount=@/data:/data:rw env=COLOUR=user allow=a.example secret=HELPER_KEY@a.example", added{
			mounts: "@/data:/data:rw " + rust, env: "COLOUR=user", allow: "a.example", secrets: "HELPER_KEY",
		}},
		{"an agent adds its program, variables, rules and key", "helper", "", added{
			mounts: "@/bin/helper:@/bin/helper " + rust, commands: "helper=@/bin/helper",
			env: "COLOUR=agent MODE=agent", allow: "docs.helper.example", secrets: "HELPER_KEY",
		}},
		{"the user's variable replaces the agent's", "helper", "env=COLOUR=user", added{
			mounts: "@/bin/helper:@/bin/helper " + rust, commands: "helper=@/bin/helper",
			env: "COLOUR=user MODE=agent", allow: "docs.helper.example", secrets: "HELPER_KEY",
		}},
		{"a toolchain yields to the user's mount", "true", "mount=@/data:@/home/.rustup", added{mounts: "@/data:@/home/.rustup"}},
		{"an image brings its own toolchains", "true", "boundary=container image=tools", added{}},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newScene(t)
			p := s.mustPlan(c.command, c.flags)
			var secrets []string
			for _, grant := range p.Policy.Grants {
				secrets = append(secrets, grant.Name)
			}
			got := added{
				mounts:   s.brief(s.mounts(p.Mounts)),
				commands: s.brief(pairs(p.Commands)),
				env:      s.brief(pairs(p.Env)),
				allow:    strings.Trim(fmt.Sprint(p.Policy.Allow), "[]"),
				secrets:  s.brief(secrets),
			}
			if got != c.want {
				t.Errorf("got  %+v\nwant %+v", got, c.want)
			}
		})
	}
}

func TestARegistryReplacesItsEcosystemInTheRules(t *testing.T) {
	s := newScene(t)
	t.Setenv("GH_HOST", "git.corp.example")
	rules := fmt.Sprint(s.mustPlan("true", "allow=@github").Policy.Allow)
	if !strings.Contains(rules, "git.corp.example") || strings.Contains(rules, "@github") {
		t.Errorf("got %s", rules)
	}
}

func TestTheSpecOfAPlainRun(t *testing.T) {
	s := newScene(t)
	p := s.mustPlan("true", "mount=@/data:/data")
	const home, planned = "ROOM/home:@/home:rw ", "@/data:/data @/home/.rustup/toolchains:@/home/.rustup/toolchains"
	if got := s.brief(s.mounts(p.BoundaryConfig().KnownMounts)); got != home+planned {
		t.Errorf("the boundary checks %s", got)
	}
	spec := p.Spec(Late{
		Workspace: []boundary.Mount{{Source: s.room.Tree(), Target: s.room.Project.Root, Writable: true}},
		Own:       []boundary.Mount{{Source: s.room.Path("start/hosts"), Target: "/etc/hosts"}},
		Covers:    []boundary.Mount{{Source: s.room.Path("empty"), Target: "/data/.env"}},
	})
	want := home + "ROOM/tree:@/project:rw ROOM/start/hosts:/etc/hosts " + planned + " ROOM/empty:/data/.env"
	if got := s.brief(s.mounts(spec.Mounts)); got != want || spec.Hostname != "room" || !spec.Address.IsLoopback() {
		t.Errorf("the boundary starts %s, as %s at %s", got, spec.Hostname, spec.Address)
	}
}

func TestNoStepChangesAPlanOrMakesTheRoom(t *testing.T) {
	s := newScene(t)
	const flags = "mount=@/data:/data:rw env=COLOUR=user"
	describe := func(p Plan) []any { return []any{p.Contribution, p.Command, p.Policy, p.BoundaryConfig().KnownMounts} }
	p := s.mustPlan("helper", flags)
	credentials, err := p.FetchSecrets(t.Context())
	if err != nil || !credentials.Values["HELPER_KEY"].Value.In(madeUpKey) {
		t.Fatal("the key was not fetched:", err)
	}
	p.Spec(Late{Covers: []boundary.Mount{{Source: "/empty", Target: "/data/.env"}}}).Mounts[1].Target = "/elsewhere"
	if got, want := describe(p), describe(s.mustPlan("helper", flags)); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
	if _, err := os.Stat(s.room.State); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the state folder has been made: %v", err)
	}
}

func TestWritableHasTheProjectAndEveryWritableMount(t *testing.T) {
	s := newScene(t)
	s.save("earlier")
	p := s.mustPlan("true", "mount=@/data:/data:rw mount=@/bin:/tools")
	for user, writable := range map[string]hostpath.Writable{
		"the plan": p.Writable, "the boundary": p.BoundaryConfig().Writable, "git": p.Room.Project.Writable, "the toolchains": p.ToolHost().Writable,
	} {
		if got := s.brief(writable.Folders()); got != "@/project @/earlier @/data" {
			t.Errorf("%s has %s", user, got)
		}
	}
}

func TestAPlanIsOutOfDateOnceTheRoomCanWriteMore(t *testing.T) {
	s := newScene(t)
	s.save()
	p := s.mustPlan("helper", "")
	s.must(p.CheckCurrent())
	s.save("bin")
	if err := p.CheckCurrent(); !errors.Is(err, state.ErrBusy) {
		t.Errorf("CheckCurrent: got %v", err)
	}
	if _, err := p.FetchSecrets(t.Context()); !errors.Is(err, state.ErrBusy) {
		t.Errorf("FetchSecrets: got %v", err)
	}
}

func TestWhatAPlanRefuses(t *testing.T) {
	for _, c := range []struct{ command, flags, want string }{
		{"helper", "env=HELPER_KEY=other", "HELPER_KEY is a secret"},
		{"true", "mount=@/home/.config:/settings:rw", "could rewrite room's own configuration"},
		{"true", "mount=@/project/link:/linked", "goes through the link"},
		{"claude", "", "claude: command not found"},
	} {
		s := newScene(t)
		t.Setenv("PATH", s.top+"/bin")
		s.must(os.Symlink(s.top+"/data", s.top+"/project/link"))
		if _, err := s.plan(c.command, c.flags); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s with %s: got %v", c.command, c.flags, err)
		}
	}
}
