package room

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/control"
	"github.com/agent-room/room/internal/plan"
	"github.com/agent-room/room/internal/rootfs"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/supervisor"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/transfer"
	"github.com/agent-room/room/internal/update"
	"github.com/agent-room/room/internal/wire"
	"github.com/agent-room/room/internal/workspace"
)

// supervise runs the command in a sandbox, and returns once nothing is left of that. The room's state is unlocked from the
// start of the command until finish.
func (held *reservation) supervise(ctx context.Context, files roomFiles, box sandbox) (Ended, error) {
	r := held.room
	stopFlushing := flushSoon(r.Tree(), files.unflushed)
	defer stopFlushing()
	stopRefreshing := keepViewCurrent(ctx, r)
	defer stopRefreshing()
	if r.Mode().Traits().Sparse && box.instance.Sync == nil {
		stopCapturing := captureBases(ctx, r)
		defer stopCapturing()
	}
	result, err := box.supervisor.Run(ctx, box.instance, held.commands(files, box), func(event wire.Started) {
		if err := held.run.Begin(r.Folder, held.request.Command, held.request.Detach); err != nil && held.request.Detach {
			r.host.Events.warn("this run's status and output are not kept: " + r.Explain(err).Error())
		}
		held.lock.Yield() // diff, apply and allow work during the run
		r.host.Events.started(r, held.describe(files, box, event))
	})
	held.run.End(result.Verdict(err))
	box.gate.Close()
	logFailure := box.log.Close()
	return Ended{Result: result, Summary: box.gate.Summary(), LogFailure: logFailure}, held.explain(ctx, err)
}

// commands returns what the guest is to execute: the run's own command first, and others as they are asked for.
func (held *reservation) commands(files roomFiles, box sandbox) supervisor.Commands {
	p := held.plan
	env := rootfs.Environment{Plan: p, Seed: held.room.record.Seed, Git: held.credentials.GitEnv, Proxy: held.ports.proxy}
	if p.Settings.Image != "" || p.Traits.InPlace {
		env.Image = box.instance.Env
	}
	first := wire.Command{
		Args:      held.request.session.Starter(rootfs.CommandInRoom(p, p.Command)),
		Env:       env.For(p.Room.Dir, rootfs.Inherited(held.room.host.Env), nil),
		Dir:       rootfs.PathInRoom(p.Room, p.Traits, p.Room.Dir),
		Shell:     p.Shell,
		Nested:    p.Settings.Nested,
		Writable:  writableTargets(box.spec),
		Pids:      p.Settings.Limits.Pids,
		OwnKernel: box.instance.OwnKernel,
		Root:      box.instance.Root,
	}
	return supervisor.Commands{
		First:   first,
		Overlay: overlayOf(p, files.report.Mounts),
		Join:    func(j control.Join) (wire.Command, error) { return held.admit(j, first, env) },
		Update:  stageCommand(p, first, update.Name),
		Copy:    stageCommand(p, first, transfer.Name),
		Rescue:  func() bool { return (!held.request.Remove || held.request.Apply) && mayHaveWorkTrees(p) },
	}
}

// writableTargets lists the paths at which a command may write in a room that has spec.
func writableTargets(spec boundary.Spec) []string {
	targets := slices.Clone(boundary.Scratch)
	for _, m := range spec.Mounts {
		if m.Writable {
			targets = append(targets, m.Target)
		}
	}
	return targets
}

// overlayOf describes the project's mount to the guest, if it is an overlay there. A machine or a pod has a plain copy.
func overlayOf(p plan.Plan, workspace []boundary.Mount) *wire.Overlay {
	for _, m := range workspace {
		if len(m.Lower) > 0 && !p.Traits.Copies {
			return &wire.Overlay{Path: wire.Strings{m.Target}, Dispensable: !p.Settings.Mode.Traits().Sparse}
		}
	}
	return nil
}

