package export

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/objects"
	"github.com/agent-room/room/internal/workspace/rebase"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/store"
)

// findOwnBranch returns the export that has left a branch where it is, or the zero record for a name that is free. Any
// other branch is the user's, and is refused.
func findOwnBranch(ctx context.Context, w *store.Workspace, r store.Repo, name string) (store.ExportRecord, error) {
	exports, err := w.ReadExports()
	if err != nil {
		return store.ExportRecord{}, err
	}
	ref := git.BranchPrefix + name
	i := slices.IndexFunc(exports, func(e store.ExportRecord) bool { return e.Where == ref })
	if i < 0 || r.CommitAt(ctx, ref) == "" {
		return store.ExportRecord{}, checkNewBranch(ctx, r, name)
	}
	if r.CommitAt(ctx, ref) != exports[i].Commit {
		return store.ExportRecord{}, store.Findingf("the branch %s has moved since %s exported it; choose another name, and merge the two with git",
			name, w.Config.Name)
	}
	return exports[i], refuseInUse(ctx, r, name)
}

// refuseInUse fails if a work tree of the project's is on a branch, or is rebasing it.
func refuseInUse(ctx context.Context, r store.Repo, name string) error {
	ref := git.BranchPrefix + name
	inUse := r.CheckedOutBranches(ctx)[ref]
	for _, pattern := range []string{"/rebase-*/head-name", "/worktrees/*/rebase-*/head-name"} {
		files, _ := filepath.Glob(text.Glob(r.CommonDir) + pattern) // the patterns are sound
		for _, file := range files {
			inUse = inUse || strings.TrimSpace(git.ReadPrefix(file, relpath.MaxPath)) == ref
		}
	}
	if inUse {
		return store.Findingf("the branch %s is checked out, and an export changes no files; switch to another branch there, or choose another name", name)
	}
	return nil
}

// continueBranch returns a commit that has the files of commit and continues an earlier export, so that the branch can be
// pushed without force. The room's commits since then go on top of it. If the room's history has been rewritten, the two
// are merged.
func continueBranch(ctx context.Context, w *store.Workspace, h *history.History, earlier store.ExportRecord, commit string) (string, error) {
	if err := objects.Borrow(ctx, w, h.Project); err != nil {
		return "", err
	}
	if h.Bare.Reaches(ctx, earlier.Commit, commit) {
		return commit, nil
	}
	repo := store.RebaseRepo(h.Bare, h.Repo)
	tree, err := repo.TreeOf(ctx, commit)
	if err != nil {
		return "", err
	}
	grafted, err := graftOnto(ctx, w, h, earlier, commit)
	if err != nil {
		return "", err
	}
	parents := []string{earlier.Commit, commit}
	if h.Bare.Reaches(ctx, earlier.Commit, grafted) {
		if has, err := repo.TreeOf(ctx, grafted); err != nil || has == tree {
			return grafted, err
		}
		parents = []string{grafted} // the room has dropped what it had not committed then
	} else if err := refuseReverting(ctx, w, h, earlier, commit); err != nil {
		return "", err
	}
	user := userIdent(ctx, h)
	message := "Follow the work in room " + w.Config.Name + "\n"
	return repo.StoreCommit(rebase.Commit{Tree: tree, Parents: parents, Author: user, Committer: user, Message: message})
}

// refuseReverting fails if an earlier export has commits of the project's that commit lacks. A merge with the files of
// commit would take their changes back, and so would merging the branch into the project.
func refuseReverting(ctx context.Context, w *store.Workspace, h *history.History, earlier store.ExportRecord, commit string) error {
	shared, _ := git.Output(h.Bare.Git(ctx, "merge-base", earlier.Base, earlier.Commit)) // they may have none
	if shared == "" || h.Bare.Reaches(ctx, shared, commit) {
		return nil
	}
	return store.Findingf("the branch %s has the project's commit %.7s, which %s no longer has, so moving it would revert that; run %s first, or choose another name",
		git.ShortRef(earlier.Where), shared, w.Config.Name, w.Command("sync"))
}

// graftOnto puts an earlier export in the place of the room's commit that it was made from, in the history of commit. If
// that history no longer has it, commit stays as it is.
func graftOnto(ctx context.Context, w *store.Workspace, h *history.History, earlier store.ExportRecord, commit string) (string, error) {
	source := earlier.MadeFrom[earlier.Commit]
	if source == "" && h.RoomTip == "" { // the room had no commit then, and has none now
		return earlier.Commit, nil
	}
	if source == "" || !h.Bare.HasObject(ctx, source) {
		return commit, nil
	}
	source, err := cleanCommits(ctx, w, h, source, h.SharedCommits())
	if err != nil {
		return "", err
	}
	plan := rebase.Plan{Tip: commit, Since: append(h.SharedCommits(), source), Grafts: map[string]string{source: earlier.Commit}}
	result, err := store.RebaseRepo(h.Bare, h.Repo).Rewrite(ctx, plan)
	return result.Tip, err
}
