package changes

import (
	"context"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// AllFiles lists the files and links of w.View(), changed or not, given the room's changes. It leaves out what git
// ignores, what is hidden from the room, and what the changes skip.
func AllFiles(ctx context.Context, w *store.Workspace, changed Set) (map[string]safefs.Info, error) {
	l, err := ScanAsRoom(ctx, w, w.View())
	if err != nil {
		return nil, err
	}
	left := xmaps.CloneMap(w.Hidden)
	for _, s := range changed.Skipped {
		left[s.Path] = true
	}
	files := make(map[string]safefs.Info, len(l.Items))
	for name, it := range l.Items {
		if l.HasFile(name) && !l.Unwatched(name) && !relpath.IsCovered(left, name) && !w.IsMountPoint(name, it.Info) {
			files[name] = it.Info
		}
	}
	for _, c := range changed.Files { // a change can be at an ignored or hidden path
		if info, err := w.OwnView().Stat(c.Path); err == nil && c.Status != Deleted && content.KindOf(info.Mode).IsFile() {
			files[c.Path] = info
		}
	}
	return files, nil
}
