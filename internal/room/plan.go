package room

import (
	"context"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/all"
	"github.com/agent-room/room/internal/plan"
	"github.com/agent-room/room/internal/rootfs"
	"github.com/agent-room/room/internal/settings"
	"github.com/agent-room/room/internal/state"
)

// Options are what the caller asks of one run.
type Options struct {
	Command []string       // none means a shell
	Flags   settings.Flags // the settings that were typed
	Detach  bool           // the command gets a terminal that can be attached to, in place of this process's streams
	ACP     bool           // the command speaks the Agent Client Protocol to an editor
	Summary bool           // the changes are wanted at the end
	Remove  bool           // throw the room away at the end

	Probe       bool   // room verify has started the run, as a ProbeRoom describes it
	ProbePreset string // for a Probe, the preset that makes the command an agent
}

// A preparation is all that a run has before it locks the room.
type preparation struct {
	plan        plan.Plan
	probe       bool             // the room is one of room verify's
	config      boundary.Config  // what the boundary has checked
	pending     boundary.Pending // the boundary, which starts only with config
	credentials plan.Credentials
	roots       func() (rootfs.Roots, error) // waits for them
}

// prepareRun resolves the settings, makes the plan, has the boundary check it, and fetches the secrets. It looks at the room
// without its lock, so the caller calls plan.CheckCurrent once it has that.
func (r *Room) prepareRun(ctx context.Context, o Options) (preparation, error) {
	pendingRoots := rootfs.BeginRoots()
	record := r.Peek()
	probe := o.Probe && o.Remove && record.Format == 0
	p, err := r.makePlan(ctx, o, record, probe)
	if err != nil {
		return preparation{}, err
	}
	roots, err := pendingRoots.For(p)
	if err != nil {
		return preparation{}, err
	}
	if err := p.CheckCurrent(); err != nil {
		return preparation{}, err
	}
	config := p.Config()
	config.Host = r.host.Events.reportTo(config.Host)
	config.Pulling = r.host.Events.Pulling
	pending, err := all.Prepare(ctx, config)
	if err != nil {
		return preparation{}, err
	}
	if !probe {
		if err := r.prove(ctx, p, config); err != nil {
			return preparation{}, err
		}
	}
	credentials, err := p.FetchSecrets(ctx)
	return preparation{plan: p, probe: probe, config: config, pending: pending, credentials: credentials, roots: roots}, err
}

// makePlan resolves the settings of a run in the room as record describes it, and makes its plan.
func (r *Room) makePlan(ctx context.Context, o Options, record state.Record, probe bool) (plan.Plan, error) {
	input := r.settingsInput(record, o.Flags)
	input.Probe = probe
	s, err := settings.Resolve(input)
	if err != nil {
		return plan.Plan{}, err
	}
	r.Project.Writable = r.Room.Writable(record, s.Mounts...) // for every program that the host runs from here on
	r.askedDisk = s.Disk
	in := plan.Input{Room: r.Room, Record: record, Settings: s, Command: o.Command, UnderEditor: o.ACP}
	if probe {
		in.Preset = o.ProbePreset
	}
	return plan.New(ctx, in)
}
