package room

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"slices"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/all"
	"github.com/agent-room/room/internal/control"
	"github.com/agent-room/room/internal/gate"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/settings"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/supervisor"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/wire"
	"github.com/agent-room/room/internal/workspace"
)

// A run is one start of a room, by its supervisor, from the sync to the end of the boundary.
type run struct {
	*Room
	Options
	plan   *plan
	lock   *state.Lock
	roots  func() (roots, error)
	start  Started
	synced bool
	copied []string // the files that the sync has left unflushed
	begun  bool     // the command has been executed

	noOverlay bool // this run's boundary has failed to mount one
}

func (r *run) perform(ctx context.Context, started func(Started)) (Ended, error) {
	ports, err := listen(r.plan.settings.Publish)
	if err != nil {
		return Ended{}, err
	}
	defer ports.Close()
	if err := r.plan.openProxy(ports); err != nil {
		return Ended{}, err
	}
	defer r.plan.proxy.Close()
	if err := r.prepare(ctx); err != nil {
		return Ended{}, err
	}
	r.start.Published = nil
	for _, port := range ports {
		r.start.Published = append(r.start.Published, settings.Port{Host: port.Host, Room: port.Room})
	}
	r.start.Limits, r.start.Timeout, r.start.Ask = r.plan.settings.Limits, r.plan.settings.Timeout, r.plan.settings.Ask
	roots, err := r.roots()
	if err != nil {
		return Ended{}, err
	}
	log := r.LogWriter()
	live := &livePolicy{room: r.Room, plan: r.plan}
	g, err := gate.New(gate.Config{
		Policy:       live.get,
		PathTokens:   live.pathTokens,
		Secrets:      r.plan.secrets,
		Placeholder:  r.placeholders,
		AllowCommand: func(rule string) string { return r.Room.Command("allow", rule) },
		Log:          log.Add,
		Upstream:     r.plan.upstream,
		Authority:    roots.authority,
		Ask:          r.plan.settings.Ask,
		Password:     r.plan.password,
	})
	if err != nil {
		return Ended{}, err
	}
	defer g.Close()
	own, err := r.furnish(r.plan, roots)
	if err != nil {
		return Ended{}, err
	}
	if err := r.saveRecord(); err != nil {
		return Ended{}, err
	}
	beside, err := r.besideMounts(r.plan.mounts)
	if err != nil {
		return Ended{}, err
	}
	spec := r.placeSpec(r.plan.boundary.Boundary, r.spec(slices.Concat(beside, toMounts(r.start.Mounts), own, r.plan.unframed(own), r.plan.mountedCovers())...))
	r.plan.completeInPlace(r.Room, &spec)
	if err := r.coverWindows(&spec, r.plan.boundary.Image, r.plan.unasked(r.Room, own)); err != nil {
		return Ended{}, err
	}
	ended, err := r.supervise(ctx, spec, g, ports, func(s wire.Started) {
		r.begun, r.start.Selection, r.start.Scoped, r.start.NoLandlock = true, r.plan.boundary.Selection, s.Scoped, s.NoLandlock
		r.lock.Yield() // diff, apply and allow work during the run
		started(r.start)
	})
	g.Close()
	ended.Summary, ended.LogFailure = g.Summary(), log.Close()
	return ended, r.explainNotFound(all.ExplainDenial(ctx, r.plan.boundaryConfig(r.Room), asOverlayFailure(err)))
}

// supervise starts the guest and its first command, and returns once nothing is left of the room.
func (r *run) supervise(ctx context.Context, spec boundary.Spec, g *gate.Gate, ports supervisor.Ports, started func(wire.Started)) (Ended, error) {
	var console supervisor.Console = r.openConsole(r.host.Console, r.plan.settings.Clipboard)
	if r.Detach {
		console = r.host.Console.Detached()
	}
	s, err := supervisor.New(supervisor.Config{
		Room:      r.Room.Room,
		Boundary:  r.plan.boundary.Selection,
		Console:   console,
		Signals:   r.host.Signals,
		Gate:      g,
		Ask:       r.plan.settings.Ask,
		Published: ports,
		Proxy:     r.plan.proxy,
		Clipboard: r.plan.settings.Clipboard,
		Timeout:   r.plan.settings.Timeout,
		Guard:     r.start.Guard,
		Waiting:   r.host.Events.Waiting,
	})
	if err != nil {
		return Ended{}, err
	}
	defer s.Close()
	first := r.command(spec)
	spec.Listen = g.Network().Listen
	instance, err := r.plan.pending.Start(ctx, spec)
	if err != nil {
		return Ended{}, err
	}
	if r.start.Notes, first.OwnKernel = instance.Notes, instance.OwnKernel; r.plan.boundary.Image != "" || r.plan.traits().InPlace {
		r.start.Notes = append(r.start.Notes, r.plan.inPlaceNotes()...)
		r.plan.imageEnv = variablesOf(instance.Env)
		first.Env = r.environment(r.plan)
	}
	r.start.Root, r.start.Desktop, first.Root = instance.Root, instance.Desktop, instance.Root
	if err := r.saveBoundary(); err != nil {
		return Ended{}, s.Abandon(instance, err)
	}
	defer r.writeBack(ctx, r.copied)()
	if r.Mode().Traits().Sparse && instance.Sync == nil {
		defer r.captureBases(ctx)()
	}
	result, err := s.Run(ctx, instance, supervisor.Commands{
		First:   first,
		Overlay: r.overlay(),
		Join:    func(j control.Join) (wire.Command, error) { return r.admit(j, first) },
		Update:  r.updateCommand(first),
		Rescue:  r.mayHaveWorkTrees,
	}, started)
	return Ended{Result: result}, err
}

