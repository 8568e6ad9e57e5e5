package discard

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/objects"
	"github.com/agent-room/room/internal/workspace/replay"
	"github.com/agent-room/room/internal/workspace/screen"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// ResetsGit reports whether a discard also takes back what the room has committed and staged.
func ResetsGit(w *store.Workspace, paths []string) bool {
	return slices.Contains(paths, ".") && w.From == ""
}

// ResetGit puts each repository of the room's back at the project's commit and index, and ends any merge or rebase there.
func ResetGit(ctx context.Context, w *store.Workspace) error {
	for _, r := range w.Repos() {
		gitDir, err := w.Tree.Sub(w.GitDirOf(r))
		if err != nil || r.GitDir == "" {
			continue // the next start makes a missing one
		}
		err = resetRepo(ctx, w, r, gitDir)
		gitDir.Close()
		if err != nil {
			return fmt.Errorf("the files are back, and the room's git is not: %w", err)
		}
	}
	return nil
}

// operationFiles are where git keeps the state of an unfinished merge, cherry-pick, revert or rebase.
var operationFiles = []string{
	"MERGE_HEAD", "MERGE_MSG", "MERGE_MODE", "CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD",
	"sequencer", "rebase-merge", "rebase-apply",
}

// resetRepo is ResetGit for one repository, whose git folder in the room is gitDir.
func resetRepo(ctx context.Context, w *store.Workspace, r store.Repo, gitDir *safefs.Dir) error {
	if head := rebasedHead(w, r); head != "" {
		if err := gitDir.WriteFile("HEAD", []byte(head+"\n")); err != nil {
			return err
		}
	}
	r.Onto = ""
	for _, name := range operationFiles {
		if err := gitDir.RemoveAll(name); err != nil {
			return err
		}
	}
	if err := RewindGit(ctx, w, r); err != nil {
		return err
	}
	head, refs, unreadable := history.RoomRefs(ctx, w, r)
	host, err := r.ReadRefs(ctx)
	// If the room is not at the project's commit, the next start brings the project's index along with that commit.
	if err != nil || unreadable != nil || git.ResolveHead(head, refs) != host.Tip() {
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

// rebasedHead gives the HEAD that a repository of the room's had before an unfinished rebase of a branch, or "".
func rebasedHead(w *store.Workspace, r store.Repo) string {
	for _, folder := range []string{"/rebase-merge", "/rebase-apply"} {
		if ref := content.ReadLine(w.Tree, w.GitDirOf(r)+folder+"/head-name"); strings.HasPrefix(ref, git.BranchPrefix) {
			return git.SymbolicPrefix + ref
		}
	}
	return ""
}

// RewindGit puts a room's git back at the project's commit, if it is at one of its own.
func RewindGit(ctx context.Context, w *store.Workspace, r store.Repo) error {
	head, refs, err := history.RoomRefs(ctx, w, r)
	if err != nil || r.GitDir == "" || !r.IsNew(git.ResolveHead(head, refs)) {
		return nil // a broken .git has nothing to take back
	}
	host, err := r.ReadRefs(ctx, func(host *git.Repository) error { return r.ReadStaged(ctx, host) })
	if err != nil {
		return err
	}
	if err := objects.Borrow(ctx, w, r.Project); err != nil {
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
	r.Head = host.Head
	r.Staged = host.StagedEntries()
	r.Last, r.Agreed = "", ""
	r.Refs = xmaps.CloneMap(r.Refs)
	r.Refs[git.BranchOf(host.Head)] = host.Tip()
	delete(r.Refs, "")
	xmaps.Mark(&r.Tips, host.Tip())
	if err := objects.ShowCheckout(ctx, w, r, host); err != nil {
		return err
	}
	if err := git.WriteRefs(gitDir, refs, next); err != nil {
		return err
	}
	return replay.CheckOut(w, r, gitDir, host.Head, host.IndexFile)
}
