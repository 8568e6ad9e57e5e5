package review

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/merge"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// A Review is the work of a room that a diff shows, or that an apply or export takes.
type Review struct {
	changes.Set
	Commits []history.Commit `json:"commits"`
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
	Histories []*history.History `json:"-"` // submodules first
}

func (r *Review) IsWhole() bool { return len(r.paths) == 0 }

// New gathers the changes at the paths. With no paths, it gathers all, and the commits.
func New(ctx context.Context, w *store.Workspace, paths []string) (*Review, error) {
	changes, err := merge.RoomChanges(ctx, w, func(ctx context.Context) (changes.Set, error) { return changes.ListAt(ctx, w, paths) })
	if slices.Contains(paths, ".") {
		paths = nil
	}
	r := &Review{Set: changes.Select(paths), paths: paths, Commits: []history.Commit{}, Unseen: []string{}, Problems: []string{}, Elsewhere: []string{}}
	if err != nil || !r.IsWhole() {
		return r, err
	}
	for _, repo := range slices.Backward(w.Repos()) {
		head, refs, unreadable := history.RoomRefs(ctx, w, repo)
		if unreadable != nil {
			r.Problems = append(r.Problems, history.RefsProblem(w, repo, unreadable)...)
			continue
		}
		if !history.IsRebasing(w, repo) { // or its branch would be one
			_, elsewhere := UnappliedHistory(ctx, w, repo, head, refs, false)
			r.Elsewhere = append(r.Elsewhere, elsewhere...)
		}
		tip := git.ResolveHead(head, refs)
		if repo.At != "" && git.IsObjectName(tip) && tip != repo.RoomBase() {
			r.Repointed = append(r.Repointed, repo.Name())
		}
		if !repo.MayHaveCommits(tip) {
			continue
		}
		h, err := history.Take(ctx, w, repo, false)
		if err == nil && repo.GitDir == "" {
			err = errors.New("the project's repository is not there to take them")
		}
		switch {
		case err != nil:
			r.Problems = append(r.Problems, repo.MessagePrefix(fmt.Sprintf("the room's commits cannot be taken: %.500s", err)))
		case len(h.Commits) > 0:
			r.Histories, r.Commits, r.Unseen = append(r.Histories, h), append(r.Commits, h.Commits...), append(r.Unseen, unseen(ctx, w, h, r.Files)...)
			r.Repointed = slices.DeleteFunc(r.Repointed, func(name string) bool { return name == repo.Name() })
			takenIn, err := history.CommittedUserFiles(ctx, w, h)
			if r.TakenIn = append(r.TakenIn, takenIn...); err != nil {
				return r, err
			}
		case repo.IsNew(tip): // it has gone back to one that the project has
			xmaps.Mark(&repo.Delivered, tip)
			delete(repo.Offered, tip)
			w.ManifestChanged = true
		}
	}
	return r, context.Cause(ctx)
}

func EditNotes(w *store.Workspace, edit func(*store.Notes)) error {
	n, err := w.ReadNotes()
	if err != nil {
		return err
	}
	edit(&n)
	return store.WriteGob(w, store.NotesFile, n)
}

func (r *Review) Covers(name string) bool { return relpath.IsSelected(r.paths, name) }

// NoteReviewed records that the user is being shown a diff.
func NoteReviewed(w *store.Workspace, r *Review, d *Diff) error {
	return EditNotes(w, func(n *store.Notes) {
		maps.DeleteFunc(n.Reviewed, func(name string, _ content.Digest) bool { return r.Covers(name) })
		maps.Copy(n.Reviewed, d.Shown)
		if n.Looked = true; r.IsWhole() {
			n.Commits = nil
		}
		for _, c := range r.Commits {
			xmaps.Mark(&n.Commits, c.ID)
		}
	})
}

func NoteApplied(w *store.Workspace, r *Review) error {
	return EditNotes(w, func(n *store.Notes) {
		maps.DeleteFunc(n.Reviewed, func(name string, _ content.Digest) bool { return r.Covers(name) })
		if r.IsWhole() && len(r.Files)+len(r.Commits) > 0 {
			for _, id := range w.Line {
				xmaps.Mark(&n.Taken, id)
			}
		}
	})
}

