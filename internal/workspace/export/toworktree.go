package export

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/failure"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/apply"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/review"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// WorkTree puts the room's files in a new folder. In a repository that is a linked work tree, on
// a new branch with the room's commits; what the room has not committed is uncommitted there.
func WorkTree(ctx context.Context, w *store.Workspace, r *review.Review, dir string) (report Report, err error) {
	if entries, err := os.ReadDir(dir); len(entries) > 0 || err != nil && !errors.Is(err, os.ErrNotExist) {
		return report, store.Findingf("%s is there already; name a new or empty folder", dir)
	}
	if slices.ContainsFunc(strings.Split(dir, "/"), w.Project.Reserved) || hostpath.Within(dir, w.Project.CommonDir) {
		return report, fmt.Errorf("%s is in a git folder; choose another place", dir)
	}
	writer, err := apply.LockProject(w)
	if err != nil {
		return report, err
	}
	defer func() { err = errors.Join(err, writer.Finish(ctx)) }()
	l, err := changes.ScanAsRoom(ctx, w, w.View()) // before the folder exists, since it may be in the project
	if err != nil {
		return report, err
	}
	var originals map[string]string
	if w.Project.GitDir != "" {
		if report, originals, err = addWorkTree(ctx, writer, r, dir); err != nil {
			return report, err
		}
	}
	files, err := copyOut(ctx, w, r, l, dir)
	if err == nil && report.Commit != "" {
		err = writer.RunGit(ctx, w.Project.At(dir), nil, nil, "reset", "--quiet", "--no-recurse-submodules")
	}
	if err != nil {
		return report, failure.Mark(fmt.Errorf("%w; remove %s, and export again", err, dir), failure.AdvisesRetry)
	}
	for _, c := range r.Files {
		if relpath.IsCovered(w.Git.Submodules, c.Path) { // it is there, in a plain folder that git does not look into
			report.Left = append(report.Left, c.Path)
			delete(files, c.Path)
		}
	}
	return report, noteExported(w, store.ExportRecord{Where: dir, Files: files, MadeFrom: originals}, report.Commit)
}

// addWorkTree sends the room's commits to a branch of the project, and adds dir as a work tree on it with no files
// checked out. origins is as from madeFrom.
func addWorkTree(ctx context.Context, w *apply.Writer, r *review.Review, dir string) (_ Report, origins map[string]string, _ error) {
	h, report, err := topHistory(ctx, w.Workspace, r, "--worktree", false)
	if err != nil || h.RoomTip == "" { // with no commit there can be no work tree, only the files
		return report, nil, err
	}
	host, err := h.ReadRefs(ctx)
	if err != nil {
		return report, nil, err
	}
	m := store.RefMove{Ref: chooseBranch(ctx, w.Workspace, h, host, h.RoomTip), New: h.RoomTip}
	m.Old = host.Refs[m.Ref]
	report.Branch = git.ShortRef(m.Ref)
	report.Commit = m.New
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return report, nil, err
	}
	if err := w.SendHistories(ctx, []*history.History{h}, []store.RefMove{m}); err != nil {
		return report, nil, err
	}
	if err := w.MoveRef(ctx, m, "room export"); err != nil {
		return report, nil, err
	}
	err = w.RunGit(ctx, h.Project, nil, nil, "worktree", "add", "--quiet", "--no-checkout", "--", dir, report.Branch)
	return report, madeFrom(h, m.New), err
}

// copyOut copies the listed files that git does not ignore into a folder, and returns what the changed ones held.
func copyOut(ctx context.Context, w *store.Workspace, r *review.Review, l *changes.RoomScan, dir string) (map[string]content.Digest, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	to, err := safefs.Open(filepath.Clean(dir))
	if err != nil {
		return nil, err
	}
	defer to.Close()
	left := xmaps.CloneMap(w.Hidden)
	for _, s := range r.Skipped {
		left[s.Path] = true
	}
	var names []string
	for name, it := range l.Items {
		if content.KindOf(it.Mode).IsFile() && !l.Unwatched(name) && !relpath.IsCovered(left, name) {
			names = append(names, name)
		}
	}
	for _, c := range r.Files {
		if c.MovedFrom != "" || c.Status != changes.Deleted && relpath.IsCovered(w.LeftOut, c.Path) {
			names = append(names, c.Path)
		}
	}
	slices.Sort(names)
	if err := store.WithProgress(ctx, w, "copying", names, func(name string) error {
		err := copyFile(w.View(), to, name)
		if scan.IsSkippable(err) && w.Config.Running { // it is then no part of what counts as exported
			return nil
		}
		return err
	}); err != nil {
		return nil, err
	}
	files := map[string]content.Digest{}
	for _, c := range r.Files {
		if files[c.Path], _, err = content.ReadFile(to, c.Path); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// copyFile copies one file or link. Only its owner may write the copy.
func copyFile(from safefs.Reader, to *safefs.Dir, name string) error {
	src, err := content.Open(from, name)
	if err != nil {
		return err
	}
	defer src.Close()
	src.Mode &^= 0o022
	if err := to.MkdirAll(relpath.Parent(name)); err != nil {
		return err
	}
	_, err = src.Create(to, name, nil)
	return err
}
