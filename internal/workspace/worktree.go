package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/safefs"
)

// ExportWorktree puts the room's files in a new folder. In a repository that is a linked work tree, on
// a new branch with the room's commits; what the room has not committed is uncommitted there.
func (w *Workspace) ExportWorktree(ctx context.Context, r *Review, dir string) (report ExportReport, err error) {
	if entries, err := os.ReadDir(dir); len(entries) > 0 || err != nil && !errors.Is(err, os.ErrNotExist) {
		return report, Findingf("%s is there already; name a new or empty folder", dir)
	}
	if slices.ContainsFunc(strings.Split(dir, "/"), w.project.reserved) || hostpath.Within(dir, w.project.commonDir) {
		return report, fmt.Errorf("%s is in a git folder; choose another place", dir)
	}
	turn, err := w.takeTurn()
	if err != nil {
		return report, err
	}
	defer func() { err = errors.Join(err, turn.end(ctx)) }()
	l, err := w.scanAsRoom(ctx, w.view()) // before the folder exists, since it may be in the project
	if err != nil {
		return report, err
	}
	var madeFrom map[string]string
	if w.project.gitDir != "" {
		if report, madeFrom, err = turn.addWorktree(ctx, r, dir); err != nil {
			return report, err
		}
	}
	files, err := w.copyOut(ctx, r, l, dir)
	if err == nil && report.Commit != "" {
		err = turn.writeGit(ctx, ProjectAt(dir), nil, nil, "reset", "--quiet", "--no-recurse-submodules")
	}
	if err != nil {
		return report, fmt.Errorf("%w; remove %s, and export again", err, dir)
	}
	for _, c := range r.Files {
		if covered(w.Git.Submodules, c.Path) { // it is there, in a plain folder that git does not look into
			report.Left = append(report.Left, c.Path)
			delete(files, c.Path)
		}
	}
	return report, w.noteExported(export{Where: dir, Files: files, MadeFrom: madeFrom}, report.Commit)
}

func (w *writer) addWorktree(ctx context.Context, r *Review, dir string) (_ ExportReport, madeFrom map[string]string, _ error) {
	h, report, err := w.topHistory(ctx, r, "--worktree", false)
	if err != nil || h.roomTip == "" { // with no commit there can be no work tree, only the files
		return report, nil, err
	}
	host, err := h.readRefs(ctx)
	if err != nil {
		return report, nil, err
	}
	m := move{Ref: w.exportBranch(ctx, h, host, h.roomTip), New: h.roomTip}
	m.Old, report.Branch, report.Commit = host.refs[m.Ref], shortRef(m.Ref), m.New
	if err := errors.Join(os.MkdirAll(dir, 0o777), w.sendHistories(ctx, []*history{h}, []move{m})); err != nil {
		return report, nil, err
	}
	if err := w.move(ctx, m, "room export"); err != nil {
		return report, nil, err
	}
	return report, h.madeFrom(m.New), w.writeGit(ctx, h.Project, nil, nil, "worktree", "add", "--quiet", "--no-checkout", "--", dir, report.Branch)
}

// copyOut copies the listed files that git does not ignore into a folder, and returns what the changed ones held.
func (w *Workspace) copyOut(ctx context.Context, r *Review, l *roomScan, dir string) (map[string]content, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	to, err := safefs.Open(filepath.Clean(dir))
	if err != nil {
		return nil, err
	}
	defer to.Close()
	left := cloneMap(w.Hidden)
	for _, s := range r.Skipped {
		left[s.Path] = true
	}
	var names []string
	for name, it := range l.items {
		if kindOf(it.Mode).isFile() && !l.unwatched(name) && !covered(left, name) {
			names = append(names, name)
		}
	}
	for _, c := range r.Files {
		if c.MovedFrom != "" || c.Status != Deleted && covered(w.LeftOut, c.Path) {
			names = append(names, c.Path)
		}
	}
	slices.Sort(names)
	if err := withProgress(ctx, w, "copying", names, func(name string) error {
		s, err := openSource(w.view(), name)
		if err == nil {
			defer s.Close()
			s.Mode &^= 0o022
			if err = to.MkdirAll(parent(name)); err == nil {
				_, err = s.create(to, name, nil)
			}
		}
		if passable(err) && w.config.Running { // it is then no part of what counts as exported
			return nil
		}
		return err
	}); err != nil {
		return nil, err
	}
	files := map[string]content{}
	for _, c := range r.Files {
		if files[c.Path], _, err = readFile(to, c.Path); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// exportBranch names a branch that can take a commit and lose nothing: room/NAME if it can.
func (w *Workspace) exportBranch(ctx context.Context, h *history, host *repository, commit string) string {
	// A room's name can have what a ref cannot: two dots together, or a last dot or ".lock".
	name := w.config.Name
	if strings.Contains(name, "..") || strings.HasSuffix(name, ".") || strings.HasSuffix(name, ".lock") {
		name = strings.ReplaceAll(name, ".", "-")
	}
	first := branches + "room/" + name
	if host.refs[branches+"room"] != "" {
		first = branches + "room-" + name
	}
	checkedOut := h.checkedOut(ctx)
	for n, ref := 2, first; ; n, ref = n+1, fmt.Sprint(first, "-", n) {
		inTheWay := slices.ContainsFunc(sortedKeys(host.refs), func(other string) bool { return strings.HasPrefix(other, ref+"/") })
		if old := host.refs[ref]; !inTheWay && !checkedOut[ref] && (old == "" || h.bare.reaches(ctx, old, commit)) {
			return ref
		}
	}
}