// Unreviewed lists what an apply of these contents would take, or lack, that the last diff did not show so.
// If there has been no diff, that is everything, or with withoutReview nothing.
func Unreviewed(w *store.Workspace, r *Review, frozen map[string]content.Digest, withoutReview bool) ([]string, error) {
	n, err := w.ReadNotes()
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
		if _, changed := frozen[name]; !changed && r.Covers(name) && shown != w.Files[name].File() {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	for _, c := range r.Commits {
		if !n.Commits[c.ID] {
			names = append(names, "commit "+git.ShortRef(c.ID))
		}
	}
	return names, nil
}

// StoreChanges stores the room's version of each change, and gives the steps to it. One that a running room
// has taken away meanwhile moves to the skipped ones.
func StoreChanges(ctx context.Context, w *store.Workspace, r *Review) ([]*merge.Step, error) {
	var steps []*merge.Step
	for _, c := range slices.Concat(r.Files, r.Agreed) {
		old := w.Files[c.Path]
		steps = append(steps, &merge.Step{Effect: store.Effect{Path: c.Path, Old: old}, Change: c, From: old.File()})
	}
	indexed := sync.OnceValue(func() map[string]bool { return history.RoomIndexed(w, func(string) bool { return true }) })
	if err := store.WithProgress(ctx, w, "reading", steps, func(s *merge.Step) (err error) {
		for attempts := 5; s.Change.Status != changes.Deleted && attempts > 0; attempts-- {
			to, info, storeErr := w.Contents().Add(w.OwnView(), s.Path)
			if err = storeErr; err == nil {
				s.To, s.NewPerm, s.New = to, info.Mode.Perm()&^0o022|0o600, store.Entry{Base: to, Room: content.SettledInfo(info), Forced: s.Change.Forced && indexed()[s.Path]}
				break
			}
		}
		if scan.IsSkippable(err) {
			s.Change.Status, err = "", nil
		}
		return err
	}); err != nil {
		return nil, err
	}
	gone := map[string]bool{}
	for _, s := range steps {
		if gone[s.Path] = s.Change.Status == "" || s.From == s.To; s.Change.Status == "" {
			r.Skipped = append(r.Skipped, scan.SkipFor(s.Path, content.ErrUnstable))
		}
	}
	r.Files = slices.DeleteFunc(r.Files, func(c changes.Change) bool { return gone[c.Path] })
	return slices.DeleteFunc(steps, func(s *merge.Step) bool { return gone[s.Path] }), nil
}

// unseen lists the files that the commits hold otherwise than the room's tree, which is what a diff
// shows: in the end, or for a while if they then take the change back.
func unseen(ctx context.Context, w *store.Workspace, h *history.History, changes []changes.Change) []string {
	seen, listed := map[string]bool{}, map[string]bool{}
	for _, c := range changes {
		listed[c.Path] = true
	}
	for _, c := range h.Net {
		name, b := h.At+c.Path, git.ParseBlob(c.New)
		seen[c.Path] = history.SameBlob(ctx, w, h.Repo, w.View(), name, b) && (listed[name] || history.SameBlob(ctx, w, h.Repo, w.Host, name, b))
	}
	names := map[string]bool{}
	for _, c := range h.Touched {
		if !seen[c.Path] {
			names[h.At+c.Path] = true
		}
	}
	return xmaps.SortedKeys(names)
}

// UnappliedHistory lists the commit that is checked out, if asked and if it is new, and the refs whose
// commits neither it nor the project's include.
func UnappliedHistory(ctx context.Context, w *store.Workspace, r store.Repo, head string, all map[string]string, checkedOut bool) (commits, refs []string) {
	tip, stranded := git.ResolveHead(head, all), r.StrandedRefs(head, history.WithStashes(w, r, all))
	inWorkTrees := history.WorkTreeRefs(w, r) // which are named with their files
	stranded = slices.DeleteFunc(stranded, func(name string) bool { return inWorkTrees[name] })
	own := checkedOut && r.IsNew(tip) && !r.Exported[tip] && !git.IsPushed(tip, all)
	if !own && len(stranded) == 0 {
		return nil, nil
	}
	h, err := history.Take(ctx, w, r, true)
	if own && (err != nil || len(h.Commits) > 0) {
		commits = append(commits, r.At+git.ShortRef(tip))
	}
	safe := slices.Concat(r.KnownCommits(), xmaps.SortedKeys(r.Exported))
	if git.IsObjectName(tip) {
		safe = append(safe, tip)
	}
	for _, name := range stranded {
		if err != nil || !h.Bare.Reaches(ctx, all[name], safe...) {
			refs = append(refs, r.At+name)
		}
	}
	return commits, refs
}
