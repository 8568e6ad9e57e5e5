package export

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/agent-room/room/internal/workspace/apply"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/review"
	"github.com/agent-room/room/internal/workspace/store"
)

// FromWorkTree makes a new branch in the project with the commits of one of the room's work trees, and one more for
// what is not committed there. The work tree goes by its path in the room, its folder's name or its branch.
func FromWorkTree(ctx context.Context, w *store.Workspace, which []string, branch string) (report Report, callOuts []review.CallOut, err error) {
	t, err := findWorkTree(ctx, w, which)
	if err != nil {
		return report, nil, err
	}
	if err := checkNewBranch(ctx, t.Repo, branch); err != nil {
		return report, nil, err
	}
	h := &history.History{Repo: t.Repo, Bare: t.Store, RoomTip: t.Head}
	if err := cleanHistory(ctx, w, h); err != nil {
		return report, nil, err
	}
	files, err := commitWorkTree(ctx, w, t, h, &report)
	if err == nil {
		err = signExport(ctx, w, h, &report)
	}
	if err != nil {
		return report, nil, err
	}
	h.RoomTip = report.Commit
	if err := h.List(ctx); err != nil {
		return report, nil, err
	}
	if callOuts, err = review.FindCallOuts(ctx, w, nil, nil, nil, []*history.History{h}); err != nil {
		return report, nil, err
	}
	writer, err := apply.LockProject(w)
	if err != nil {
		return report, nil, err
	}
	defer func() { err = errors.Join(err, writer.Finish(ctx)) }()
	if err := setBranch(ctx, writer, h, branch, report); err != nil {
		return report, nil, err
	}
	report.Branch = branch
	exports := map[string]string{}
	if _, err := store.ReadGob(w, changes.WorkTreeExportsFile, &exports); err != nil {
		return report, nil, err
	}
	exports[changes.WorkTreeState(t, func(name string) content.Digest { return files[name] })] = report.Commit
	return report, callOuts, store.WriteGob(w, changes.WorkTreeExportsFile, exports)
}

// findWorkTree gives the one work tree that goes by any of some names.
func findWorkTree(ctx context.Context, w *store.Workspace, names []string) (changes.WorkTree, error) {
	all := changes.InspectWorkTrees(ctx, w)
	for _, nameOf := range []func(changes.WorkTree) string{
		func(t changes.WorkTree) string { return t.Path },
		func(t changes.WorkTree) string { return t.Branch },
		func(t changes.WorkTree) string { return path.Base(t.Path) },
	} {
		found := slices.DeleteFunc(slices.Clone(all), func(t changes.WorkTree) bool {
			return nameOf(t) == "" || !slices.Contains(names, nameOf(t))
		})
		switch {
		case len(found) == 0:
		case len(found) > 1:
			return changes.WorkTree{}, fmt.Errorf("%q could be the work tree %q or %q; give its whole path",
				names[0], found[0].Path, found[1].Path)
		case found[0].Problem != "":
			return changes.WorkTree{}, fmt.Errorf("the work tree %s cannot be exported: %s; %s",
				found[0].Path, found[0].Problem, found[0].Advice(w.Command))
		default:
			return found[0], nil
		}
	}
	return changes.WorkTree{}, fmt.Errorf("%s has no work tree %.200q; %s names those with work", w.Config.Name, names[0], w.Command("diff"))
}

// commitWorkTree is commitUncommitted for one of the room's work trees.
func commitWorkTree(ctx context.Context, w *store.Workspace, t changes.WorkTree, h *history.History, report *Report) (map[string]content.Digest, error) {
	r := &review.Review{}
	for _, name := range t.Files {
		r.Files = append(r.Files, changes.Change{Path: name})
	}
	dir := w.Tree
	if len(t.Files) > 0 {
		root, name := history.WorkTreeRoot(w, t.WorkTree)
		var err error
		if dir, err = root.Sub(name); err != nil {
			return nil, err
		}
		defer dir.Close()
	}
	// This is the same room with the work tree as its files. The project does not show through a work tree.
	there := &store.Workspace{Config: w.Config, Project: w.Project, Dir: w.Dir, Host: w.Host, State: w.State, Tree: dir, Lower: w.Lower}
	there.Mode = store.BaseMode{Workspace: there}
	there.Traits = w.Traits
	there.Traits.Sparse = false
	return commitUncommitted(ctx, there, r, h, report)
}
