package apply

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/merge"
	"github.com/agent-room/room/internal/workspace/review"
	"github.com/agent-room/room/internal/workspace/store"
)

// An Outlook is what an apply does besides copying the room's files.
type Outlook struct {
	Merged     []string         `json:"merged"` // the files that the user has changed too
	Conflicts  []merge.Conflict `json:"conflicts"`
	Deliveries []Delivery       `json:"branches"`
	// Doubts are why the apply takes a confirmation, apart from its call-outs.
	Doubts []string `json:"doubts,omitempty"`
}

// Preview says what an apply of the work under review would do. It runs no filter of the user's.
func Preview(ctx context.Context, w *store.Workspace, r *review.Review) (Outlook, error) {
	var steps []*merge.Step
	var conflicts []merge.Conflict
	err := refuseRebasing(w)
	if err == nil && !w.Traits.InPlace && merge.AnyContested(w, r.Set) {
		if steps, err = review.StoreChanges(ctx, w, r); err == nil {
			steps, conflicts, err = merge.PlanChanges(ctx, w, steps, true)
		}
	}
	var landings []*landing
	if err == nil {
		landings, err = planLandings(ctx, w, r, landingOptions{})
	}
	o, outlookErr := outlook(ctx, w, r, steps, conflicts, landings)
	return o, errors.Join(err, outlookErr)
}

// refuseRebasing stops an apply while the room's files and commits are neither the old ones nor the new.
func refuseRebasing(w *store.Workspace) error {
	for _, repo := range w.Repos() {
		if history.IsRebasing(w, repo) {
			return store.Findingf("%s; in %s, resolve its conflict and finish it with git rebase --continue, or end it with git rebase --abort",
				repo.MessagePrefix("the room is in the middle of a rebase"), w.Command("run"))
		}
	}
	return nil
}

func outlook(ctx context.Context, w *store.Workspace, r *review.Review, steps []*merge.Step, conflicts []merge.Conflict, landings []*landing) (Outlook, error) {
	o := Outlook{Merged: []string{}, Conflicts: append([]merge.Conflict{}, conflicts...), Deliveries: []Delivery{}}
	for _, s := range steps {
		if s.IsMerged() {
			o.Merged = append(o.Merged, s.Path)
		}
	}
	slices.Sort(o.Merged)
	for _, l := range landings {
		for _, c := range l.conflicts {
			if !slices.ContainsFunc(o.Conflicts, func(other merge.Conflict) bool { return other.Path == c.Path }) {
				o.Conflicts = append(o.Conflicts, c)
			}
		}
		if l.result.Conflict != nil {
			continue
		}
		doubts, err := doubtCommits(ctx, w, l, r, steps)
		if err != nil {
			return o, err
		}
		o.Deliveries, o.Doubts = append(o.Deliveries, l.delivery), append(o.Doubts, doubts...)
	}
	merge.SortConflicts(o.Conflicts)
	o.Doubts = slices.Concat(doubtBranches(ctx, w, r), o.Doubts, doubtConflicts(w, r))
	return o, context.Cause(ctx)
}

// doubtBranches names each repository of the project's that would get work which was made for another branch.
func doubtBranches(ctx context.Context, w *store.Workspace, r *review.Review) (doubts []string) {
	if w.Git.Fingerprint == w.Project.Fingerprint(w.Git.Submodules) {
		return nil
	}
	for _, repo := range w.Repos() {
		hasCommits := slices.ContainsFunc(r.Histories, func(h *history.History) bool { return h.At == repo.At })
		hasFiles := !w.Traits.InPlace && changes.AnyInRepo(repo, r.Files)
		if repo.GitDir != "" && (hasCommits || hasFiles) && !history.ContinuesBase(ctx, repo) {
			head := repo.CommitAt(ctx, "HEAD")
			if branch, err := repo.Git(ctx, "symbolic-ref", "--quiet", "HEAD"); err == nil {
				head = git.SymbolicPrefix + branch
			}
			doubts = append(doubts, repo.MessagePrefix(history.DescribeDiscontinuity(repo, head)))
		}
	}
	return doubts
}

// doubtConflicts names the changes in which a conflict has been left as it was.
func doubtConflicts(w *store.Workspace, r *review.Review) (doubts []string) {
	var marked, unresolved []string
	for _, c := range r.Files {
		if left, ok := w.Unresolved[c.Path]; ok {
			if same, _, _ := content.Matches(w.OwnView(), c.Path, left, content.NoInfo); same {
				unresolved = append(unresolved, c.Path)
			}
		}
		if room, _ := w.OwnView().ReadFile(c.Path, content.MaxBaseSize); countMarkers(room) > 0 { // a deletion or a link has none
			if project, _ := w.Host.ReadFile(c.Path, content.MaxBaseSize); countMarkers(room) > countMarkers(project) {
				marked = append(marked, c.Path)
			}
		}
	}
	if len(marked) > 0 {
		doubts = append(doubts, "conflict markers are still in "+text.List(marked))
	}
	if len(unresolved) > 0 {
		doubts = append(doubts, fmt.Sprintf("a sync left a conflict at %s, and the room's version would take the place of yours", text.List(unresolved)))
	}
	return doubts
}

// countMarkers counts the lines that begin or end a conflict.
func countMarkers(file []byte) (count int) {
	for _, sign := range []string{"<", ">"} {
		marker := []byte(strings.Repeat(sign, 7) + " ")
		if count += bytes.Count(file, append([]byte("\n"), marker...)); bytes.HasPrefix(file, marker) {
			count++
		}
	}
	return count
}
