package room

import (
	"context"
	"time"

	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/workspace"
)

// captureBases notes, until stop is called, what the project's file was when the room first wrote over it.
//
// An overlay shows the project as it is now, so the room may begin from an edit that the user makes during the run and then
// changes again. Only a look between the two edits can tell. The looks get rarer while nothing happens, and take at most a
// fiftieth of the time.
func (r *Room) captureBases(ctx context.Context) (stop func()) {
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
				found, err := own.captureOnce(ctx, l)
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
func (r *Room) captureOnce(ctx context.Context, l *state.Lock) (found bool, err error) {
	err = r.inWorkspace(ctx, l, func(w *workspace.Workspace) (err error) {
		found, err = w.CaptureBases(ctx)
		return err
	})
	return found, err
}
