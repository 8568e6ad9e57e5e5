package workspace

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/text"
)

// An Outlook is what an apply does besides copying the room's files.
type Outlook struct {
	Merged     []string   `json:"merged"` // the files that the user has changed too
	Conflicts  []Skip     `json:"conflicts"`
	Deliveries []Delivery `json:"branches"`
	// Doubts are why the apply takes a confirmation, apart from its call-outs.
	Doubts []string `json:"doubts,omitempty"`
}

// Outlook says what an apply of the work under review would do. It runs no filter of the user's.
func (w *Workspace) Outlook(ctx context.Context, r *Review) (Outlook, error) {
	var steps []*step
	var conflicts []Skip
	err := w.refuseRebasing()
	if err == nil && !w.traits.InPlace && w.anyContested(r.Changes) {
		if steps, err = w.freeze(ctx, r); err == nil {
			steps, conflicts, err = w.planChanges(ctx, steps, true)
		}
	}
	var landings []*landing
	if err == nil {
		landings, err = w.planLandings(ctx, r, landingOptions{})
	}
	o, outlookErr := w.outlook(ctx, r, steps, conflicts, landings)
	return o, errors.Join(err, outlookErr)
}

// refuseRebasing stops an apply while the room's files and commits are neither the old ones nor the new.
func (w *Workspace) refuseRebasing() error {
	for _, repo := range w.repos() {
		if w.isRebasing(repo) {
			return Findingf("%s; in %s, resolve its conflict and finish it with git rebase --continue, or end it with git rebase --abort",
				repo.about("the room is in the middle of a rebase"), w.command("run"))
		}
	}
	return nil
}

func (w *Workspace) isRebasing(r repo) bool {
	return w.inTree(w.gitOf(r)+"/rebase-merge") || w.inTree(w.gitOf(r)+"/rebase-apply")
}

func (w *Workspace) outlook(ctx context.Context, r *Review, steps []*step, conflicts []Skip, landings []*landing) (Outlook, error) {
	o := Outlook{Merged: []string{}, Conflicts: append([]Skip{}, conflicts...), Deliveries: []Delivery{}}
	for _, s := range steps {
		if s.merged() {
			o.Merged = append(o.Merged, s.Path)
		}
	}
	slices.Sort(o.Merged)
	for _, l := range landings {
		for _, c := range l.conflicts {
			if !slices.ContainsFunc(o.Conflicts, func(other Skip) bool { return other.Path == c.Path }) {
				o.Conflicts = append(o.Conflicts, c)
			}
		}
		if l.result.Conflict != nil {
			continue
		}
		doubts, err := w.doubtCommits(ctx, l, r, steps)
		if err != nil {
			return o, err
		}
		o.Deliveries, o.Doubts = append(o.Deliveries, l.delivery), append(o.Doubts, doubts...)
	}
	sortSkips(o.Conflicts)
	o.Doubts = slices.Concat(w.doubtBranches(ctx, r), o.Doubts, w.doubtConflicts(r))
	return o, context.Cause(ctx)
}

// doubtBranches names each repository of the project's that would get work which was made for another branch.
func (w *Workspace) doubtBranches(ctx context.Context, r *Review) (doubts []string) {
	if w.Git.Fingerprint == w.project.fingerprint(w.Git.Submodules) {
		return nil
	}
	for _, repo := range w.repos() {
		hasCommits := slices.ContainsFunc(r.histories, func(h *history) bool { return h.at == repo.at })
		hasFiles := !w.traits.InPlace && repo.holdsAny(r.Files)
		if repo.gitDir != "" && (hasCommits || hasFiles) && !repo.continues(ctx) {
			head := repo.valueOf(ctx, "HEAD")
			if branch, err := repo.git(ctx, "symbolic-ref", "--quiet", "HEAD"); err == nil {
				head = symbolic + branch
			}
			doubts = append(doubts, repo.about(repo.discontinuity(head)))
		}
	}
	return doubts
}

// doubtConflicts names the changes in which a conflict has been left as it was.
func (w *Workspace) doubtConflicts(r *Review) (doubts []string) {
	var marked, unresolved []string
	for _, c := range r.Files {
		if left, ok := w.Unresolved[c.Path]; ok {
			if same, _, _ := holds(w.own(), c.Path, left, noInfo); same {
				unresolved = append(unresolved, c.Path)
			}
		}
		if room, _ := w.own().ReadFile(c.Path, maxBase); countMarkers(room) > 0 { // a deletion or a link has none
			if project, _ := w.host.ReadFile(c.Path, maxBase); countMarkers(room) > countMarkers(project) {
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
