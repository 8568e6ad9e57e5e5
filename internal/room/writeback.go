package room

import (
	"context"
	"time"

	"github.com/agent-room/room/internal/safefs"
)

// writeBack has the kernel write the files that a sync has just copied, once the run has lasted a second and until stop is
// called. It would otherwise wait for half a minute. If the power failed in that time, a file whose time the room had set,
// as touch does, could not be told from one that the room had emptied.
func (r *Room) writeBack(ctx context.Context, names []string) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	timer := time.AfterFunc(time.Second, func() {
		_ = inDir(r.Tree(), func(tree *safefs.Dir) error { // or the kernel does it in its own time
			for i := 0; i < len(names) && ctx.Err() == nil; i++ {
				tree.StartFlush(names[i])
			}
			return nil
		})
	})
	return func() {
		timer.Stop()
		cancel()
	}
}
