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

// A StandIn is what a room of another project needs in order to have this room's policy, without its secrets.
type StandIn struct {
	settings.Probe
	Options boundary.Options
	Mounts  []Shown
	Routes  []string // of the secrets that are left out
	Path    string   // PATH, without what this room can write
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
	p.Project = git.Project{Root: dir}
	return p.open(state.Room{Place: p.Place, Name: state.Main, Folder: dir}), nil
}

// StandIn checks the flags as a run would. It fetches no secret, and changes nothing.
func (r *Room) StandIn(flags settings.Flags) (StandIn, error) {
	if err := r.load(); err != nil && !errors.Is(err, state.ErrNoRoom) {
		return StandIn{}, err
	}
	s, err := settings.Resolve(r.settingsInput(r.record, flags))
	if err != nil {
		return StandIn{}, err
	}
	hostpath.Distrust(boundary.WritableSources(s.Mounts)...)
	writable := r.Writable(r.record, s.Mounts...)
	if err := plan.CheckSettings(r.Room, s, writable); err != nil {
		return StandIn{}, err
	}
	rules, err := r.Rules()
	if err != nil {
		return StandIn{}, err
	}
	if strings.Contains(s.Runtime, "/") && writable.Changeable(r.Absolute(s.Runtime)) {
		return StandIn{}, fmt.Errorf("--runtime %.200q is in a room's reach; give the full path of one outside the project", s.Runtime)
	}
	standIn := StandIn{
		Probe:   s.ForProbe(settings.StoredRules{Allow: rules.Allow, Deny: rules.Deny}),
		Options: s.Options,
		Path:    plan.SafePath(writable),
	}
	for _, m := range s.Mounts {
		standIn.Mounts = append(standIn.Mounts, r.shown(m))
	}
	for _, secret := range s.Secrets {
		standIn.Routes = append(standIn.Routes, secret.Destinations()...)
	}
	return standIn, nil
}
