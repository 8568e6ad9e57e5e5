package repair

import (
	"context"

	"github.com/agent-room/room/internal/overlay"
	"github.com/agent-room/room/internal/workspace/store"
)

// InterruptedMove puts back the files of a folder that the room was renaming when it was killed.
func InterruptedMove(_ context.Context, w *store.Workspace) error {
	if w.Layered() && !w.Config.Running {
		_ = overlay.Recover(w.Tree, w.Mode.Below()) // the room can write anything there; what stays shows as a change
	}
	return nil
}
