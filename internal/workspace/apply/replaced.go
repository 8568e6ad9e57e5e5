package apply

import (
	"context"
	"errors"
	"os"
	"path"
	"time"

	"github.com/agent-room/room/internal/parallel"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/merge"
	"github.com/agent-room/room/internal/workspace/store"
)

// replacedLayout is the time layout that names a folder of saved copies.
const replacedLayout = "20060102-150405.000"

// saveReplaced stores the files that the steps replace, for undo. Those that git does not have also
// get a copy under their own names: an agent's git clean or git checkout is a change like any other, and
// would otherwise take the user's only copy with it.
func saveReplaced(ctx context.Context, w *store.Workspace, steps []*merge.Step) (dir string, err error) {
	storeOld := func(s *merge.Step) error { return w.Contents().AddIfUnchanged(w.Host, s.Path, s.Before) }
	if err := parallel.Each(ctx, steps, storeOld); err != nil {
		return "", err
	}
	var paths []string
	for _, s := range steps {
		if s.Before.Kind != content.Absent {
			paths = append(paths, s.Path)
		}
	}
	staged, err := history.StagedAt(ctx, w, paths)
	if err != nil {
		return "", err
	}
	for _, s := range steps {
		if s.Before.Kind == content.Absent || staged[s.Path] == s.Before.ID() {
			continue
		}
		if dir == "" {
			dir = path.Join(store.ReplacedDir, time.Now().UTC().Format(replacedLayout))
		}
		if err := w.State.MkdirAll(path.Dir(path.Join(dir, s.Path))); err != nil {
			return "", err
		}
		if _, err := content.Copy(w.Host, s.Path, w.State, path.Join(dir, s.Path)); err != nil {
			return "", err
		}
	}
	if dir == "" {
		return "", nil
	}
	earlier, err := os.ReadDir(w.Path(store.ReplacedDir))
	for _, e := range earlier[:max(0, len(earlier)-store.KeptApplies)] {
		err = errors.Join(err, w.State.RemoveAll(path.Join(store.ReplacedDir, e.Name())))
	}
	return w.Path(dir), err
}
