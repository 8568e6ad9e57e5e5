package room

import (
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/rootfs"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/workspace/store"
)

// places says where the room keeps what it writes outside the project.
func places(r *Room) []store.Place {
	home := store.Place{Path: r.Home, Folder: state.HomeDir, Emptied: r.record.Stack == policy.Stranger}
	unmounted := home // as it is behind Seatbelt
	unmounted.Path = r.Path(state.HomeDir)
	kept := []store.Place{unmounted, home}
	if path := rootfs.BesidePath(r.Room); path != "" {
		kept = append(kept, store.Place{Path: path, Folder: rootfs.BesideDir})
	}
	return kept
}
