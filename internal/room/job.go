package room

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/all"
	"github.com/agent-room/room/internal/boundary/inplace"
	"github.com/agent-room/room/internal/gate"
	"github.com/agent-room/room/internal/plan"
	"github.com/agent-room/room/internal/rootfs"
	"github.com/agent-room/room/internal/settings"
	"github.com/agent-room/room/internal/supervisor"
	"github.com/agent-room/room/internal/wire"
	"github.com/agent-room/room/internal/workspace/mode"
	"github.com/agent-room/room/internal/workspace/store"
)

// runJob runs a command of the workspace's that must not run on the host. The command gets a boundary of its own, where possible
// of the kind that the room last had. It has the system's tools, and no gate, no home and no terminal.
func (r *Room) runJob(ctx context.Context, job store.Job) error {
	config, spec := jobConfig(r, r.record.Selection, job)
	pending, err := all.Prepare(ctx, config)
	if err != nil && r.starting != nil { // this run may be the one that the message below asks for
		config, spec = jobConfig(r, r.starting.Selection, job)
		pending, err = all.Prepare(ctx, config)
	}
	if err != nil {
		return fmt.Errorf("the room last ran with --boundary %s, and %w; to go on with another: %s", config.Boundary, err, r.Command("run", "--boundary", "KIND", "true"))
	}
	defer pending.Close()
	covers, err := rootfs.CoverWindows(r.Room, false, spec.Mounts, nil)
	if err != nil {
		return err
	}
	spec.Mounts = append(spec.Mounts, covers...)
	instance, err := pending.Start(ctx, spec)
	if err != nil {
		return err
	}
	return runBehind(ctx, instance, config.Nested, job)
}

// jobConfig describes the boundary for a job of a room whose runs have a selection.
func jobConfig(r *Room, runs boundary.Selection, job store.Job) (boundary.Config, boundary.Spec) {
	options := boundary.Options{Selection: all.ForJob(runs)}
	options.Nested = settings.NestsByDefault(options.Boundary, mode.Default)
	spec := plan.NewSpec(r.Room, all.Traits(options.Boundary), job.Mounts)
	return boundary.Config{Options: options, Host: boundaryHost(r), KnownMounts: spec.Mounts}, spec
}

// runBehind runs a job in a started boundary, and stops that.
func runBehind(ctx context.Context, instance *boundary.Instance, nested bool, job store.Job) (err error) {
	defer func() {
		cause := instance.Stop()
		if err != nil {
			err = cmp.Or(context.Cause(ctx), cause, err)
		}
	}()
	path := "PATH=" + inplace.WithDeveloperTools("/usr/local/bin:/usr/bin:/bin")
	command := wire.Command{
		Args:      job.Args,
		Env:       slices.Concat(job.Env, instance.Env, []string{path}),
		Dir:       "/",
		Nested:    nested,
		Writable:  boundary.Scratch,
		OwnKernel: instance.OwnKernel,
	}
	return supervisor.Exec(ctx, instance.Wire, wire.Start{Network: wire.Network{Default: gate.Address}, Command: command}, job.Stdin, job.Stdout)
}