// prepare brings the room's files up to date.
func (r *run) prepare(ctx context.Context) error {
	err := r.load()
	if r.start.New = errors.Is(err, state.ErrNoRoom); err != nil && !r.start.New {
		return err
	}
	mode := r.plan.settings.Mode
	err = r.plan.checkReach(r.Room, mode)
	switch {
	case err != nil:
	case r.start.New:
		err = r.begin(ctx, r.plan.policy.Stack, mode)
	case r.Options.Remove:
		if err = r.checkApplied(ctx, r.lock); err != nil {
			err = fmt.Errorf("--rm would lose work: %v, or drop -n to get a throwaway room", err) //nolint:errorlint // for run, this is no Finding
		}
	}
	if err != nil {
		return err
	}
	if err := r.checkLinks(r.plan.settings.Mounts); err != nil {
		return err
	}
	if r.Mode().Traits().InPlace {
		if err := r.CheckAlone(); err != nil {
			return err
		}
	}
	if r.record.Stack == policy.Stranger && !r.start.New {
		if err := r.newHome(ctx); err != nil {
			return err
		}
	}
	r.plan.sync.CanLend = r.canLend()
	r.starting = &r.plan.boundary.Selection
	if err := r.inWorkspace(ctx, r.lock, func(w *workspace.Workspace) (err error) {
		r.start.Report, err = w.Sync(ctx, r.plan.sync)
		r.synced = err == nil
		r.copied = w.JustCopied()
		if err == nil {
			err = r.coverMounts(ctx, w)
		}
		return err
	}); err != nil {
		return err
	}
	if mode.Traits().InPlace {
		if err := r.MarkLive(r.start.Repositories); err != nil {
			return err
		}
	}
	if r.start.Hidden, r.start.IdleHides, err = r.checkHidden(r.plan, r.start.Hidden); err != nil {
		return err
	}
	if r.start.LeftOut, _, err = r.checkHidden(r.plan, r.start.LeftOut); err != nil {
		return err
	}
	if err := r.unlinkHome(); err != nil {
		return err
	}
	skipped, err := r.seed(r.plan)
	if err != nil {
		return err
	}
	r.start.Skipped = append(r.start.Skipped, skipped...)
	if err := r.useRegistries(r.plan); err != nil {
		return err
	}
	r.start.Remarks = append(r.start.Remarks, r.plan.remarks...)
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
	return r.Save(r.record)
}

// saveBoundary remembers the boundary before anything runs behind it. A job then gets the same, or none.
func (r *run) saveBoundary() error {
	kept := all.ForRecord(r.plan.boundary.Selection)
	if kept == r.record.Selection {
		return nil
	}
	r.record.Selection = kept
	return r.Save(r.record)
}

func (r *run) command(spec boundary.Spec) wire.Command {
	c := wire.Command{Args: r.plan.inRoom(r.Room, r.plan.argv), Env: r.environment(r.plan), Dir: r.inCopy(r.plan.boundary.Boundary, r.Dir), Shell: len(r.Options.Command) == 0, Nested: r.plan.boundary.Nested, Writable: slices.Clone(boundary.Scratch), Pids: r.plan.settings.Limits.Pids}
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
	case failure.Status == wire.StatusNotFound && r.plan.boundary.Image != "":
		failure.Message += "; check the name, or use an --image that has it"
	case failure.Status == wire.StatusNotFound:
		file, lookErr := exec.LookPath(r.plan.argv[0])
		if lookErr == nil && !inSystem(hostpath.Real(r.Absolute(file))) && !hostpath.Within(r.Absolute(file), r.Project.Root) {
			failure.Message += "; it is outside the system's folders, so add it with --mount " + text.Shell(file)
		} else {
			failure.Message += "; check the name, and --mount whatever is installed outside the system's folders"
		}
	}
	return err
}
