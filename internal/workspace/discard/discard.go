// Package discard throws away a room's work at some paths, and puts them back as the room was given them.
//
// [NewPlan] finds what differs, whether git ignores it or not, and [Run] carries the plan out. Discarding is how a user
// frees a full disk, so the plan needs no space and Run deletes before it writes. A discard of everything also resets
// the room's git.
package discard

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/merge"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// A Plan says how to put some paths back as the room was given them.
type Plan struct {
	Files []Difference `json:"discarded"`
	// Dropped holds the room's checked-out commit in each repository that is reset to the project's.
	Dropped []string `json:"dropped_commits"`
	// Committed says that the room has commits which stay, and may hold some of what is discarded.
	Committed bool             `json:"commits_stay"`
	Snapshot  string           `json:"snapshot,omitempty"` // has what was taken out of a direct room's project
	Left      []merge.Conflict `json:"kept"`               // what stays there, since it is the user's

	Paths   []string `json:"-"`
	differ  *Differ
	Changes changes.Set `json:"-"` // of a direct room
	Loose   []string    `json:"-"` // a direct room's new files that no diff shows, and that no snapshot can keep
}

// A ProjectDiscarder is a Mode whose changes are in the project, and have to be discarded there.
type ProjectDiscarder interface {
	// PlanProjectDiscard adds to a plan the files that differ at its paths.
	PlanProjectDiscard(ctx context.Context, plan *Plan) error
	// DiscardInProject carries out a plan that PlanProjectDiscard has made.
	DiscardInProject(ctx context.Context, plan *Plan) error
}

// A Noter is a Mode that keeps its own record of the paths in the tree.
type Noter interface {
	// NoteDiscarded is called when the files at and below the paths have been put back.
	NoteDiscarded(paths []string)
}

// NewPlan finds what differs at and below the paths. Except in a direct room, it needs no disk space.
func NewPlan(ctx context.Context, w *store.Workspace, paths []string) (*Plan, error) {
	if err := w.RefuseRunning(); err != nil {
		return nil, err
	}
	plan := &Plan{Files: []Difference{}, Dropped: []string{}, Left: []merge.Conflict{}, Paths: paths}
	if len(paths) == 0 {
		return plan, nil
	}
	for _, r := range w.Repos() {
		head, refs, _ := history.RoomRefs(ctx, w, r) // a broken .git has no commits
		if tip := git.ResolveHead(cmp.Or(rebasedHead(w, r), head), refs); r.IsNew(tip) && ResetsGit(w, paths) {
			plan.Dropped = append(plan.Dropped, tip)
		} else if r.IsNew(tip) {
			plan.Committed = plan.Committed || mayHaveCommitted(w, paths)
		}
	}
	if m, ok := w.Mode.(ProjectDiscarder); ok {
		return plan, m.PlanProjectDiscard(ctx, plan)
	}
	// A sparse tree learns the bases of what the room has removed only when it is compared.
	if w.Traits.Sparse {
		if _, err := changes.List(ctx, w); err != nil && !store.IsDiskFull(err) {
			return nil, err
		}
	}
	var err error
	if plan.differ, err = NewDiffer(w, paths); err != nil {
		return nil, err
	}
	differences, err := plan.differ.Differences(ctx, paths)
	plan.Files = append(plan.Files, differences...)
	return plan, err
}

// mayHaveCommitted reports whether the room's git, or the project's, tracks anything at or below the paths.
func mayHaveCommitted(w *store.Workspace, paths []string) bool {
	isSelected := func(name string) bool { return relpath.IsSelected(paths, name) }
	return len(history.RoomIndexed(w, isSelected)) > 0 || slices.ContainsFunc(xmaps.SortedKeys(w.Git.Tracked), isSelected)
}

// Run carries a plan out. It deletes before it writes, so that it works on a full disk.
func Run(ctx context.Context, w *store.Workspace, plan *Plan) error {
	if len(plan.Paths) == 0 {
		return nil
	}
	if m, ok := w.Mode.(ProjectDiscarder); ok {
		return store.WithRetryAdvice(w, "discard", m.DiscardInProject(ctx, plan))
	}
	var based []Difference
	for _, d := range plan.Files {
		if d.base.Base.Kind.IsFile() {
			based = append(based, d)
		}
		if err := clearAway(w, d); err != nil {
			return store.WithRetryAdvice(w, "discard", err)
		}
	}
	err := putBack(ctx, w, plan, based)
	if store.IsDiskFull(err) {
		for _, d := range based {
			if same, _, _ := content.Matches(w.Tree, d.Path, d.base.Base, content.NoInfo); !same {
				w.Tree.Overwrite(d.Path, nil) // emptied to free space; removing it would look like a deletion if this failed again
			}
		}
		err = putBack(ctx, w, plan, based)
	}
	if err == nil && ResetsGit(w, plan.Paths) {
		err = ResetGit(ctx, w)
	}
	if err == nil {
		maps.DeleteFunc(w.Unresolved, func(name string, _ content.Digest) bool { return relpath.IsSelected(plan.Paths, name) })
		err = w.SaveAndPrune()
	}
	return store.WithRetryAdvice(w, "discard", err)
}
