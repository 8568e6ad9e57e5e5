package room

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/all"
	"github.com/agent-room/room/internal/gate"
	"github.com/agent-room/room/internal/supervisor"
	"github.com/agent-room/room/internal/wire"
	"github.com/agent-room/room/internal/workspace"
	"github.com/agent-room/room/internal/workspace/mode"
)

func toMounts(mounts []workspace.Mount) []boundary.Mount {
	converted := make([]boundary.Mount, len(mounts))
	for i, m := range mounts {
		converted[i] = boundary.Mount{Source: m.Source, Target: m.Target, Writable: m.Writable, Lower: m.Lower, Work: m.Work, Pinned: m.Pinned}
	}
	return converted
}

// runJob runs a command behind a boundary of its own, of the kind that the room last had where it can, and over the system's tools.
// It has no gate, no home and no terminal.
func (r *Room) runJob(ctx context.Context, job workspace.Job) error {
	name, spec, err := r.jobSpec(ctx, Walls(r.record.LastBoundary), job)
	if err != nil && r.nextWalls != nil { // the start is the one that the message below asks for
		name, spec, err = r.jobSpec(ctx, *r.nextWalls, job)
	}
	if err != nil {
		return fmt.Errorf("the room last ran with --boundary %s, and %w; to go on with another: %s", name, err, r.Command("run", "--boundary", "KIND", "true"))
	}
	if err := r.coverWindows(&spec, nil); err != nil {
		return err
	}
	return runBehind(ctx, all.Get(name), spec, job)
}

// jobSpec gives the boundary for a job of a room that has some walls, and fails if that cannot be used here.
func (r *Room) jobSpec(ctx context.Context, walls Walls, job workspace.Job) (name string, spec boundary.Spec, err error) {
	// Unproven walls are verified only as the run had them. Docker cannot show the system's git, and nor can a machine or a pod.
	if walls.unprovenPart() != "" || all.Traits(walls.Boundary).Copies {
		walls = Walls{}
	}
	name = cmp.Or(walls.Boundary, all.Default)
	walls.Boundary = name
	spec = walls.around(r, boundary.Spec{Hostname: hostname, Address: gate.Address, Mounts: toMounts(job.Mounts), Nested: Options{Boundary: name}.nests(mode.Default)})
	if err := all.Check(name); err != nil {
		return name, spec, err
	}
	return name, spec, all.Get(name).Check(ctx, spec)
}

func runBehind(ctx context.Context, b boundary.Boundary, spec boundary.Spec, job workspace.Job) (err error) {
	instance, err := b.Start(ctx, spec)
	if err != nil {
		return err
	}
	defer func() {
		if cause := instance.Stop(); err != nil {
			err = cmp.Or(context.Cause(ctx), cause, err)
		}
	}()
	command := wire.Command{Args: job.Args, Env: slices.Concat(job.Env, instance.Env, []string{"PATH=" + withDeveloper("/usr/local/bin:/usr/bin:/bin")}), Dir: "/", Nested: spec.Nested, Writable: boundary.Scratch, OwnKernel: instance.OwnKernel}
	return supervisor.Exec(ctx, instance.Wire, wire.Start{Network: wire.Network{Default: gate.Address}, Command: command}, job.Stdin, job.Stdout)
}
