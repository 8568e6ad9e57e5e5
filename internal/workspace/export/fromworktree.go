package export

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/apply"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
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
	if _, err := t.Git(ctx, "check-ref-format", git.BranchPrefix+branch); err != nil || branch == "HEAD" || strings.HasPrefix(branch, "-") {
		return report, nil, fmt.Errorf("%.200q cannot be the name of a branch; choose another", branch)
	}
	if t.CommitAt(ctx, git.BranchPrefix+branch) != "" || t.CheckedOutBranches(ctx)[git.BranchPrefix+branch] {
		return report, nil, store.Findingf("the project already has a branch %s; choose another name, or delete it first", branch)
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
	turn, err := apply.LockProject(w)
	if err != nil {
		return report, nil, err
	}
	defer func() { err = errors.Join(err, turn.Finish(ctx)) }()
	m := store.RefMove{At: t.At, Ref: git.BranchPrefix + branch, New: report.Commit}
	if err := turn.SendHistories(ctx, []*history.History{h}, []store.RefMove{m}); err != nil {
		return report, nil, err
	}
	if err := turn.MoveRef(ctx, m, "room export"); err != nil {
		return report, nil, fmt.Errorf("%w; choose another name", err)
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
		found := slices.DeleteFunc(slices.Clone(all), func(t changes.WorkTree) bool { return nameOf(t) == "" || !slices.Contains(names, nameOf(t)) })
		switch {
		case len(found) == 0:
		case len(found) > 1:
			return changes.WorkTree{}, fmt.Errorf("%q could be the work tree %q or %q; give its whole path", names[0], found[0].Path, found[1].Path)
		case found[0].Problem != "":
			return changes.WorkTree{}, fmt.Errorf("the work tree %s cannot be exported: %s; %s", found[0].Path, found[0].Problem, found[0].Advice(w.Command))
		default:
			return found[0], nil
		}
	}
	return changes.WorkTree{}, fmt.Errorf("%s has no work tree %.200q; %s names those with work", w.Config.Name, names[0], w.Command("diff"))
}

// commitWorkTree is commitRest for a work tree.
func commitWorkTree(ctx context.Context, w *store.Workspace, t changes.WorkTree, h *history.History, report *Report) (map[string]content.Digest, error) {
	review := &review.Review{}
	for _, name := range t.Files {
		review.Files = append(review.Files, changes.Change{Path: name})
	}
	var dir *safefs.Dir
	if len(t.Files) > 0 {
		root, name := history.WorkTreeRoot(w, t.WorkTree)
		var err error
		if dir, err = root.Sub(name); err != nil {
			return nil, err
		}
		defer dir.Close()
	} else {
		dir = w.Tree
	}
	// The same room with the work tree for its files, which no layer lies under.
	there := &store.Workspace{Config: w.Config, Project: w.Project, Dir: w.Dir, Host: w.Host, State: w.State, Tree: dir, Lower: w.Lower}
	there.Mode = store.BaseMode{Workspace: there}
	there.Traits = w.Traits
	there.Traits.Sparse = false
	return commitRest(ctx, there, review, h, report)
}
