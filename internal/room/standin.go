package room

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/workspace"
)

// A StandIn is what a room of another project needs in order to have this room's policy, without its secrets.
type StandIn struct {
	// Flags give what the project's file and the room itself add. The user's file holds anywhere, and the run's own flags go after these.
	Flags   []string
	Options Options // all together
	Mounts  []Shown
	Routes  []string // of the secrets that are left out
	Nested  bool
	Path    string // PATH, without what this room can write
}

// A Shown is a mount, and what it shows of the project itself.
type Shown struct {
	Source, Target                   string
	Writable                         bool
	AllOfProject, PartOfProject, Git bool
}

func (r *Room) shown(m boundary.Mount) Shown {
	root := r.Project.Root
	coveredByCopy := m.Source == m.Target && m.Source != root
	return Shown{
		m.Source, m.Target, m.Writable,
		hostpath.Within(root, m.Source) && !coveredByCopy, hostpath.Within(m.Source, root), hostpath.Within(m.Source, root+"/.git"),
	}
}

// Anywhere is a room that no project has, for a policy made of flags and the user's file alone. Dir has to be an empty folder.
func (h Host) Anywhere(dir string) (*Room, error) {
	p, err := h.User()
	if err != nil {
		return nil, err
	}
	if p.Dir, err = os.Getwd(); err != nil {
		p.Dir = dir
	}
	p.Project = workspace.Project{Root: dir}
	return p.open(state.Room{Place: p.Place, Name: state.Main, Folder: dir}), nil
}

// StandIn checks the flags as a run would. It fetches no secret, and changes nothing.
func (r *Room) StandIn(flags Options) (StandIn, error) {
	err := r.load()
	isNew := errors.Is(err, state.ErrNoRoom)
	if err != nil && !isNew {
		return StandIn{}, err
	}
	p := newPlan(flags)
	if err := p.read(r); err != nil {
		return StandIn{}, err
	}
	mode, errMode := r.mode(p.options, isNew)
	c, errFiles := r.configure(p.policy.Stack, flags)
	rules, errRules := r.rules()
	if err := cmp.Or(errMode, errFiles, errRules, r.checkLinks(p.given)); err != nil {
		return StandIn{}, err
	}
	if strings.Contains(p.boundary.Runtime, "/") && p.changeable(r, r.Absolute(p.boundary.Runtime)) {
		return StandIn{}, fmt.Errorf("--runtime %.200q is in a room's reach; give the full path of one outside the project", p.boundary.Runtime)
	}
	s := StandIn{Options: p.options, Nested: p.options.nests(mode), Path: p.fetcher(r).Path}
	s.Options.Stack, s.Options.Workspace, s.Options.Allow = string(p.policy.Stack), string(mode), slices.Concat(p.options.Allow, rules.Allow)
	add := func(flag string, values ...string) {
		for _, value := range values {
			s.Flags = append(s.Flags, "--"+flag+"="+value)
		}
	}
	for _, setting := range c.Settings {
		flag := strings.ReplaceAll(string(setting.Key), "_", "-")
		switch {
		case setting.Origin != FromProject || setting.LeftOut != "" || NotPassedOn(flag):
		case setting.Key == config.HostPorts:
			add("host-port", setting.Value)
		case setting.Key == config.Nested && setting.Value == "true" && !s.Nested: // in a file, that means where it is safe
		default:
			add(flag, setting.Value)
		}
	}
	if p.boundary.Image != "" {
		add("image", p.boundary.Image)
	}
	add("stack", s.Options.Stack)
	add("workspace", s.Options.Workspace)
	add("allow", rules.Allow...)
	add("deny", rules.Deny...)
	for _, m := range p.given {
		s.Mounts = append(s.Mounts, r.shown(m.Mount))
		add("mount", m.Source+":"+m.Target+map[bool]string{true: ":rw", false: ":ro"}[m.Writable])
	}
	for _, wanted := range p.wanted {
		s.Routes = append(s.Routes, wanted.Destinations()...)
	}
	for _, port := range p.options.HostPorts {
		s.Options.Allow = append(s.Options.Allow, string(policy.TCP)+"://localhost:"+port)
	}
	return s, nil
}

// NotPassedOn reports whether a stand-in goes without a flag of run: it concerns the real project, a real secret, or the
// run's life. Mounts and the image go in StandIn.Flags, worked out.
func NotPassedOn(flag string) bool {
	return slices.Contains([]string{"hide", "include", "from", "mount", "image", "secret", "publish", "timeout", "ask", "detach", "rm"}, flag)
}
