// Package unapplied finds the work that would be lost if a room were removed: changes, commits and snapshots that have
// not been applied, and that no export still holds.
package unapplied

import (
	"context"
	"errors"
	"fmt"

	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/export"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/review"
	"github.com/agent-room/room/internal/workspace/store"
)

// Describe describes the work that only the room has and how to get it out, or returns "". list formats names for the
// message.
func Describe(ctx context.Context, w *store.Workspace, list func([]string) string) (string, error) {
	found, err := changes.List(ctx, w)
	if err != nil {
		return "", err
	}
	held, err := export.FindHeldWork(ctx, w)
	if err != nil {
		return "", err
	}
	// For this call, a commit counts as exported only if an export still holds it.
	recorded := w.Git.Exported
	w.Git.Exported = held.Commits
	defer func() { w.Git.Exported = recorded }()
	var files, skipped []string
	for _, f := range found.Files {
		if !held.HoldsFile(w.OwnView(), f.Path) {
			files = append(files, f.Path)
		}
	}
	for _, s := range found.Skipped {
		if s.Reason != changes.ReasonSpecial {
			skipped = append(skipped, s.Path)
		}
	}
	// Files that were changed in place are safe in the project.
	if w.Traits.EditsProject {
		files, skipped = nil, nil
	}
	switch {
	case len(files) > 0:
		return fmt.Sprintf("unapplied work (%s); take it with %s", list(files), w.Command("apply")), nil
	case len(skipped) > 0:
		return fmt.Sprintf("files that cannot be applied (%s); copy them from %s", list(skipped), store.TreePath(w.Dir)), nil
	}
	if work := changes.UnappliedWorkTree(ctx, w, list); work != "" {
		return work, nil
	}
	return describeCommits(ctx, w, list)
}

// describeCommits is the part of Describe that looks at the room's repositories.
func describeCommits(ctx context.Context, w *store.Workspace, list func([]string) string) (string, error) {
	var commits, refs []string
	for _, r := range w.Repos() {
		head, all, err := history.RoomRefs(ctx, w, r)
		if errors.Is(err, git.ErrUnreadable) && history.HasObjects(w, r) {
			return fmt.Sprintf("a repository that cannot be read and may hold commits (%s): %v", list([]string{r.DotGit()}), err), nil
		} else if err != nil {
			continue
		}
		own, elsewhere := review.UnappliedHistory(ctx, w, r, head, all, true)
		commits = append(commits, own...)
		refs = append(refs, elsewhere...)
	}
	switch {
	case len(commits) > 0:
		return fmt.Sprintf("unapplied commits (%s); take them with %s", list(commits), w.Command("apply")), nil
	case len(refs) > 0:
		return fmt.Sprintf("work that is not checked out (%s); merge or pop it in %s and then apply, or save it with %s",
			list(refs), w.Command("run"), w.Command("export", "--bundle", "FILE")), nil
	}
	return "", context.Cause(ctx) // refs that were not read to the end look like none
}
