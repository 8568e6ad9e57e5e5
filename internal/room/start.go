package room

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"

	"golang.org/x/net/http/httpproxy"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/all"
	"github.com/agent-room/room/internal/control"
	"github.com/agent-room/room/internal/gate"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/rootfs"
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
	preparation
	lock   *state.Lock
	start  Started
	synced bool
	copied []string // the files that the sync has left unflushed
	begun  bool     // the command has been executed

	covers []boundary.Mount // over the secrets in the user's mounts, once the room is synced
	home   rootfs.Home
	proxy  proxy
	env    rootfs.Environment // once the boundary has started

	noOverlay bool // this run's boundary has failed to mount one
}

func (r *run) perform(ctx context.Context, started func(Started)) (Ended, error) {
	ports, err := listen(r.plan.Settings.Publish)
	if err != nil {
		return Ended{}, err
	}
	defer ports.Close()
	if r.proxy, err = openProxy(r.plan, ports); err != nil {
		return Ended{}, err
	}
	defer r.proxy.ports.Close()
	if err := r.prepare(ctx); err != nil {
		return Ended{}, err
	}
	r.start.Published = nil
	for _, port := range ports {
		r.start.Published = append(r.start.Published, settings.Port{Host: port.Host, Room: port.Room})
	}
	r.start.Limits, r.start.Timeout, r.start.Ask = r.plan.Settings.Limits, r.plan.Settings.Timeout, r.plan.Settings.Ask
	roots, err := r.roots()
	if err != nil {
		return Ended{}, err
	}
	seed := r.record.Seed
	log := r.LogWriter()
	live := &livePolicy{room: r.Room, plan: r.plan, credentials: r.credentials}
	g, err := gate.New(gate.Config{
		Policy:       live.get,
		PathTokens:   live.pathTokens,
		Secrets:      r.credentials.Values,
		Placeholder:  func(g policy.Grant) (string, string) { return rootfs.OAuthPlaceholders(seed, g) },
		AllowCommand: func(rule string) string { return r.Room.Command("allow", rule) },
		Log:          log.Add,
		Upstream:     gate.Upstream{Roots: roots.Host, ConnectTo: r.plan.Settings.ConnectTo, Proxy: httpproxy.FromEnvironment().ProxyFunc()},
		Authority:    roots.Authority,
		Ask:          r.plan.Settings.Ask,
		Password:     r.proxy.Password,
	})
	if err != nil {
		return Ended{}, err
	}
	defer g.Close()
	beside, err := r.besideMounts(r.plan.Mounts)
	if err != nil {
		return Ended{}, err
	}
	spec, err := rootfs.Write(r.plan, rootfs.Parts{
		Roots:     roots,
		Home:      r.home,
		Workspace: slices.Concat(beside, r.start.Mounts),
		Covers:    r.covers,
		Proxy:     r.proxy.Proxy,
	})
	if err != nil {
		return Ended{}, err
	}
	if err := r.listGrants(r.credentials.Names()); err != nil {
		return Ended{}, err
	}
	if err := r.saveRecord(); err != nil {
		return Ended{}, err
	}
	ended, err := r.supervise(ctx, spec, g, ports, func(s wire.Started) {
		r.begun, r.start.Selection, r.start.Scoped, r.start.NoLandlock = true, r.plan.Settings.Selection, s.Scoped, s.NoLandlock
		r.lock.Yield() // diff, apply and allow work during the run
		started(r.start)
	})
	g.Close()
	ended.Summary, ended.LogFailure = g.Summary(), log.Close()
	return ended, r.explainNotFound(all.ExplainDenial(ctx, r.config, err))
}

