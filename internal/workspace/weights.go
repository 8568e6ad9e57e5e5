package workspace

import (
	"context"
	"path/filepath"

	"github.com/agent-room/room/internal/safefs"
)

// A Weight is the disk space at and below a path.
type Weight struct {
	Total int64
	// Path is the file or folder that accounts for it: the deepest that holds most of each folder on the way.
	Path string
	Size int64
}

// Weigh leaves out what it cannot read.
func Weigh(root *safefs.Dir, name string) Weight {
	info, _ := root.Stat(name)
	return weigh(root, name, safefs.Entry{Info: info, Allocated: info.Size})
}

func weigh(root *safefs.Dir, name string, e safefs.Entry) Weight {
	total := e.Allocated
	var heaviest Weight
	if e.Mode.IsDir() && !tooDeep(name) {
		children, _ := root.List(name, nil)
		for _, child := range children {
			w := weigh(root, name+"/"+child.Name, child)
			total += w.Total
			if w.Total > heaviest.Total {
				heaviest = w
			}
		}
	}
	if heaviest.Total > total/4*3 {
		return Weight{total, heaviest.Path, heaviest.Size}
	}
	return Weight{total, name, total}
}

// A projectWeigher is a Mode whose room makes files in the project that its tree does not have.
type projectWeigher interface {
	// weighInProject gives the space that each of those files takes.
	weighInProject(ctx context.Context) ([]Weight, error)
}

// Weights gives the space that each of the room's additions and edits takes.
func (w *Workspace) Weights(ctx context.Context) (weights []Weight, _ error) {
	everything := []string{"."}
	if m, ok := w.mode.(projectWeigher); ok {
		var err error
		if weights, err = m.weighInProject(ctx); err != nil {
			return nil, err
		}
	}
	d, err := w.newDiffer(everything)
	if err != nil {
		return nil, err
	}
	differences, err := d.differences(ctx, everything)
	for _, diff := range differences {
		if info, _ := w.tree.Stat(diff.Path); info.Mode.IsDir() && !diff.mark {
			weights = append(weights, Weigh(w.tree, diff.Path))
		} else if diff.Size > 0 {
			weights = append(weights, Weight{diff.Size, diff.Path, diff.Size})
		}
	}
	return weights, err
}

// Stores gives the bytes that a room has beside its files.
type Stores struct{ Git, Snapshots, Aside int64 }

// WeighStores needs no open workspace, only the room's folder.
func WeighStores(dir string) Stores {
	state, err := safefs.Open(dir)
	if err != nil {
		return Stores{}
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
	return Stores{Git: usage(treeDir + "/.git"), Snapshots: usage(snapshotsDir), Aside: usage(asideDir)}
}

// Aside is the folder with the room's versions of ignored folders that have given way to the project's.
func Aside(dir string) string { return filepath.Join(dir, asideDir) }
