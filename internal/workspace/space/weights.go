package space

import (
	"context"
	"path/filepath"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/deps"
	"github.com/agent-room/room/internal/workspace/discard"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
)

// A ProjectWeigher is a Mode whose room makes files in the project that its tree does not have.
type ProjectWeigher interface {
	// WeighInProject gives the space that each of those files takes.
	WeighInProject(ctx context.Context) ([]scan.Weight, error)
}

// Weights gives the space that each of the room's additions and edits takes.
func Weights(ctx context.Context, w *store.Workspace) (weights []scan.Weight, _ error) {
	everything := []string{"."}
	if m, ok := w.Mode.(ProjectWeigher); ok {
		var err error
		if weights, err = m.WeighInProject(ctx); err != nil {
			return nil, err
		}
	}
	d, err := discard.NewDiffer(w, everything)
	if err != nil {
		return nil, err
	}
	differences, err := d.Differences(ctx, everything)
	for _, diff := range differences {
		if info, _ := w.Tree.Stat(diff.Path); info.Mode.IsDir() && !diff.Mark {
			weights = append(weights, scan.Weigh(w.Tree, diff.Path))
		} else if diff.Size > 0 {
			weights = append(weights, scan.Weight{Total: diff.Size, Path: diff.Path, Size: diff.Size})
		}
	}
	return weights, err
}

// StoreSizes gives the bytes that a room has beside its files.
type StoreSizes struct{ Git, Snapshots, Aside int64 }

// WeighStores returns the StoreSizes of the room in the folder dir. It needs no open workspace.
func WeighStores(dir string) StoreSizes {
	state, err := safefs.Open(dir)
	if err != nil {
		return StoreSizes{}
	}
	defer state.Close()
	usage := func(name string) int64 {
		folder, err := state.Sub(name)
		if err != nil {
			return 0
		}
		defer folder.Close()
		return folder.Usage()
	}
	return StoreSizes{Git: usage(store.TreeDir + "/.git"), Snapshots: usage(store.SnapshotsDir), Aside: usage(deps.AsideDir)}
}

// AsidePath is the folder with the room's versions of ignored folders that have given way to the project's.
func AsidePath(dir string) string { return filepath.Join(dir, deps.AsideDir) }

// ReplacedPath gives the folder with the user's files that applies have replaced, or "" if there are none.
func ReplacedPath(w *store.Workspace) string {
	if sets, _ := w.State.Glance(store.ReplacedDir); len(sets) == 0 {
		return ""
	}
	return w.Path(store.ReplacedDir)
}
