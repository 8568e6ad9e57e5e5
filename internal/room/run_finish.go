package room

import (
	"context"
	"errors"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/removed"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/workspace"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/review"
	"github.com/agent-room/room/internal/workspace/scan"
)

// finish ends a run, whether or not its command ever began. It takes the room's state back, sums up the changes, and removes
// a room that is not to stay. It returns what Run does, given what the last step did.
func (held *reservation) finish(ctx context.Context, ended Ended, runErr error) (Ended, error) {
	r := held.room
	ctx = context.WithoutCancel(ctx)
	held.ports.close()
	if err := held.lock.Resume(ctx); err != nil {
		return ended, errors.Join(runErr, err)
	}

	// A room that edits in place is always summed up, because what happens in the project from now on is the user's.
	mustSumUp := r.Mode().Traits().EditsProject && r.syncedForRun
	switch {
	case mustSumUp || held.request.Summary && runErr == nil:
		ended.Set, ended.CallOuts = sumUp(ctx, r, held.lock)
	case r.Mode().Traits().Sparse && ended.Begun && !held.request.Remove:
		_, _ = captureOnce(ctx, r, held.lock) // after a failure, the next command captures them
	}

	if held.request.Apply && runErr == nil && ended.Status == 0 && !ended.TimedOut {
		ended.Apply = held.applyWork(ctx, ended.Interrupted)
	}
	if ended.Removed = held.removesRoom(ended, runErr); ended.Removed {
		if err := held.dispose(ctx, ended.Apply); runErr == nil {
			runErr = err
		}
	} else if held.request.Detach && ended.Begun { // nobody waits at a prompt, and the next list is then quick
		_, _ = measureWork(ctx, r, held.lock)
	}
	if r.syncedForRun {
		refreshView(ctx, r, held.lock) // a removed room has none
	}
	removed.Expire(r.Place)
	return ended, r.Explain(runErr)
}

// removesRoom reports whether the room goes at the end of this run.
func (held *reservation) removesRoom(ended Ended, runErr error) bool {
	if !ended.Begun {
		return held.isNew // a start that fails leaves no room behind
	}
	if auto := ended.Apply; auto != nil && (!auto.IsWhole() || auto.Stays != nil) {
		return false
	}
	return held.request.Remove && !errors.Is(runErr, boundary.ErrKept) // a pod may still have the only copy of some work
}

// sumUp returns the room's changes, and for a room that edits in place their call-outs.
func sumUp(ctx context.Context, r *Room, lock *state.Lock) (set changes.Set, callOuts []review.CallOut) {
	err := r.inWorkspace(ctx, lock, func(w *workspace.Workspace) (err error) {
		set, err = w.Changes(ctx)
		if err == nil && r.Mode().Traits().EditsProject {
			callOuts, err = w.CallOuts(ctx, &review.Review{Set: set})
		}
		return err
	})
	if err != nil {
		return unknownChanges(err), callOuts
	}
	return set, callOuts
}

// unknownChanges reports a failure to sum up as a skipped path. It is no error, since the command's status matters more.
func unknownChanges(cause error) changes.Set {
	return changes.Set{Files: []changes.Change{}, Skipped: []scan.Skip{{Path: ".", Reason: cause.Error()}}}
}
