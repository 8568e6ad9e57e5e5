package room

import (
	"context"
	"errors"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/all"
	"github.com/agent-room/room/internal/plan"
	"github.com/agent-room/room/internal/rootfs"
	"github.com/agent-room/room/internal/runs"
	"github.com/agent-room/room/internal/state"
)

// A reservation is a plan that has passed every check, with all that its run holds from before the sync until its end.
// It is made whole by reserve, and no step changes it.
type reservation struct {
	room    *Room
	request Request
	plan    plan.Plan
	checked
	lock  *state.Lock
	ports hostPorts
	run   *runs.Recorder // which begins with the command
	isNew bool           // the room did not exist when it was locked
}

// checked is what a run gets before it locks the room.
type checked struct {
	config      boundary.Config  // what the boundary has checked
	pending     boundary.Pending // the boundary, which starts only with config
	credentials plan.Credentials
	roots       func() (rootfs.Roots, error) // waits for the certificates that the room is to trust
}

// reserve has the boundary check a plan, fetches its secrets, and takes the room's lock and the host's ports.
// It fails with state.ErrBusy if another start has come first. The caller calls release.
func reserve(ctx context.Context, r *Room, request Request, p plan.Plan, roots rootfs.PendingRoots) (*reservation, error) {
	c, err := checkPlan(ctx, r.host, p, roots, request.Probe)
	if err != nil {
		return nil, err
	}
	lock, err := lockForRun(ctx, p)
	if err != nil {
		return nil, err
	}
	ports, err := takePorts(p)
	if err != nil {
		lock.Close()
		return nil, err
	}
	c.pending.Prewarm() // the boundary's first process may start here, to overlap with the sync
	r.starting = &p.Settings.Options
	isNew := errors.Is(r.load(), state.ErrNoRoom)
	return &reservation{room: r, request: request, plan: p, checked: c, lock: lock, ports: ports, run: new(runs.Recorder), isNew: isNew}, nil
}

// release gives up all that reserve has taken.
func (held *reservation) release() {
	held.ports.close()
	held.pending.Close()
	held.lock.Close()
	held.run.Close()
}

// checkPlan does the part of reserve that needs no lock. It may take long, since it can verify a boundary or ask for a password.
func checkPlan(ctx context.Context, host Host, p plan.Plan, pendingRoots rootfs.PendingRoots, isProbe bool) (checked, error) {
	roots, err := pendingRoots.For(p)
	if err != nil {
		return checked{}, err
	}
	if err := p.CheckCurrent(); err != nil {
		return checked{}, err
	}
	config := p.BoundaryConfig()
	config.Host = host.Events.reportTo(config.Host)
	config.Pulling = host.Events.Pulling
	pending, err := all.Prepare(ctx, config)
	if err != nil {
		return checked{}, err
	}
	if !isProbe { // a probe is what prove runs
		if err := prove(ctx, host, p, config); err != nil {
			return checked{}, err
		}
	}
	credentials, err := p.FetchSecrets(ctx)
	if err != nil {
		return checked{}, err
	}
	return checked{config: config, pending: pending, credentials: credentials, roots: roots}, nil
}

// lockForRun locks the plan's room and marks it as running. It fails with state.ErrBusy if another start has it, or has
// changed it since the plan was made.
func lockForRun(ctx context.Context, p plan.Plan) (*state.Lock, error) {
	lock, err := state.Create(ctx, p.Room.Folder)
	if err != nil {
		return nil, p.Room.Explain(err)
	}
	if err := p.CheckCurrent(); err != nil {
		lock.Close()
		return nil, err
	}
	if err := lock.MarkRunning(); err != nil {
		lock.Close()
		return nil, err
	}
	return lock, nil
}
