package workspace

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// A Review is the work of a room that a diff shows, or that an apply or export takes.
type Review struct {
	Changes
	Commits []Commit `json:"commits"`
	// Unseen holds the files of which the commits have another version than the room's tree, and so than a diff.
	Unseen []string `json:"committed_differently"`
	// Problems says why there are commits that cannot be taken.
	Problems []string `json:"problems"`

	paths     []string
	histories []*history // submodules first
}

func (r *Review) whole() bool { return len(r.paths) == 0 }

// Review gathers the changes at the paths. With no paths, it gathers all, and the commits.
func (w *Workspace) Review(ctx context.Context, paths []string) (*Review, error) {
	changes, err := w.Changes(ctx)
	if slices.Contains(paths, ".") {
		paths = nil
	}
	r := &Review{Changes: changes.Select(paths), paths: paths, Commits: []Commit{}, Unseen: []string{}, Problems: []string{}}
	if err != nil || !r.Committed || !r.whole() {
		return r, err
	}
	for _, repo := range slices.Backward(w.repos()) {
		if head, refs, _ := w.roomRefs(ctx, repo); !repo.isNew(resolve(head, refs)) {
			continue
		}
		h, err := w.history(ctx, repo, false)
		var unseen []string
		if err == nil && repo.gitDir == "" {
			err = errors.New("the project's repository is not there to take them")
		} else if err == nil {
			unseen, err = w.unseen(ctx, h)
		}
		if err != nil {
			r.Problems = append(r.Problems, repo.about(fmt.Sprintf("the room's commits cannot be taken: %.500s", err)))
		} else if len(h.commits) > 0 {
			r.histories, r.Commits, r.Unseen = append(r.histories, h), append(r.Commits, h.commits...), append(r.Unseen, unseen...)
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
	Taken    time.Time          // when all the work was last applied or exported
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

func (r *Review) covers(name string) bool {
	return r.whole() || slices.ContainsFunc(r.paths, func(p string) bool { return Within(name, p) })
}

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
			n.Taken = time.Now()
		}
	})
}

// unreviewed lists what an apply of these contents would take, or lack, that the last diff did not show so.
func (w *Workspace) unreviewed(r *Review, frozen map[string]content) ([]string, error) {
	n, err := w.readNotes()
	if err != nil || !n.Looked {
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

// Unapplied describes the work that only the room has and how to get it out, or gives "".
func (w *Workspace) Unapplied(ctx context.Context, list func([]string) string) (string, error) {
	changes, err := w.Changes(ctx)
	n, notesErr := w.readNotes()
	if err = errors.Join(err, notesErr); err != nil {
		return "", err
	}
	var files, skipped []string
	for _, f := range changes.Files {
		exported, ok := n.Exported[f.Path]
		if same, info, _ := holds(w.own(), f.Path, exported, noInfo); !ok || !same && (exported.Kind != absent || kindOf(info.Mode).isFile()) {
			files = append(files, f.Path)
		}
	}
	for _, s := range changes.Skipped {
		if s.Reason != reasonSpecial {
			skipped = append(skipped, s.Path)
		}
	}
	if w.config.Mode == Direct { // they are in the project
		files, skipped = nil, nil
	}
	switch {
	case len(files) > 0:
		return fmt.Sprintf("unapplied work (%s); take it with %s", list(files), w.command("apply")), nil
	case len(skipped) > 0:
		return fmt.Sprintf("files that cannot be applied (%s); copy them from %s", list(skipped), Tree(w.dir)), nil
	}
	switch commits, refs := w.unappliedHistory(ctx); {
	case len(commits) > 0:
		return fmt.Sprintf("unapplied commits (%s); take them with %s", list(commits), w.command("apply")), nil
	case len(refs) > 0:
		return fmt.Sprintf("work that is not checked out (%s); merge or pop it in %s and then apply, or save it with %s", list(refs), w.command("run"), w.command("export", "--bundle", "FILE")), nil
	}
	return "", nil
}

// unappliedHistory lists the commits that are checked out and new, and the refs whose commits neither they nor the project's include.
func (w *Workspace) unappliedHistory(ctx context.Context) (commits, refs []string) {
	for _, r := range w.repos() {
		head, all, err := w.roomRefs(ctx, r)
		tip, stranded := resolve(head, all), r.stranded(head, all)
		own := r.isNew(tip) && !r.Exported[tip] && !slices.ContainsFunc(sortedKeys(all), func(name string) bool {
			return all[name] == tip && strings.HasPrefix(name, "refs/remotes/") // it has been pushed
		})
		if err != nil || !own && len(stranded) == 0 {
			continue
		}
		h, err := w.history(ctx, r, true)
		if own && (err != nil || len(h.commits) > 0) {
			commits = append(commits, r.at+shortRef(tip))
		}
		for _, name := range stranded {
			if err != nil || !h.bare.reaches(ctx, all[name], slices.Concat(r.known(), sortedKeys(r.Exported), slices.DeleteFunc([]string{tip}, func(s string) bool { return !isObjectName(s) }))...) {
				refs = append(refs, r.at+name)
			}
		}
	}
	return commits, refs
}
