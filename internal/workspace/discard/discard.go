package discard

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/deps"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/merge"
	"github.com/agent-room/room/internal/workspace/objects"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/replay"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/screen"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// A Plan is a plan to put some paths back as the room was given them.
type Plan struct {
	Files []Difference `json:"discarded"`
	// Dropped holds the commits at which the room's repositories are, where it takes them back to the project's.
	Dropped []string `json:"dropped_commits"`
	// Committed says that the room has commits which stay, and may hold some of what is discarded.
	Committed bool             `json:"commits_stay"`
	Snapshot  string           `json:"snapshot,omitempty"` // has what was taken out of a direct room's project
	Left      []merge.Conflict `json:"kept"`               // what stays there, since it is the user's

	Paths   []string `json:"-"`
	differ  *differ
	Changes changes.Set `json:"-"` // of a direct room
	Loose   []string    `json:"-"` // its new files that no diff shows, and that no snapshot can keep
}

// A ProjectDiscarder is a Mode whose changes are in the project, and have to be discarded there.
type ProjectDiscarder interface {
	// PlanProjectDiscard adds to a plan the files that differ at its paths.
	PlanProjectDiscard(ctx context.Context, plan *Plan) error
	// DiscardInProject carries out a plan that planProjectDiscard has made.
	DiscardInProject(ctx context.Context, plan *Plan) error
}

// A Noter is a Mode that keeps its own record of the paths in the tree.
type Noter interface {
	// NoteDiscarded is called when the files at and below the paths have been put back.
	NoteDiscarded(paths []string)
}

// ResetsGit reports whether a discard also takes back what the room has committed and staged.
func ResetsGit(w *store.Workspace, paths []string) bool {
	return slices.Contains(paths, ".") && w.From == ""
}

// NewPlan finds what differs at and below the paths. Except in a direct room, it needs no disk space.
func NewPlan(ctx context.Context, w *store.Workspace, paths []string) (*Plan, error) {
	if err := w.RefuseRunning(); err != nil {
		return nil, err
	}
	plan := &Plan{Files: []Difference{}, Dropped: []string{}, Left: []merge.Conflict{}, Paths: paths}
	if len(paths) == 0 {
		return plan, nil
	}
	for _, r := range w.Repos() {
		head, refs, _ := history.RoomRefs(ctx, w, r) // a broken .git has no commits
		if tip := git.ResolveHead(cmp.Or(rebasedHead(w, r), head), refs); r.IsNew(tip) && ResetsGit(w, paths) {
			plan.Dropped = append(plan.Dropped, tip)
		} else if r.IsNew(tip) {
			plan.Committed = plan.Committed || mayHaveCommitted(w, paths)
		}
	}
	if m, ok := w.Mode.(ProjectDiscarder); ok {
		return plan, m.PlanProjectDiscard(ctx, plan)
	}
	// A sparse tree learns the bases of what the room has removed only when it is compared.
	if w.Traits.Sparse {
		if _, err := changes.List(ctx, w); err != nil && !store.IsDiskFull(err) {
			return nil, err
		}
	}
	var err error
	if plan.differ, err = NewDiffer(w, paths); err != nil {
		return nil, err
	}
	differences, err := plan.differ.Differences(ctx, paths)
	plan.Files = append(plan.Files, differences...)
	return plan, err
}

// mayHaveCommitted reports whether the room's git, or the project's, tracks anything at or below the paths.
func mayHaveCommitted(w *store.Workspace, paths []string) bool {
	isSelected := func(name string) bool { return relpath.IsSelected(paths, name) }
	return len(history.RoomIndexed(w, isSelected)) > 0 || slices.ContainsFunc(xmaps.SortedKeys(w.Git.Tracked), isSelected)
}

// Run carries a plan out. It deletes before it writes, so that it works on a full disk.
func Run(ctx context.Context, w *store.Workspace, plan *Plan) error {
	if len(plan.Paths) == 0 {
		return nil
	}
	if m, ok := w.Mode.(ProjectDiscarder); ok {
		return store.WithRetryAdvice(w, "discard", m.DiscardInProject(ctx, plan))
	}
	var based []Difference
	for _, d := range plan.Files {
		if d.base.Base.Kind.IsFile() {
			based = append(based, d)
		}
		if err := clearAway(w, d); err != nil {
			return store.WithRetryAdvice(w, "discard", err)
		}
	}
	err := putBack(ctx, w, plan, based)
	if store.IsDiskFull(err) {
		for _, d := range based {
			if same, _, _ := content.Matches(w.Tree, d.Path, d.base.Base, content.NoInfo); !same {
				w.Tree.Overwrite(d.Path, nil) // and not removed, which would look like a deletion if this failed again
			}
		}
		err = putBack(ctx, w, plan, based)
	}
	if err == nil && ResetsGit(w, plan.Paths) {
		err = ResetGit(ctx, w)
	}
	if err == nil {
		maps.DeleteFunc(w.Unresolved, func(name string, _ content.Digest) bool { return relpath.IsSelected(plan.Paths, name) })
		err = w.SaveAndPrune()
	}
	return store.WithRetryAdvice(w, "discard", err)
}

