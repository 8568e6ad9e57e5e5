package workspace

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/agent-room/room/internal/statefile"
)

// A room's peers are the other rooms of its project, whose folders lie beside its own. It links their copies of git's
// objects in place of making its own.

// inPeers gives some paths in each peer's folder. It leaves out a peer whose copies a power cut may have torn.
func (w *Workspace) inPeers(names ...string) (paths []string) {
	rooms := filepath.Dir(w.dir)
	entries, _ := os.ReadDir(rooms) // then it has none
	for _, e := range entries {
		peer := filepath.Join(rooms, e.Name())
		if !e.IsDir() || peer == w.dir {
			continue
		}
		if mark, err := os.Readlink(filepath.Join(peer, copiesMark)); err == nil && parseMark(mark).mounting != w.mounting() {
			continue
		}
		for _, name := range names {
			paths = append(paths, filepath.Join(peer, name))
		}
	}
	return paths
}

// awaitPeers lets new rooms take their objects one after another, so that only the first makes copies. Nothing else
// depends on that, so it does not wait for ever.
func (w *Workspace) awaitPeers(ctx context.Context) (done func()) {
	const patience = 2 * time.Minute
	rooms, err := os.Open(filepath.Dir(w.dir))
	if err != nil {
		return func() {}
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_ = statefile.Retry(ctx, func() error { return statefile.TryLock(rooms) }) // without the lock, more is copied
	return func() { rooms.Close() }
}
