package review

import (
	"maps"
	"slices"

	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// EditNotes reads the room's notes, calls edit on them, and writes them back.
func EditNotes(w *store.Workspace, edit func(*store.Notes)) error {
	n, err := w.ReadNotes()
	if err != nil {
		return err
	}
	edit(&n)
	return store.WriteGob(w, store.NotesFile, n)
}

// NoteReviewed records that the user is being shown a diff.
func NoteReviewed(w *store.Workspace, r *Review, d *Diff) error {
	return EditNotes(w, func(n *store.Notes) {
		maps.DeleteFunc(n.Reviewed, func(name string, _ content.Digest) bool { return r.Covers(name) })
		maps.Copy(n.Reviewed, d.Shown)
		n.Looked = true
		if r.IsWhole() {
			n.Commits = nil
		}
		for _, c := range r.Commits {
			xmaps.Mark(&n.Commits, c.ID)
		}
	})
}

// NoteApplied forgets what diffs showed of work that has now been applied. After a whole apply, it marks the snapshots
// that led to the work as taken.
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

// Unreviewed lists the files and commits that an apply would take, or lack, and that the last diff did not show so.
// stored has the content that the apply would write at each path. If there has been no diff, everything is unreviewed,
// or with withoutReview nothing.
func Unreviewed(w *store.Workspace, r *Review, stored map[string]content.Digest, withoutReview bool) ([]string, error) {
	n, err := w.ReadNotes()
	if err != nil || !n.Looked && withoutReview {
		return nil, err
	}
	var names []string
	for _, c := range r.Files {
		if shown, ok := n.Reviewed[c.Path]; !ok || shown != stored[c.Path] {
			names = append(names, c.Path)
		}
	}
	for name, shown := range n.Reviewed {
		if _, changed := stored[name]; !changed && r.Covers(name) && shown != w.Files[name].File() {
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
