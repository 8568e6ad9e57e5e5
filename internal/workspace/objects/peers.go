package objects

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/agent-room/room/internal/statefile"
	"github.com/agent-room/room/internal/workspace/store"
)

// A room's peers are the other rooms of its project, whose folders lie beside its own. It links their copies of git's
// objects in place of making its own.

// inPeers gives some paths in each peer's folder. It leaves out a peer whose copies a power cut may have torn.
func inPeers(w *store.Workspace, names ...string) (paths []string) {
	rooms := filepath.Dir(w.Dir)
	entries, _ := os.ReadDir(rooms) // then it has none
	for _, e := range entries {
		peer := filepath.Join(rooms, e.Name())
		if !e.IsDir() || peer == w.Dir {
			continue
		}
		mark, err := os.Readlink(filepath.Join(peer, store.CopiesMark))
		if err == nil && store.ParseMark(mark).Mounting != w.Unflushed().MountID() {
			continue
		}
		for _, name := range names {
			paths = append(paths, filepath.Join(peer, name))
		}
	}
	return paths
}

// AwaitPeers lets new rooms take their objects one after another, so that only the first makes copies. Nothing else
// depends on that, so it does not wait for ever.
func AwaitPeers(ctx context.Context, w *store.Workspace) (done func()) {
	const patience = 2 * time.Minute
	rooms, err := os.Open(filepath.Dir(w.Dir))
	if err != nil {
		return func() {}
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_ = statefile.Retry(ctx, func() error { return statefile.TryLock(rooms) }) // without the lock, more is copied
	return func() { rooms.Close() }
}