// supervise starts the guest and its first command, and returns once nothing is left of the room.
func (r *run) supervise(ctx context.Context, spec boundary.Spec, g *gate.Gate, ports supervisor.Ports, started func(wire.Started)) (Ended, error) {
	var console supervisor.Console = r.openConsole(r.host.Console, r.plan.Settings.Clipboard)
	if r.Detach {
		console = r.host.Console.Detached()
	}
	s, err := supervisor.New(supervisor.Config{
		Room:      r.Room.Room,
		Boundary:  r.plan.Settings.Selection,
		Console:   console,
		Signals:   r.host.Signals,
		Gate:      g,
		Ask:       r.plan.Settings.Ask,
		Published: ports,
		Proxy:     r.proxy.ports,
		Clipboard: r.plan.Settings.Clipboard,
		Timeout:   r.plan.Settings.Timeout,
		Guard:     r.start.Guard,
		Waiting:   r.host.Events.Waiting,
	})
	if err != nil {
		return Ended{}, err
	}
	defer s.Close()
	spec.Listen = g.Network().Listen
	instance, err := r.pending.Start(ctx, spec)
	if err != nil {
		return Ended{}, err
	}
	r.env = rootfs.Environment{Plan: r.plan, Seed: r.record.Seed, Git: r.credentials.GitEnv, Proxy: r.proxy.Proxy}
	if r.plan.Settings.Image != "" || r.plan.Traits.InPlace {
		r.env.Image = instance.Env
	}
	first := r.command(spec, instance)
	r.start.Notes = append(instance.Notes, inPlaceNotes(r.plan)...)
	r.start.Root = instance.Root
	r.start.Desktop = instance.Desktop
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
	r.start.New = errors.Is(err, state.ErrNoRoom)
	if err != nil && !r.start.New {
		return err
	}
	mode := r.plan.Settings.Mode
	switch {
	case r.start.New:
		err = r.begin(ctx, r.plan.Policy.Stack, mode)
	case r.Options.Remove:
		if err = r.checkApplied(ctx, r.lock); err != nil {
			err = fmt.Errorf("--rm would lose work: %v, or drop -n to get a throwaway room", err) //nolint:errorlint // for run, this is no Finding
		}
	}
	if err != nil {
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
	syncOptions := r.plan.Sync
	syncOptions.CanLink = r.canLend()
	r.starting = &r.plan.Settings.Selection
	if err := r.inWorkspace(ctx, r.lock, func(w *workspace.Workspace) (err error) {
		r.start.Report, err = w.Sync(ctx, syncOptions)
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
	r.start.IdleHides = r.plan.IdleHides(r.start.Hidden)
	if r.start.Hidden, err = r.plan.OutOfSight(r.start.Hidden); err != nil {
		return err
	}
	if r.start.LeftOut, err = r.plan.OutOfSight(r.start.LeftOut); err != nil {
		return err
	}
	if r.home, err = rootfs.PrepareHome(r.plan, r.record.Seed); err != nil {
		return err
	}
	if err := r.saveRegistries(r.plan.Registries); err != nil {
		return err
	}
	r.start.Skipped = append(r.start.Skipped, r.home.Skipped...)
	r.start.Remarks = slices.Concat(r.start.Remarks, r.plan.Settings.Remarks(r.SettingsPlace()), r.plan.Remarks, r.home.Remarks)
	r.start.Secrets = r.credentials.Names()
	r.start.Policy, err = r.policyWith(r.plan.Policy)
	return err
}

// saveRecord makes a new room real, and remembers what this run can write.
func (r *run) saveRecord() error {
	changed := r.start.New
	for _, source := range boundary.WritableSources(r.plan.Mounts) {
		if !slices.Contains(r.record.Writable, source) {
			r.record.Writable = append(r.record.Writable, source)
			changed = true
		}
	}
	if !changed {
		return nil
	}
	return r.Save(r.record)
}

// saveBoundary remembers the boundary before anything runs behind it. A job then gets the same, or none.
func (r *run) saveBoundary() error {
	kept := all.ForRecord(r.plan.Settings.Selection)
	if kept == r.record.Selection {
		return nil
	}
	r.record.Selection = kept
	return r.Save(r.record)
}

// coverMounts works out what hides the secrets of the repositories that the user has mounted, and says what that is.
func (r *run) coverMounts(ctx context.Context, w *workspace.Workspace) error {
	covers, err := w.CoverMounts(ctx, r.plan.Settings.Mounts, r.Home)
	r.covers = covers
	var names []string
	for _, m := range covers {
		names = append(names, m.Target)
	}
	if len(names) > 0 {
		r.start.Remarks = append(r.start.Remarks, "hidden in what is mounted: "+text.List(names)+"; show one with a --mount of its own")
	}
	return err
}

// command returns the run's first command, for a boundary that has started with spec.
func (r *run) command(spec boundary.Spec, instance *boundary.Instance) wire.Command {
	c := wire.Command{
		Args:      rootfs.CommandInRoom(r.plan, r.plan.Command),
		Env:       r.env.For(r.Dir, rootfs.Inherited(r.host.Env), nil),
		Dir:       rootfs.PathInRoom(r.plan.Room, r.plan.Traits, r.Dir),
		Shell:     r.plan.Shell,
		Nested:    r.plan.Settings.Nested,
		Writable:  slices.Clone(boundary.Scratch),
		Pids:      r.plan.Settings.Limits.Pids,
		OwnKernel: instance.OwnKernel,
		Root:      instance.Root,
	}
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
	case failure.Status == wire.StatusNotFound && r.plan.Settings.Image != "":
		failure.Message += "; check the name, or use an --image that has it"
	case failure.Status == wire.StatusNotFound:
		file, lookErr := exec.LookPath(r.plan.Command[0])
		if lookErr == nil && !boundary.InSystem(hostpath.Real(r.Absolute(file))) && !hostpath.Within(r.Absolute(file), r.Project.Root) {
			failure.Message += "; it is outside the system's folders, so add it with --mount " + text.Shell(file)
		} else {
			failure.Message += "; check the name, and --mount whatever is installed outside the system's folders"
		}
	}
	return err
}
