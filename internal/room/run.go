package room

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/gate"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/wire"
	"github.com/agent-room/room/internal/workspace"
)

// Started describes a room whose command has just begun.
type Started struct {
	New       bool
	Policy    policy.Policy
	Secrets   []string
	Scoped    bool
	IdleHides []string // --hide values that matched nothing
	workspace.SyncReport
}

// Ended describes a finished run.
type Ended struct {
	Status  uint8
	Refused []gate.Refused
	workspace.Changes
}

// Run makes the room if need be, brings it up to date and runs a command in it. It calls started
// before any of the command's output. The context can cancel only the start: from then on, signals go
// to the command. If a new room's walls cannot be put up, no room is left.
func (r *Room) Run(ctx context.Context, o Options, started func(Started)) (Ended, error) {
	p, err := r.plan(ctx, o)
	if err != nil {
		return Ended{}, err
	}
	l, err := r.lock(ctx, true)
	if err != nil {
		return Ended{}, r.explainState(err)
	}
	defer l.close()
	if err := l.set(runningByte, unix.F_WRLCK); errors.Is(err, errBusy) {
		return Ended{}, fmt.Errorf("%s is already running; wait for it, or start another room with -n NAME", r.Name)
	} else if err != nil {
		return Ended{}, err
	}
	run := &run{Room: r, Options: o, plan: p, lock: l}
	ended, err := run.perform(ctx, started)

	ctx = context.WithoutCancel(ctx)
	if lockErr := patiently(ctx, func() error { return l.set(stateByte, unix.F_WRLCK) }); lockErr != nil {
		return ended, errors.Join(err, lockErr)
	}
	if err == nil {
		if ended.Changes, err = r.changes(ctx); err != nil {
			// The command's status matters more than the summary.
			ended.Changes, err = workspace.Changes{Files: []workspace.Change{}, Skipped: []workspace.Skip{{Path: ".", Reason: err.Error()}}}, nil
		}
	}
	if run.start.New && !run.begun || o.Remove && run.begun {
		if removeErr := r.destroy(ctx); err == nil {
			err = removeErr
		}
	}
	return ended, r.explainState(err)
}

// explainState adds the fix to an error about the state folder.
func (r *Room) explainState(err error) error {
	switch {
	case errors.Is(err, unix.ENOSPC), errors.Is(err, unix.EDQUOT):
		return fmt.Errorf("the disk that holds %s is full (no space left); free some, with room rm for one, or set XDG_STATE_HOME to another disk", r.state)
	case errors.Is(err, unix.EROFS), errors.Is(err, unix.EACCES), errors.Is(err, unix.ENOTDIR), errors.Is(err, unix.EFBIG):
		return fmt.Errorf("%w; check that you can read the project and write to %s, or set XDG_STATE_HOME to another folder", err, r.state)
	}
	return err
}

type run struct {
	*Room
	Options
	plan  *plan
	lock  *lock
	start Started
	begun bool // the command has been executed
}

func (r *run) perform(ctx context.Context, started func(Started)) (Ended, error) {
	if err := r.prepare(ctx); err != nil {
		return Ended{}, err
	}
	g, err := gate.New(gate.Config{
		Policy:       func() (policy.Policy, error) { return r.policyWith(r.plan.policy) },
		Secrets:      r.plan.secrets,
		AllowCommand: func(rule string) string { return r.Room.Command("allow", rule) },
		Upstream:     r.plan.upstream,
	})
	if err != nil {
		return Ended{}, err
	}
	defer g.Close()
	own, err := r.furnish(r.plan, g.Bundle())
	if err != nil {
		return Ended{}, err
	}
	if err := r.saveRecord(); err != nil {
		return Ended{}, err
	}
	spec := r.spec(slices.Concat(own, r.plan.mounts)...)
	spec.Nested = r.Nested
	status, err := supervise(ctx, r.plan.boundary, spec, r.command(spec), g, func(s wire.Started) {
		r.begun, r.start.Scoped = true, s.Scoped
		_ = r.lock.set(stateByte, unix.F_UNLCK) // diff, apply and allow work during the run
		started(r.start)
	})
	return Ended{Status: status, Refused: g.Refused()}, r.explainNotFound(err)
}

// prepare brings the room's files up to date.
func (r *run) prepare(ctx context.Context) error {
	err := r.load()
	switch r.start.New = errors.Is(err, errNoRoom); {
	case r.start.New:
		err = r.begin(ctx)
	case err == nil && r.Options.Remove:
		if err = r.checkApplied(ctx); err != nil {
			err = fmt.Errorf("--rm would lose work: %v, or drop -n to get a throwaway room", err) //nolint:errorlint // for run, this is no Finding
		}
	}
	if err != nil {
		return err
	}
	if err := r.checkLinks(r.plan.given); err != nil {
		return err
	}
	if err := r.inWorkspace(func(w *workspace.Workspace) (err error) {
		r.start.SyncReport, err = w.Sync(ctx, r.plan.sync)
		return err
	}); err != nil {
		return err
	}
	if r.start.Hidden, r.start.IdleHides, err = r.checkHidden(r.plan, r.start.Hidden); err != nil {
		return err
	}
	skipped, err := r.seed(r.plan)
	if err != nil {
		return err
	}
	r.start.Skipped = append(r.start.Skipped, skipped...)
	r.start.Secrets = slices.Sorted(maps.Keys(r.plan.secrets))
	r.start.Policy, err = r.policyWith(r.plan.policy)
	return err
}

// saveRecord makes a new room real, and remembers what this run can write.
func (r *run) saveRecord() error {
	changed := r.start.New
	for _, m := range r.plan.mounts {
		if m.Writable && !slices.Contains(r.record.Writable, m.Source) {
			r.record.Writable, changed = append(r.record.Writable, m.Source), true
		}
	}
	if !changed {
		return nil
	}
	return writeState(r.dir, recordFile, r.record)
}

func (r *run) command(spec boundary.Spec) wire.Command {
	c := wire.Command{Args: r.plan.argv, Env: r.environment(r.plan), Dir: r.Dir, Nested: r.Nested, Writable: slices.Clone(boundary.Scratch)}
	for _, m := range spec.Mounts {
		if m.Writable {
			c.Writable = append(c.Writable, m.Target)
		}
	}
	return c
}

func (r *run) explainNotFound(err error) error {
	failure, ok := errors.AsType[*wire.Failure](err)
	switch {
	case !ok:
	case failure.Status == wire.StatusNotExecutable:
		failure.Message += "; name a program, or make it executable"
	case failure.Status == wire.StatusNotFound:
		file, lookErr := exec.LookPath(r.plan.argv[0])
		if lookErr == nil && !inSystem(realPath(r.absolute(file))) && !workspace.Within(r.absolute(file), r.Project.Root) {
			failure.Message += "; it is outside the system's folders, so add it with --mount " + text.Shell(file)
		} else {
			failure.Message += "; check the name, and --mount whatever is installed outside the system's folders"
		}
	}
	return err
}
