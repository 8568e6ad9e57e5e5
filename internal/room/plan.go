package room

import (
	"context"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/all"
	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/gate"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/secret"
	"github.com/agent-room/room/internal/settings"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/workspace/syncer"
)

// Options are what the caller asks of one run.
type Options struct {
	Command []string       // none means a shell
	Flags   settings.Flags // the settings that were typed
	Detach  bool           // the command gets a terminal that can be attached to, in place of this process's streams
	ACP     bool           // the command speaks the Agent Client Protocol to an editor
	Summary bool           // the changes are wanted at the end
	Remove  bool           // throw the room away at the end

	Rehearsal       bool   // the room is a StandIn
	RehearsalPreset string // in a Rehearsal, makes the command an agent
}

// A plan is the options, checked and worked out. Making one changes nothing on disk.
type plan struct {
	options  Options
	settings settings.Settings
	agentPlan
	toolchainPlan
	inPlacePlan
	boundary  boundary.Options
	pending   boundary.Pending  // once the boundary has checked its Config
	imageEnv  map[string]string // once the boundary has started
	argv      []string
	policy    policy.Policy
	wanted    []config.Secret // one for each of the policy's grants
	secrets   map[string]secret.Credential
	stored    map[string]fs.FileInfo // the store's files that the secrets were read from
	writable  []string               // all that the room has ever had mounted writable
	fixed     state.Record           // the room as the settings were resolved for it
	remarks   []string
	upstream  gate.Upstream
	hostRoots func() ([]byte, error)
	authority func() (*gate.Authority, error)
	env       map[string]string // from the preset and --env
	mounts    []boundary.Mount  // from the preset and --mount
	covers    []boundary.Mount  // over the secrets in those, once the room is synced
	links     map[string]string // commands to put on the room's PATH
	sync      syncer.Options
}

func (r *Room) plan(ctx context.Context, o Options) (*plan, error) {
	if err := checkWSL(); err != nil {
		return nil, err
	}
	p := newPlan(o)
	p.beginRoots()
	if err := p.read(r, p.readPreset, p.readToolchains, p.readEnv, p.readUpstream); err != nil {
		return nil, err
	}
	if from := p.settings.From; from != nil {
		var err error
		if p.sync.From, err = r.Project.FindStart(ctx, *from); err != nil {
			return nil, err
		}
	}
	if err := p.checkCurrent(r); err != nil {
		return nil, err
	}
	if err := p.checkImages(r); err != nil {
		return nil, err
	}
	config := p.boundaryConfig(r)
	var err error
	if p.pending, err = all.Prepare(ctx, config); err != nil {
		return nil, err
	}
	if err := r.prove(ctx, p, config); err != nil {
		return nil, err
	}
	return p, p.fetchSecrets(ctx, r)
}

func newPlan(o Options) *plan {
	return &plan{options: o, argv: o.Command, env: map[string]string{}, links: map[string]string{}}
}

// A step reads some of the options into the plan.
type step func(*Room, Options) error

// read works out the boundary and the policy, then takes more steps, and last holds the result to the stack's ceiling.
func (p *plan) read(r *Room, more ...step) error {
	first := []step{p.readSettings, p.checkInPlace}
	for _, step := range slices.Concat(first, more, []step{p.checkCeiling}) {
		if err := step(r, p.options); err != nil {
			return err
		}
	}
	return nil
}

// readSettings looks at the room without its lock, so a run calls checkCurrent when it has that.
func (p *plan) readSettings(r *Room, o Options) error {
	p.fixed = r.Peek()
	p.writable = p.fixed.Writable
	p.options.Rehearsal = o.Rehearsal && o.Remove && p.fixed.Format == 0
	input := r.settingsInput(p.fixed, o.Flags)
	input.Probe = p.options.Rehearsal
	s, err := settings.Resolve(input)
	if err != nil {
		return err
	}
	p.settings = s
	p.boundary = s.Options
	p.remarks = s.Remarks(input.Place)
	p.policy = policy.Policy{Stack: s.Stack, Allow: s.Allow, Deny: s.Deny, Networks: s.PrivateNetworks}
	p.wanted = s.Secrets
	p.mounts = slices.Clone(s.Mounts)
	p.sync = syncer.Options{Hide: s.Hide.Patterns(), Include: s.Include.Patterns(), OnlyReachable: p.traits().Copies}
	for _, m := range s.Mounts {
		if m.Writable {
			hostpath.Distrust(m.Source)
		}
		if rel, ok := strings.CutPrefix(m.Target, r.Project.Root+"/"); ok {
			p.sync.MountPoints = append(p.sync.MountPoints, rel)
		}
	}
	r.askedDisk = s.Disk
	if len(p.argv) == 0 {
		p.argv = p.shellCommand()
	}
	return nil
}

// checkCurrent gives state.ErrBusy if another start has meanwhile changed what the plan rests on: it has given the room a
// writable folder, where the plan may look for a program, or made or removed the room, whose stack and mode the settings depend on.
// It belongs between whatever may have waited and the next program that the host runs.
func (p *plan) checkCurrent(r *Room) error {
	now := r.Peek()
	if !slices.Equal(p.writable, now.Writable) || now.Stack != p.fixed.Stack || now.Workspace != p.fixed.Workspace {
		return state.ErrBusy
	}
	return nil
}

func (p *plan) checkCeiling(*Room, Options) error {
	asked := policy.Policy{Allow: p.policy.Allow}
	for _, s := range p.wanted {
		asked.Grants = append(asked.Grants, s.Grant)
	}
	return p.policy.Stack.Check(asked.Allowed())
}

func (p *plan) readEnv(*Room, Options) error {
	maps.Copy(p.env, p.settings.Env)
	return nil
}

func (p *plan) readUpstream(*Room, Options) error {
	roots, err := p.hostRoots()
	p.upstream = gate.Upstream{Roots: roots, ConnectTo: p.settings.ConnectTo, Proxy: httpproxy.FromEnvironment().ProxyFunc()}
	return err
}
