package room

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/control"
	"github.com/agent-room/room/internal/gate"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/removed"
	"github.com/agent-room/room/internal/settings"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/supervisor"
	"github.com/agent-room/room/internal/workspace"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/mode"
	"github.com/agent-room/room/internal/workspace/review"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/syncer"
)

// Started describes a room whose command has just begun.
type Started struct {
	New       bool
	Joined    bool // the room was running already, and nothing else here is set
	Published []settings.Port
	Limits    boundary.Limits
	Timeout   time.Duration
	Ask       bool
	Policy    policy.Policy
	Secrets   []string
	boundary.Selection
	Scoped     bool
	NoLandlock bool // the room's own kernel has none
	Notes      []boundary.Note
	Root       bool     // the command is root in a machine of its own
	Desktop    string   // the socket of its screen, if it has one
	IdleHides  []string // --hide values that matched nothing
	syncer.Report
}

// Ended describes a finished run.
type Ended struct {
	supervisor.Result
	gate.Summary
	LogFailure error // why the log is incomplete
	changes.Set
	CallOuts []review.CallOut // what a direct room has changed that the host would run
}

// Run joins the room if it is running. Otherwise it makes the room if need be, brings it up to date and runs a command in it. It calls started
// before any of the command's output. The context can cancel only the start: from then on, signals go
// to the command. If a new room's boundary cannot be started, no room is left.
func (r *Room) Run(ctx context.Context, o Options) (Ended, error) {
	started := func(s Started) { r.host.Events.started(r, s) }
	o, err := r.withACP(o)
	if err != nil {
		return Ended{}, err
	}
	for {
		ended, err := r.join(ctx, o, started)
		if errors.Is(err, control.ErrNotRunning) {
			ended, err = r.lead(ctx, o, started)
		}
		if !errors.Is(err, state.ErrBusy) { // else another start came first
			return ended, err
		}
	}
}

// lead is a run as the room's supervisor.
func (r *Room) lead(ctx context.Context, o Options, started func(Started)) (Ended, error) {
	prepared, err := r.prepareRun(ctx, o)
	if err != nil {
		return Ended{}, err
	}
	l, err := state.Create(ctx, r.Folder)
	if err != nil {
		return Ended{}, r.Explain(err)
	}
	defer l.Close()
	if err := prepared.plan.CheckCurrent(); err != nil {
		return Ended{}, err
	}
	if err := l.MarkRunning(); err != nil {
		return Ended{}, err
	}
	prepared.pending.Prewarm()
	defer prepared.pending.Close()
	run := &run{Room: r, Options: o, preparation: prepared, lock: l}
	ended, err := run.perform(ctx, started)
	if errors.Is(err, boundary.ErrNoOverlay) {
		ended, err = run.withoutOverlay(ctx, started, err)
	}

	ctx, r.ran = context.WithoutCancel(ctx), run.synced
	if lockErr := l.Resume(ctx); lockErr != nil {
		return ended, errors.Join(err, lockErr)
	}
	// A direct room is always summed up, because what happens in the project from now on is the user's.
	if err == nil && o.Summary || r.Mode().Traits().InPlace && run.synced {
		if summaryErr := r.inWorkspace(ctx, l, func(w *workspace.Workspace) error { return ended.sumUp(ctx, w, r.Mode()) }); summaryErr != nil {
			ended.failedToSumUp(summaryErr)
		}
	} else if r.Mode().Traits().Sparse && run.begun && !o.Remove {
		_, _ = r.captureOnce(ctx, l) // or the next command does
	}
	if run.start.New && !run.begun || o.Remove && run.begun && !errors.Is(err, boundary.ErrKept) {
		if removeErr := r.destroy(ctx); err == nil {
			err = removeErr
		}
	}
	removed.Expire(r.Place)
	return ended, r.Explain(err)
}

// failedToSumUp is no error, since the command's status matters more than the summary.
func (e *Ended) failedToSumUp(err error) {
	e.Set = changes.Set{Files: []changes.Change{}, Skipped: []scan.Skip{{Path: ".", Reason: err.Error()}}}
}

func (e *Ended) sumUp(ctx context.Context, w *workspace.Workspace, modeName mode.Name) (err error) {
	if e.Set, err = w.Changes(ctx); err == nil && modeName.Traits().InPlace {
		e.CallOuts, err = w.CallOuts(ctx, &review.Review{Set: e.Set})
	}
	return err
}

// withoutOverlay starts a copy again with its large ignored folders copied. The room sees the same either way.
func (r *run) withoutOverlay(ctx context.Context, started func(Started), cause error) (Ended, error) {
	if errors.Is(cause, unix.ENOSPC) || errors.Is(cause, unix.EDQUOT) {
		return Ended{}, cause
	}
	if r.Mode().Traits().Sparse && !r.plan.Traits.BuiltIn {
		return Ended{}, fmt.Errorf("%w; use another --boundary, or a room with --workspace copy", cause)
	} else if r.Mode().Traits().Sparse {
		return Ended{}, fmt.Errorf("%w; that happens if something is mounted inside the project, or if %s is on a filesystem that cannot hold one; use a room with --workspace copy", cause, r.State)
	}
	// Another boundary's failure may be its engine's, and says nothing of the next run.
	r.noOverlay, r.record.NoOverlay = true, r.record.NoOverlay || r.plan.Traits.BuiltIn
	if err := r.Save(r.record); err != nil {
		return Ended{}, err
	}
	isNew := r.start.New
	defer func() { r.start.New = isNew }()
	return r.perform(ctx, func(s Started) {
		s.New = isNew
		started(s)
	})
}