// clearAway takes out of the tree what the room has put at a path, unless that is a file which its base will replace.
func clearAway(w *store.Workspace, d Difference) error {
	info, err := w.Tree.Stat(d.Path)
	if safefs.Absent(err) {
		return nil
	}
	makeWritable(w, relpath.Parent(d.Path))
	switch {
	case d.Mark && info.Mode.IsDir():
		err := w.Tree.SetOpaque(d.Path, false)
		w.Tree.MarkMerged(d.Path)
		return err
	case d.base.Base.Kind.IsFile() && content.KindOf(info.Mode).IsFile():
		return nil
	}
	return w.Tree.RemoveAll(d.Path)
}

func makeWritable(w *store.Workspace, folder string) {
	if info, _ := w.Tree.Stat(folder); info.Mode.IsDir() && info.Mode&0o700 != 0o700 {
		_ = w.Tree.Chmod(folder, info.Mode|0o700) // or writing there says why not
	}
}

// putBack gives paths their bases again. It can be repeated.
func putBack(ctx context.Context, w *store.Workspace, plan *Plan, based []Difference) error {
	if err := w.Checkpoint(); err != nil { // which ends the journal of a sync that found the disk full
		return err
	}
	staging, done, err := w.Scratch()
	if err != nil {
		return err
	}
	defer done()
	var missing []Difference
	var bases []content.Digest
	for _, d := range based {
		if _, given := w.Given[d.Path]; w.Traits.Sparse && !given && w.TreeOverProject().ShowsLower(relpath.Parent(d.Path)) {
			err = forget(w, d.Path) // the project's shows through
		} else if err = copyBase(w, staging, d, false); errors.Is(err, content.ErrUnstable) {
			missing, bases, err = append(missing, d), append(bases, d.base.Base), nil
		}
		if err = cmp.Or(err, context.Cause(ctx)); err != nil {
			return err
		}
	}
	if err := w.Contents().Fetch(ctx, bases...); err != nil {
		return err
	}
	for _, d := range missing {
		if err := putBackChanged(w, staging, d); err != nil {
			return err
		}
	}
	names := make([]string, len(based))
	for i, d := range based {
		names[i] = d.Path
	}
	return errors.Join(w.Tree.Flush(names...), putBackFolders(w, plan))
}

// putBackChanged is for a file that the project has changed since the room was given it.
func putBackChanged(w *store.Workspace, staging *safefs.Dir, d Difference) error {
	if w.Contents().Has(d.base.Base) {
		return merge.WriteToTree(w, staging, d.Path, d.base.Base, d.base.Perm())
	}
	if _, inManifest := w.Files[d.Path]; !inManifest && !relpath.IsCovered(w.Hidden, d.Path) && !scan.LooksSecret(w.Host, d.Path, false) { // no start looks at it
		if err := copyBase(w, staging, d, true); !errors.Is(err, content.ErrUnstable) {
			return err
		}
	}
	return forget(w, d.Path)
}

// copyBase copies the project's file into the tree, with the time of now so that what was built from the room's
// is built again. It returns errUnstable if there is none, or unless anyVersion, if that is not the base.
func copyBase(w *store.Workspace, staging *safefs.Dir, d Difference, anyVersion bool) error {
	if same, _, _ := content.Matches(w.Host, d.Path, d.base.Base, d.base.Host); !same && !anyVersion {
		return content.ErrUnstable
	}
	temporary := rand.Text()
	c, err := content.Copy(w.Host, d.Path, staging, temporary)
	if scan.IsSkippable(err) || err == nil && !anyVersion && c.Digest != d.base.Base {
		return content.ErrUnstable
	} else if err != nil {
		return err
	}
	if err := errors.Join(staging.SetMtime(temporary, time.Now()), makeFolder(w, relpath.Parent(d.Path))); err != nil {
		return err
	}
	return staging.Rename(temporary, w.Tree, d.Path)
}

// makeFolder makes a folder of the tree. Where the room had removed it, the rest of what it held stays removed.
func makeFolder(w *store.Workspace, name string) error {
	info, err := w.Tree.Stat(name)
	switch {
	case info.Mode.IsDir():
		makeWritable(w, name)
		return nil
	case info.Whiteout():
		return errors.Join(w.Tree.Remove(name), w.Tree.Mkdir(name, 0o755), w.Tree.SetOpaque(name, true))
	case err == nil:
		return store.Findingf("the room has put a file in place of the folder %s; discard that too", name)
	case name == ".":
		return err
	}
	if err := makeFolder(w, relpath.Parent(name)); err != nil {
		return err
	}
	return w.Tree.Mkdir(name, cmp.Or(w.Files[name].Perm(), 0o755)|0o700)
}

// forget takes a file out of the tree and the base, so that the room gets the project's.
func forget(w *store.Workspace, name string) error {
	if err := w.Journal().Add(name, store.Entry{}); err != nil {
		return err
	}
	delete(w.Files, name)
	return w.Tree.RemoveAll(name)
}

