package workspace

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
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
	const patience, pause = 2 * time.Minute, 5 * time.Millisecond
	rooms, err := os.Open(filepath.Dir(w.dir))
	if err != nil {
		return func() {}
	}
	for deadline := time.Now().Add(patience); ctx.Err() == nil && time.Now().Before(deadline); time.Sleep(pause) {
		if err := unix.Flock(int(rooms.Fd()), unix.LOCK_EX|unix.LOCK_NB); !errors.Is(err, unix.EWOULDBLOCK) {
			break
		}
	}
	return func() { rooms.Close() }
}
