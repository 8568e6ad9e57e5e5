package room

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/plan"
	"github.com/agent-room/room/internal/settings"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/workspace/git"
)

// A ProbeRoom describes the room in which room verify runs its probe. That room is in a scratch project, and has a real
// room's policy without its secrets.
type ProbeRoom struct {
	settings.Probe
	Options  boundary.Options
	Mounts   []ProbeMount
	Routes   []string          // of the secrets that are left out
	Writable hostpath.Writable // what this room can write
}

// A ProbeMount is one of the user's mounts, with what it shows of the real project.
type ProbeMount struct {
	Source, Target                   string
	Writable                         bool
	AllOfProject, PartOfProject, Git bool
}

func probeMount(m boundary.Mount, root string) ProbeMount {
	coveredByCopy := m.Source == m.Target && m.Source != root
	return ProbeMount{
		Source:        m.Source,
		Target:        m.Target,
		Writable:      m.Writable,
		AllOfProject:  hostpath.Within(root, m.Source) && !coveredByCopy,
		PartOfProject: hostpath.Within(m.Source, root),
		Git:           hostpath.Within(m.Source, root+"/.git"),
	}
}

// Anywhere returns a room that no project has, for a policy made of flags and the user's file alone.
// dir has to be an empty folder.
func (h Host) Anywhere(dir string) (*Room, error) {
	p, err := h.User()
	if err != nil {
		return nil, err
	}
	if p.Dir, err = os.Getwd(); err != nil {
		p.Dir = dir
	}
	p.Project = git.Project{Root: dir, Writable: hostpath.NewWritable(dir)}
	return p.open(state.Room{Place: p.Place, Name: state.Main, Folder: dir}), nil
}

// ProbeRoom describes the probe of a run with these flags, which it checks as that run would. It fetches no secret, and changes nothing.
func (r *Room) ProbeRoom(flags settings.Flags) (ProbeRoom, error) {
	if err := r.load(); err != nil && !errors.Is(err, state.ErrNoRoom) {
		return ProbeRoom{}, err
	}
	s, err := r.resolveSettings(r.record, flags, false)
	if err != nil {
		return ProbeRoom{}, err
	}
	writable := r.Room.Writable(r.record, s.Mounts...)
	if err := plan.CheckSettings(r.Room, s, writable); err != nil {
		return ProbeRoom{}, err
	}
	rules, err := r.Rules()
	if err != nil {
		return ProbeRoom{}, err
	}
	if strings.Contains(s.Runtime, "/") && writable.Changeable(r.Absolute(s.Runtime)) {
		return ProbeRoom{}, fmt.Errorf("--runtime %.200q is in a room's reach; give the full path of one outside the project", s.Runtime)
	}
	probe := ProbeRoom{
		Probe:    s.ForProbe(settings.StoredRules{Allow: rules.Allow, Deny: rules.Deny}),
		Options:  s.Options,
		Writable: writable,
	}
	for _, m := range s.Mounts {
		probe.Mounts = append(probe.Mounts, probeMount(m, r.Project.Root))
	}
	for _, secret := range s.Secrets {
		probe.Routes = append(probe.Routes, secret.Destinations()...)
	}
	return probe, nil
}
