package workspace

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// A Review is the work of a room that a diff shows, or that an apply or export takes.
type Review struct {
	Changes
	Commits []Commit `json:"commits"`
	// Unseen holds the files of which the commits have another version than the room's tree, and so than a diff.
	Unseen []string `json:"committed_differently"`
	// TakenIn holds the user's uncommitted files that the commits include.
	TakenIn []string `json:"taken_in,omitempty"`
	// Problems says why there are commits that cannot be taken.
	Problems []string `json:"problems"`
	// Elsewhere names the room's branches, tags and stash that hold work which is not checked out.
	Elsewhere []string `json:"not_checked_out"`
	// Repointed names the submodules in which the room has checked out another of their own commits.
	Repointed []string `json:"-"`

	paths     []string
	histories []*history // submodules first
}

func (r *Review) whole() bool { return len(r.paths) == 0 }

// Review gathers the changes at the paths. With no paths, it gathers all, and the commits.
func (w *Workspace) Review(ctx context.Context, paths []string) (*Review, error) {
	changes, err := w.work(ctx, func(ctx context.Context) (Changes, error) { return w.changesAt(ctx, paths) })
	if slices.Contains(paths, ".") {
		paths = nil
	}
	r := &Review{Changes: changes.Select(paths), paths: paths, Commits: []Commit{}, Unseen: []string{}, Problems: []string{}, Elsewhere: []string{}}
	if err != nil || !r.whole() {
		return r, err
	}
	for _, repo := range slices.Backward(w.repos()) {
		head, refs, unreadable := w.roomRefs(ctx, repo)
		if unreadable != nil {
			r.Problems = append(r.Problems, w.refsProblem(repo, unreadable)...)
			continue
		}
		if !w.isRebasing(repo) { // or its branch would be one
			_, elsewhere := w.unappliedHistory(ctx, repo, head, refs, false)
			r.Elsewhere = append(r.Elsewhere, elsewhere...)
		}
		tip := resolve(head, refs)
		if repo.at != "" && isObjectName(tip) && tip != repo.roomBase() {
			r.Repointed = append(r.Repointed, repo.name())
		}
		if !repo.mayHaveCommits(tip) {
			continue
		}
		h, err := w.history(ctx, repo, false)
		if err == nil && repo.gitDir == "" {
			err = errors.New("the project's repository is not there to take them")
		}
		switch {
		case err != nil:
			r.Problems = append(r.Problems, repo.about(fmt.Sprintf("the room's commits cannot be taken: %.500s", err)))
		case len(h.commits) > 0:
			r.histories, r.Commits, r.Unseen = append(r.histories, h), append(r.Commits, h.commits...), append(r.Unseen, w.unseen(ctx, h, r.Files)...)
			r.Repointed = slices.DeleteFunc(r.Repointed, func(name string) bool { return name == repo.name() })
			takenIn, err := w.takenIn(ctx, h)
			if r.TakenIn = append(r.TakenIn, takenIn...); err != nil {
				return r, err
			}
		case repo.isNew(tip): // it has gone back to one that the project has
			mark(&repo.Delivered, tip)
			delete(repo.Offered, tip)
			w.learned = true
		}
	}
	return r, context.Cause(ctx)
}

const notesFile = "notes"

// notes is what the user has already seen or taken of the room's work.
type notes struct {
	Looked   bool               // there has been a diff
	Reviewed map[string]content // each change as a diff last showed it
	Commits  map[string]bool    // those that it listed
	Exported map[string]content // each change as it was last exported
	Commit   string             // which holds them, if one does
	RoomTip  string             // the room's own commit that it was made from
	Export   string             // where that went: a path, or a branch's ref
	Taken    map[string]bool    // the snapshots that led to work which was applied, or with false exported
}

func (w *Workspace) readNotes() (n notes, err error) {
	_, err = readGob(w, notesFile, &n)
	ensure(&n.Reviewed)
	ensure(&n.Exported)
	return n, err
}

func (w *Workspace) editNotes(edit func(*notes)) error {
	n, err := w.readNotes()
	if err != nil {
		return err
	}
	edit(&n)
	return writeGob(w, notesFile, n)
}

func (r *Review) covers(name string) bool { return selected(r.paths, name) }

// NoteReviewed records that the user is being shown a diff.
func (w *Workspace) NoteReviewed(r *Review, d *Diff) error {
	return w.editNotes(func(n *notes) {
		maps.DeleteFunc(n.Reviewed, func(name string, _ content) bool { return r.covers(name) })
		maps.Copy(n.Reviewed, d.shown)
		if n.Looked = true; r.whole() {
			n.Commits = nil
		}
		for _, c := range r.Commits {
			mark(&n.Commits, c.ID)
		}
	})
}

func (w *Workspace) noteApplied(r *Review) error {
	return w.editNotes(func(n *notes) {
		maps.DeleteFunc(n.Reviewed, func(name string, _ content) bool { return r.covers(name) })
		if r.whole() && len(r.Files)+len(r.Commits) > 0 {
			for _, id := range w.Line {
				mark(&n.Taken, id)
			}
		}
	})
}

// unreviewed lists what an apply of these contents would take, or lack, that the last diff did not show so.
// If there has been no diff, that is everything, or with withoutReview nothing.
func (w *Workspace) unreviewed(r *Review, frozen map[string]content, withoutReview bool) ([]string, error) {
	n, err := w.readNotes()
	if err != nil || !n.Looked && withoutReview {
		return nil, err
	}
	var names []string
	for _, c := range r.Files {
		if shown, ok := n.Reviewed[c.Path]; !ok || shown != frozen[c.Path] {
			names = append(names, c.Path)
		}
	}
	for name, shown := range n.Reviewed {
		if _, changed := frozen[name]; !changed && r.covers(name) && shown != w.Files[name].file() {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	for _, c := range r.Commits {
		if !n.Commits[c.ID] {
			names = append(names, "commit "+shortRef(c.ID))
		}
	}
	return names, nil
}