// mayHaveWorkTrees reports whether a room that is ending can have git work trees in its temporary folders.
func mayHaveWorkTrees(p plan.Plan) bool {
	if p.Traits.InPlace || !p.Room.Project.IsRepository() {
		return false
	}
	if p.Traits.Copies { // what a machine has made may not be here yet
		return true
	}
	return inDir(p.Room.Tree(), func(tree *safefs.Dir) error {
		_, err := tree.Stat(".git/worktrees")
		return err
	}) == nil
}

// describe returns what the caller is told when the command has begun.
func (held *reservation) describe(files roomFiles, box sandbox, event wire.Started) Started {
	p, s := held.plan, held.plan.Settings
	report := files.report
	report.Skipped = append(report.Skipped, files.home.Skipped...)
	report.Remarks = slices.Concat(report.Remarks, remarkOnCovers(files.covers), s.Remarks(held.room.SettingsPlace()), p.Remarks, files.home.Remarks, held.request.session.Remarks)
	return Started{
		Selection:  s.Selection,
		Scoped:     event.Scoped,
		NoLandlock: event.NoLandlock,
		Report:     report,
		New:        held.isNew,
		Published:  held.ports.numbers(),
		Limits:     s.Limits,
		Timeout:    s.Timeout,
		Ask:        s.Ask,
		Policy:     files.policy,
		Secrets:    held.credentials.Names(),
		Notes:      slices.Concat(box.instance.Notes, held.ports.moved, inPlaceNotes(p), files.home.Notes),
		Root:       box.instance.Root,
		Desktop:    box.instance.Desktop,
		IdleHides:  files.idleHides,
	}
}

// remarkOnCovers names the files that are hidden in the user's mounts, if there are any.
func remarkOnCovers(covers []boundary.Mount) []string {
	if len(covers) == 0 {
		return nil
	}
	var names []string
	for _, m := range covers {
		names = append(names, m.Target)
	}
	return []string{"hidden in what is mounted: " + text.List(names) + "; show one with a --mount of its own"}
}

// flushSoon has the kernel write the named files of a tree once a second has passed, unless stop is called first.
//
// The kernel would otherwise wait for half a minute. If the power failed in that time, a file that a sync had just copied and
// whose time the room had set, as touch does, could not be told from one that the room had emptied.
func flushSoon(tree string, names []string) (stop func()) {
	var stopped atomic.Bool
	timer := time.AfterFunc(time.Second, func() {
		_ = inDir(tree, func(dir *safefs.Dir) error { // after a failure, the kernel writes them in its own time
			for i := 0; i < len(names) && !stopped.Load(); i++ {
				dir.StartFlush(names[i])
			}
			return nil
		})
	})
	return func() {
		timer.Stop()
		stopped.Store(true)
	}
}

// captureBases notes, until stop is called, what the project's file was when the room first wrote over it.
//
// An overlay shows the project as it is now, so the room may begin from an edit that the user makes during the run and then
// changes again. Only a look between the two edits can tell. The looks get rarer while nothing happens, and take at most a
// fiftieth of the time.
func captureBases(ctx context.Context, r *Room) (stop func()) {
	const shortest, longest, share = 100 * time.Millisecond, 2 * time.Second, 50
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stopped := make(chan struct{})
	own := r.Where().open(r.Room) // a Room is for one goroutine
	own.host.Events.Progress = nil
	go func() {
		defer close(stopped)
		for pause := shortest; ; {
			select {
			case <-ctx.Done():
				return
			case <-time.After(pause):
			}
			pause = min(2*pause, longest)
			_ = own.locked(ctx, func(l *state.Lock) error { // after a failure, the end of the run captures them
				began := time.Now()
				found, err := captureOnce(ctx, own, l)
				if found {
					pause = shortest
				}
				pause = max(pause, share*time.Since(began))
				return err
			})
		}
	}()
	return func() {
		cancel()
		<-stopped
	}
}

// captureOnce is one look of captureBases. It reports whether the room had written over any file since the last.
func captureOnce(ctx context.Context, r *Room, l *state.Lock) (found bool, err error) {
	err = r.inWorkspace(ctx, l, func(w *workspace.Workspace) (err error) {
		found, err = w.CaptureBases(ctx)
		return err
	})
	return found, err
}
