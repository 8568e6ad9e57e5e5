package workspace

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/safefs"
)

// workTreeExportsFile holds, for each state of a work tree that has been exported, the commit that has it.
const workTreeExportsFile = "worktree-exports"

// stateOf identifies a work tree's commit and the contents of its uncommitted files.
func stateOf(t WorkTree, contentOf func(name string) content) string {
	sum := sha256.New()
	fmt.Fprintln(sum, t.Head)
	for _, name := range t.Files {
		fmt.Fprintf(sum, "%q %v\n", name, contentOf(name))
	}
	return string(sum.Sum(nil))
}

// wasExported reports whether the project still has an export of a work tree as it is now.
func (w *Workspace) wasExported(ctx context.Context, t WorkTree) bool {
	var exports map[string]string
	if found, _ := readGob(w, workTreeExportsFile, &exports); !found {
		return false
	}
	root, dir := w.rootOf(t.linkedTree)
	commit := exports[stateOf(t, func(name string) content {
		c, _, _ := readFile(root, dir+"/"+name) // an unreadable file was not exported so
		return c
	})]
	return commit != "" && t.keeps(ctx, commit)
}

// ExportFromWorkTree makes a new branch in the project with the commits of one of the room's work trees, and one more for
// what is not committed there. The work tree goes by its path in the room, its folder's name or its branch.
func (w *Workspace) ExportFromWorkTree(ctx context.Context, which []string, branch string) (report ExportReport, callOuts []Skip, err error) {
	t, err := w.findWorkTree(ctx, which)
	if err != nil {
		return report, nil, err
	}
	if _, err := t.git(ctx, "check-ref-format", branches+branch); err != nil || branch == "HEAD" || strings.HasPrefix(branch, "-") {
		return report, nil, fmt.Errorf("%.200q cannot be the name of a branch; choose another", branch)
	}
	if t.valueOf(ctx, branches+branch) != "" || t.checkedOut(ctx)[branches+branch] {
		return report, nil, Findingf("the project already has a branch %s; choose another name, or delete it first", branch)
	}
	h := &history{repo: t.repo, bare: t.store, roomTip: t.Head}
	if err := w.cleanHistory(ctx, h); err != nil {
		return report, nil, err
	}
	files, err := w.commitWorkTree(ctx, t, h, &report)
	if err == nil {
		err = w.signExport(ctx, h, &report)
	}
	if err != nil {
		return report, nil, err
	}
	h.roomTip = report.Commit
	if err := h.list(ctx); err != nil {
		return report, nil, err
	}
	if callOuts, err = w.findCallOuts(ctx, nil, nil, nil, []*history{h}); err != nil {
		return report, nil, err
	}
	turn, err := w.takeTurn()
	if err != nil {
		return report, nil, err
	}
	defer func() { err = errors.Join(err, turn.end(ctx)) }()
	m := move{At: t.at, Ref: branches + branch, New: report.Commit}
	if err := turn.sendHistories(ctx, []*history{h}, []move{m}); err != nil {
		return report, nil, err
	}
	if err := turn.move(ctx, m, "room export"); err != nil {
		return report, nil, fmt.Errorf("%w; choose another name", err)
	}
	report.Branch = branch
	exports := map[string]string{}
	if _, err := readGob(w, workTreeExportsFile, &exports); err != nil {
		return report, nil, err
	}
	exports[stateOf(t, func(name string) content { return files[name] })] = report.Commit
	return report, callOuts, writeGob(w, workTreeExportsFile, exports)
}

// findWorkTree gives the one work tree that goes by any of some names.
func (w *Workspace) findWorkTree(ctx context.Context, names []string) (WorkTree, error) {
	all := w.inspectAll(ctx)
	for _, nameOf := range []func(WorkTree) string{
		func(t WorkTree) string { return t.Path },
		func(t WorkTree) string { return t.Branch },
		func(t WorkTree) string { return path.Base(t.Path) },
	} {
		found := slices.DeleteFunc(slices.Clone(all), func(t WorkTree) bool { return nameOf(t) == "" || !slices.Contains(names, nameOf(t)) })
		switch {
		case len(found) == 0:
		case len(found) > 1:
			return WorkTree{}, fmt.Errorf("%q could be the work tree %q or %q; give its whole path", names[0], found[0].Path, found[1].Path)
		case found[0].Problem != "":
			return WorkTree{}, fmt.Errorf("the work tree %s cannot be exported: %s; %s", found[0].Path, found[0].Problem, found[0].Advice(w.command))
		default:
			return found[0], nil
		}
	}
	return WorkTree{}, fmt.Errorf("%s has no work tree %.200q; %s names those with work", w.config.Name, names[0], w.command("diff"))
}

// commitWorkTree is commitRest for a work tree.
func (w *Workspace) commitWorkTree(ctx context.Context, t WorkTree, h *history, report *ExportReport) (map[string]content, error) {
	review := &Review{}
	for _, name := range t.Files {
		review.Files = append(review.Files, Change{Path: name})
	}
	var dir *safefs.Dir
	if len(t.Files) > 0 {
		root, name := w.rootOf(t.linkedTree)
		var err error
		if dir, err = root.Sub(name); err != nil {
			return nil, err
		}
		defer dir.Close()
	} else {
		dir = w.tree
	}
	// The same room with the work tree for its files, which no layer lies under.
	there := &Workspace{config: w.config, project: w.project, dir: w.dir, host: w.host, state: w.state, tree: dir, lower: w.lower}
	there.mode = plainTree{there}
	there.traits = w.traits
	there.traits.Sparse = false
	return there.commitRest(ctx, review, h, report)
}
