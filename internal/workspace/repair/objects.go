package repair

import (
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/objects"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
)

// checkObjects borrows again the git objects whose copies are torn.
func (r *repair) checkObjects(ctx context.Context) error {
	repos := r.presentRepos()
	torn, err := r.tornObjects(ctx, store.ObjectsDir)
	for _, name := range torn {
		err = errors.Join(err, r.State.Remove(store.ObjectsDir+"/"+name))
	}
	if err != nil {
		return err
	}
	for _, repo := range repos { // even if none is torn, since an earlier repair may have been cut short here
		if err := objects.Borrow(ctx, r.Workspace, repo.Project); err != nil && !scan.IsSkippable(err) {
			return err
		}
	}
	l, err := scan.ListAll(ctx, r.State, store.ObjectsDir)
	if err != nil {
		return err
	}
	for name, it := range l.Items {
		if it.Ctime >= r.Unflushed().Begun() {
			r.recent = append(r.recent, name)
		}
	}
	return nil
}

// checkViews gives the views whole files in place of those that are torn.
func (r *repair) checkViews(ctx context.Context) error {
	for _, view := range []string{objects.ShownDir, objects.NarrowDir} {
		if _, err := r.State.Stat(view + "/" + store.ObjectsDir); err != nil {
			continue
		}
		torn, err := r.tornObjects(ctx, view+"/"+store.ObjectsDir)
		if err != nil {
			return err
		}
		if err := objects.RepairView(r.Workspace, view, torn); err != nil {
			return err
		}
	}
	return nil
}

// checkHistory removes the loose objects that may be torn from our own repositories. Git takes one that is there for whole,
// and writes one that is missing again when a rebase needs it.
func (r *repair) checkHistory(ctx context.Context) error {
	return r.eachFile(ctx, store.HistoryDir, func(name string, info safefs.Info, _ bool) error {
		file := store.HistoryDir + "/" + name
		loose := git.IsObjectName(path.Base(relpath.Parent(name)) + path.Base(name))
		if loose && (safefs.LacksPart(r.State, file, info.Size+1) || safefs.LacksPart(r.State, file, info.Size)) {
			return r.State.Remove(file)
		}
		return nil
	})
}

// tornObjects lists the torn files in a folder of objects, by their paths in it.
func (r *repair) tornObjects(ctx context.Context, dir string) (torn []string, err error) {
	repos := r.presentRepos()
	err = r.eachFile(ctx, dir, func(name string, info safefs.Info, recent bool) error {
		if filepath.Ext(name) == ".promisor" { // which need only be there
			return nil
		}
		size := info.Size
		for _, repo := range repos {
			if original, err := os.Stat(filepath.Join(repo.CommonDir, "objects", name)); err == nil {
				size = original.Size()
			}
		}
		suspect := recent || info.Size != size
		if info.Size == 0 || suspect && safefs.LacksPart(r.State, dir+"/"+name, size) {
			r.mu.Lock()
			defer r.mu.Unlock()
			torn = append(torn, name)
		}
		return nil
	})
	return torn, err
}

// presentRepos lists the room's repositories that the project still has.
func (r *repair) presentRepos() []store.Repo {
	return slices.DeleteFunc(r.Repos(), func(repo store.Repo) bool { return repo.GitDir == "" })
}
