package pick

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace/apply"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/export"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/merge"
	"github.com/agent-room/room/internal/workspace/rebase"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/review"
	"github.com/agent-room/room/internal/workspace/store"
)

// Squash takes all of the room's work, committed or not, as one commit of the user's. Work in a submodule arrives as it
// does without it.
type Squash struct{ Message string }

// Pick gives the review one commit in the place of the room's.
func (squash Squash) Pick(ctx context.Context, w *store.Workspace, r *review.Review, steps []*merge.Step) (apply.Picked, error) {
	picked := apply.Picked{Steps: steps}
	top, ok := w.RepoAt("")
	if !ok {
		return picked, store.Findingf("%s is not a git repository, so it cannot take a commit; %s takes the files", w.Project.Root, w.Command("apply"))
	}
	if err := refuseProblems(w, r); err != nil {
		return picked, err
	}
	all := topHistory(r)
	if all == nil && len(r.Files) == 0 {
		return picked, nil
	}
	var err error
	through := top.RoomBase()
	if all != nil {
		through = all.RoomTip
		r.Histories = r.Histories[:len(r.Histories)-1]
	} else if all, err = takeEmpty(ctx, w, top); err != nil {
		return picked, err
	}
	tree, err := treeOfWork(ctx, w, r, all, steps)
	if err != nil {
		return picked, err
	}
	one, err := squash.historyOf(ctx, all, tree)
	if err != nil {
		return picked, err
	}
	one.Part = &history.Part{Through: through}
	if host, err := all.ReadRefs(ctx); err != nil {
		return picked, err
	} else if doubt := all.DescribeDeparture(ctx, host); len(all.Commits) > 0 && doubt != "" && doubt != one.DescribeDeparture(ctx, host) {
		picked.Doubts = []string{doubt} // the one commit continues the base, whatever the room's did
	}
	r.Histories = append(r.Histories, one)
	r.Unseen = slices.DeleteFunc(r.Unseen, func(name string) bool { // all but files that the commit stops tracking
		return !slices.ContainsFunc(one.Net, func(c git.TreeChange) bool { return c.Path == name }) ||
			slices.ContainsFunc(r.Files, func(c changes.Change) bool { return c.Path == name })
	})
	takenIn, err := history.CommittedUserFiles(ctx, w, one)
	unshown := slices.DeleteFunc(slices.Clone(takenIn), func(name string) bool { return slices.Contains(r.TakenIn, name) })
	if len(unshown) > 0 {
		picked.Doubts = append(picked.Doubts, "the commit would also hold what you have not committed of "+text.List(unshown))
	}
	outsideSubmodules := func(name string) bool { return !relpath.IsCovered(w.Git.Submodules, name) }
	r.TakenIn = append(slices.DeleteFunc(r.TakenIn, outsideSubmodules), takenIn...)
	return picked, err
}

// takeEmpty returns the history of a room in which a review has found no commits, if that is still so.
func takeEmpty(ctx context.Context, w *store.Workspace, top store.Repo) (*history.History, error) {
	h, err := history.Take(ctx, w, top, false)
	if err == nil && len(h.Commits) > 0 && top.MayHaveCommits(h.RoomTip) {
		err = errors.New("the room has committed just now")
	}
	return h, err
}

// treeOfWork returns the tree of the room's last commit, with its files as the steps have them. What the room's git has
// stopped tracking, or ignores, stays out.
func treeOfWork(ctx context.Context, w *store.Workspace, r *review.Review, h *history.History, steps []*merge.Step) (string, error) {
	repo := store.RebaseRepo(h.Bare, h.Repo)
	work := &review.Review{}
	work.Files = slices.DeleteFunc(slices.Clone(r.Files), func(c changes.Change) bool { return c.MovedFrom != "" })
	if len(r.Unseen) > 0 && h.RoomTip != "" {
		tracked, err := repo.Entries(ctx, h.RoomTip)
		if err != nil {
			return "", err
		}
		work.Unseen = slices.DeleteFunc(slices.Clone(r.Unseen), func(name string) bool { return tracked[name] == "" })
	}
	commit, files, err := export.CommitFiles(ctx, w, work, h)
	if err != nil {
		return "", err
	}
	for _, s := range steps {
		if committed, ok := files[s.Path]; ok && committed != s.To {
			return "", fmt.Errorf("%s changed in the room just now", s.Path)
		}
	}
	return repo.TreeOf(ctx, commit)
}

// historyOf returns a history with one commit that leads from the room's base to a tree, or with none if that is no change.
func (squash Squash) historyOf(ctx context.Context, all *history.History, tree string) (*history.History, error) {
	author, authorErr := all.Git(ctx, "var", "GIT_AUTHOR_IDENT")
	committer, committerErr := all.Git(ctx, "var", "GIT_COMMITTER_IDENT")
	if authorErr != nil || committerErr != nil {
		return nil, store.Findingf("git does not know in whose name to commit; set user.name and user.email with git config")
	}
	parent, err := baseWithPicked(ctx, all)
	if err != nil {
		return nil, err
	}
	one := *all
	one.RoomTip = parent
	one.Commits = nil
	one.Skipped = map[string]bool{}
	if parent != all.RoomBase() {
		one.Skipped[parent] = true
	}
	if one.Net, err = all.Bare.Compare(ctx, parent, tree); err != nil {
		return nil, err
	}
	one.Touched = one.Net
	if len(one.Net) == 0 && parent != "" {
		return &one, nil
	}
	commit := rebase.Commit{
		Tree:      tree,
		Parents:   git.CommitsOf(parent),
		Author:    author,
		Committer: committer,
		Message:   strings.TrimSpace(squash.Message) + "\n",
	}
	one.RoomTip, err = store.RebaseRepo(all.Bare, all.Repo).StoreCommit(commit)
	one.Commits = []history.Commit{{ID: one.RoomTip, Subject: commit.Subject()}}
	return &one, err
}

// baseWithPicked returns the room's base, or one commit on it with those of the room's commits that the project has
// already. Measured from there, the squash does not make their changes a second time.
func baseWithPicked(ctx context.Context, h *history.History) (string, error) {
	base := h.RoomBase()
	if len(h.Skipped) == 0 || base == "" {
		return base, nil
	}
	plan := rebase.Plan{Tip: h.RoomTip, Since: h.Since, Base: base, Onto: base, Linear: true, Skip: map[string]bool{}}
	for _, commit := range h.IDs() {
		plan.Skip[commit] = true
	}
	repo := store.RebaseRepo(h.Bare, h.Repo)
	result, err := repo.Rewrite(ctx, plan)
	if err != nil || result.Conflict != nil {
		return base, err
	}
	tree, err := repo.TreeOf(ctx, result.Tip)
	if err != nil {
		return "", err
	}
	return repo.StoreTree(tree, "", base)
}