// putBackFolders brings back the folders that the room has removed. An ignored one of which nothing is left comes at the next start.
func putBackFolders(w *store.Workspace, plan *Plan) error {
	if m, ok := w.Mode.(Noter); ok {
		m.NoteDiscarded(plan.Paths)
	}
	for _, name := range xmaps.SortedKeys(plan.differ.given) {
		e := plan.differ.given[name]
		if e.Base.Kind != content.Folder || !relpath.IsSelected(plan.Paths, name) || relpath.IsCovered(w.Hidden, name) {
			continue
		}
		_, lent := w.Lent[name]
		if entries, _ := w.OwnView().List(name, nil); e.IsDepFolder() && !lent && len(entries) == 0 {
			delete(w.Files, name)
			if err := errors.Join(w.Tree.RemoveAll(name), deps.RemoveListing(w, name)); err != nil {
				return err
			}
		} else if _, err := w.View().Stat(name); err != nil {
			if err := makeFolder(w, name); err != nil {
				return err
			}
		}
	}
	return nil
}

// ResetGit puts each repository of the room's back at the project's commit and index, and ends any merge or rebase there.
func ResetGit(ctx context.Context, w *store.Workspace) error {
	for _, r := range w.Repos() {
		git, err := w.Tree.Sub(w.GitDirOf(r))
		if err != nil || r.GitDir == "" {
			continue // the next start makes a missing one
		}
		err = resetRepo(ctx, w, r, git)
		git.Close()
		if err != nil {
			return fmt.Errorf("the files are back, and the room's git is not: %w", err)
		}
	}
	return nil
}

// rebasedHead gives the HEAD that a repository of the room's had before an unfinished rebase of a branch, or "".
func rebasedHead(w *store.Workspace, r store.Repo) string {
	for _, folder := range []string{"/rebase-merge", "/rebase-apply"} {
		if ref := content.ReadLine(w.Tree, w.GitDirOf(r)+folder+"/head-name"); strings.HasPrefix(ref, git.BranchPrefix) {
			return git.SymbolicPrefix + ref
		}
	}
	return ""
}

func resetRepo(ctx context.Context, w *store.Workspace, r store.Repo, gitDir *safefs.Dir) error {
	if head := rebasedHead(w, r); head != "" {
		if err := gitDir.WriteFile("HEAD", []byte(head+"\n")); err != nil {
			return err
		}
	}
	r.Onto = ""
	for _, name := range []string{"MERGE_HEAD", "MERGE_MSG", "MERGE_MODE", "CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD", "sequencer", "rebase-merge", "rebase-apply"} {
		if err := gitDir.RemoveAll(name); err != nil {
			return err
		}
	}
	if err := RewindGit(ctx, w, r); err != nil {
		return err
	}
	head, refs, unreadable := history.RoomRefs(ctx, w, r)
	host, err := r.ReadRefs(ctx)
	if err != nil || unreadable != nil || git.ResolveHead(head, refs) != host.Tip() { // the next start brings the project's index with its commit
		return err
	}
	if err := objects.Borrow(ctx, w, r.Project); err != nil {
		return err
	}
	if err := screen.LimitIndexToCommitted(ctx, w, r, host); err != nil {
		return err
	}
	if err := objects.ShowCheckout(ctx, w, r, host); err != nil {
		return err
	}
	return replay.CheckOut(w, r, gitDir, head, host.IndexFile)
}

// RewindGit puts a room's git back at the project's commit, if it is at one of its own.
func RewindGit(ctx context.Context, w *store.Workspace, r store.Repo) error {
	head, refs, err := history.RoomRefs(ctx, w, r)
	if err != nil || r.GitDir == "" || !r.IsNew(git.ResolveHead(head, refs)) {
		return nil // a broken .git has nothing to take back
	}
	host, err := r.ReadRefs(ctx, func(host *git.Repository) error { return r.ReadStaged(ctx, host) })
	if err = errors.Join(err, objects.Borrow(ctx, w, r.Project)); err != nil {
		return err
	}
	if err := screen.LimitIndexToCommitted(ctx, w, r, host); err != nil {
		return err
	}
	gitDir, err := w.Tree.Sub(r.DotGit())
	if err != nil {
		return err
	}
	defer gitDir.Close()
	next := xmaps.CloneMap(refs)
	for _, name := range []string{git.BranchOf(head), git.BranchOf(host.Head)} {
		if name != "" {
			next[name] = host.Refs[name]
		}
	}
	r.Head, r.Refs, r.Staged = host.Head, xmaps.CloneMap(r.Refs), host.StagedEntries()
	r.Last, r.Agreed = "", ""
	r.Refs[git.BranchOf(host.Head)] = host.Tip()
	delete(r.Refs, "")
	xmaps.Mark(&r.Tips, host.Tip())
	if err := objects.ShowCheckout(ctx, w, r, host); err != nil {
		return err
	}
	return errors.Join(git.WriteRefs(gitDir, refs, next), replay.CheckOut(w, r, gitDir, host.Head, host.IndexFile))
}
