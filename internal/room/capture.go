package room

import (
	"context"
	"time"

	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/workspace"
)

// An overlay on this kernel shows the project as it is now, so a room may begin from an edit that the user has made during
// the run, and goes on to change again. Only a look between the two can tell.

// captureBases has an overlay's bases taken soon after the room covers each file, until stop is called. It looks less often
// while nothing happens, and spends at most a fiftieth of its time looking.
func (r *Room) captureBases(ctx context.Context) (stop func()) {
	const shortest, longest, share = 100 * time.Millisecond, 2 * time.Second, 50
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stopped := make(chan struct{})
	own := r.Where().open(r.Room) // since loading it writes to it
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
			_ = own.locked(ctx, func(l *state.Lock) error { // or the end of the run takes them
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

// captureOnce needs the lock on the state. It reports whether the room had covered anything new.
func (r *Room) captureOnce(ctx context.Context, l *state.Lock) (found bool, err error) {
	err = r.inWorkspace(ctx, l, func(w *workspace.Workspace) (err error) {
		found, err = w.CaptureBases(ctx)
		return err
	})
	return found, err
}
