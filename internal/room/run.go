package room

import (
	"context"
	"errors"
	"time"

	"github.com/agent-room/room/internal/agent"
	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/control"
	"github.com/agent-room/room/internal/gate"
	"github.com/agent-room/room/internal/plan"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/rootfs"
	"github.com/agent-room/room/internal/session"
	"github.com/agent-room/room/internal/settings"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/supervisor"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/review"
	"github.com/agent-room/room/internal/workspace/syncer"
)

// A Request is what the caller asks of one run.
type Request struct {
	Command []string       // none means a shell
	Flags   settings.Flags // the settings that were typed
	Detach  bool           // the command gets a terminal that can be attached to, in place of the host's console
	ACP     bool           // the command speaks the Agent Client Protocol to an editor
	Summary bool           // the caller wants the room's changes at the end
	Remove  bool           // the room is thrown away at the end
	Apply   bool           // the room's work is applied if the command succeeds; what cannot be stays, even with Remove

	Probe       bool   // the command is room verify's probe; this counts only in a new room with Remove
	ProbePreset string // for a Probe, the text of an agent's preset to treat it with

	// Run works these out from Command.
	agent   agent.Command
	session session.Resumption
}

// Started describes a room whose command has just begun.
type Started struct {
	boundary.Selection
	Joined     bool // the room was running already, so of the fields below only Scoped, NoLandlock and Remarks are set
	Scoped     bool // Landlock's scopes are on
	NoLandlock bool // the room has a kernel of its own, which lacks Landlock

	syncer.Report
	New       bool // this run has made the room
	Published []settings.Port
	Limits    boundary.Limits
	Timeout   time.Duration
	Ask       bool
	Policy    policy.Policy
	Secrets   []string // their names
	Notes     []boundary.Note
	Root      bool     // the command is root in a machine of its own
	Desktop   string   // the socket of the room's screen, if it has one
	IdleHides []string // the values of --hide that matched nothing
}

// Ended describes a finished run.
type Ended struct {
	supervisor.Result
	gate.Summary
	LogFailure  error            // why the log is incomplete
	changes.Set                  // the room's changes, for a Request with Summary and for a room that edits the project in place
	CallOuts    []review.CallOut // what a room that edits in place has changed that the host would run
	Apply       *AutoApply       // for a Request with Apply whose command has succeeded
	Removed     bool             // the room has been thrown away
}

// Run runs a command in the room, and returns when that has ended. If the room is running, the command joins it. Otherwise
// Run makes the room if need be, brings it up to date, and supervises it from this process.
//
// The context can cancel only the start. Once the command has begun, the host's signals go to it.
func (r *Room) Run(ctx context.Context, request Request) (Ended, error) {
	request, err := withAgent(request, r.Home)
	if err != nil {
		return Ended{}, err
	}
	for {
		ended, err := r.join(ctx, request)
		if errors.Is(err, control.ErrNotRunning) {
			ended, err = r.start(ctx, request)
		}
		if !errors.Is(err, state.ErrBusy) { // ErrBusy means that another start came first
			return ended, err
		}
	}
}

// start is Run for a room that is not running. Its steps are the settings, the plan, the workspace, the boundary and the
// supervision. Each step after the plan has a file whose name begins with run_.
func (r *Room) start(ctx context.Context, request Request) (Ended, error) {
	roots := rootfs.BeginRoots() // the TLS certificates that the room is to trust, made in the background
	record := r.Peek()
	request = request.forRoom(record)

	s, err := r.resolveSettings(record, request.Flags, request.Probe)
	if err != nil {
		return Ended{}, err
	}
	if err := request.checkApply(r.Name, s.Mode.Traits().EditsProject); err != nil {
		return Ended{}, err
	}
	if request, err = r.resume(ctx, request, s.Stack, s.Mounts); err != nil {
		return Ended{}, err
	}
	p, err := plan.New(ctx, plan.Input{
		Room:        r.Room,
		Record:      record,
		Settings:    s,
		Command:     request.Command,
		UnderEditor: request.ACP,
		Preset:      request.ProbePreset,
	})
	if err != nil {
		return Ended{}, err
	}
	held, err := reserve(ctx, r, request, p, roots)
	if err != nil {
		return Ended{}, err
	}
	defer held.release()

	ended, err := held.retryWithoutOverlay(func(allowOverlay bool) (Ended, error) {
		files, err := held.syncWorkspace(ctx, allowOverlay)
		if err != nil {
			return Ended{}, err
		}
		box, err := held.startBoundary(ctx, files)
		if err != nil {
			return Ended{}, err
		}
		return held.supervise(ctx, files, box)
	})
	return held.finish(ctx, ended, err)
}

// forRoom returns the request as it holds for the room that has this record. Only a new room that is thrown away can be a
// probe's, since a probe goes without some of the user's settings.
func (request Request) forRoom(record state.Record) Request {
	if isNew := record.Format == 0; !request.Probe || !request.Remove || !isNew {
		request.Probe = false
		request.ProbePreset = ""
	}
	return request
}
