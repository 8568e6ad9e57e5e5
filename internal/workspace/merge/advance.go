package merge

import (
	"context"
	"slices"

	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/store"
)

// RoomChanges returns the room's changes, as look finds them, for a review or a replay. It first advances the base to
// the project's commits that the room has taken in, and brings the room's files into the form that the user's filters
// give them. It looks again after each of these that changes anything.
func RoomChanges(ctx context.Context, w *store.Workspace, look func(context.Context) (changes.Set, error)) (changes.Set, error) {
	changed, err := look(ctx)
	if err != nil {
		return changed, err
	}
	advanced, err := advanceBases(ctx, w)
	if advanced && err == nil {
		changed, err = look(ctx)
	}
	if err != nil {
		return changed, err
	}
	rewrites, leftOut, err := planSmudge(ctx, w, changed.Files)
	if len(rewrites) > 0 && err == nil {
		if err = RewriteAll(w, rewrites); err == nil {
			changed, err = look(ctx)
		}
	}
	for _, s := range leftOut {
		changed.Files = slices.DeleteFunc(changed.Files, func(c changes.Change) bool { return c.Path == s.Path })
		if s.Reason != "" {
			changed.Skipped = append(changed.Skipped, s)
		}
	}
	return changed, err
}

// advanceBases moves each base up to the newest commit of the project's that the room's HEAD has, after the room has
// pulled, or finished a rebase. What it has resolved there would otherwise be a conflict again.
func advanceBases(ctx context.Context, w *store.Workspace) (advanced bool, err error) {
	for _, r := range w.Repos() {
		h, commit := newerBase(ctx, w, r)
		if commit == "" {
			continue
		}
		// Files that are edited in place follow the project, whatever the room has checked out.
		if !w.Traits.EditsProject {
			if err := advanceFiles(ctx, w, h, commit); err != nil {
				return false, err
			}
		}
		r.Last = commit
		r.Agreed, r.Onto = "", ""
		w.ManifestChanged = true
		advanced = true
	}
	return advanced, context.Cause(ctx)
}

// newerBase returns the newest commit of the project's that the room's HEAD has, if that is not the base already.
// Otherwise commit is "".
func newerBase(ctx context.Context, w *store.Workspace, r store.Repo) (h *history.History, commit string) {
	head, refs, err := history.RoomRefs(ctx, w, r)
	if err != nil || r.GitDir == "" {
		return nil, ""
	}
	if tip := git.ResolveHead(head, refs); tip == r.RoomBase() || !git.IsObjectName(tip) || history.RoomIsBusy(w, r) {
		return nil, ""
	}
	project := r.CommitAt(ctx, "HEAD")
	if project == r.ProjectBase() && r.Onto == "" {
		return nil, ""
	}
	if h, err = history.Take(ctx, w, r, false); err != nil { // a review reports that
		return nil, ""
	}
	base := r.ProjectBase()
	if r.Onto != "" && r.Onto != base && h.Bare.Reaches(ctx, r.Onto, h.RoomTip) {
		// A room that has aborted a rebase onto an older commit has that too, below its base.
		aborted := base != "" && h.Bare.Reaches(ctx, r.Onto, r.RoomBase()) && h.Bare.Reaches(ctx, r.RoomBase(), h.RoomTip)
		if !aborted {
			base, commit = r.Onto, r.Onto
		}
	}
	shared, _ := git.Output(h.Bare.Git(ctx, "merge-base", project, h.RoomTip)) // they may have none
	if shared != "" && shared != base && (base == "" || h.Bare.Reaches(ctx, base, shared)) {
		commit = shared
	}
	return h, commit
}

// advanceFiles merges into the base's files the changes that lead from the base's commit to another. A file stays as it
// is if the change does not merge with an uncommitted edit of the user's.
func advanceFiles(ctx context.Context, w *store.Workspace, h *history.History, commit string) error {
	changed, err := h.Bare.Compare(ctx, h.ProjectBase(), commit)
	if h.Agreed != "" && h.Bare.HasObject(ctx, h.Agreed) {
		changed, err = h.Bare.Compare(ctx, h.Agreed, commit)
	}
	if err != nil {
		return err
	}
	before, after := map[string]git.Blob{}, map[string]git.Blob{}
	for _, c := range changed {
		name := h.At + c.Path
		if !relpath.IsCovered(w.Hidden, name) && (!w.Traits.Sparse || w.Files[name].Watched() || w.TreeHasFile(name)) {
			before[c.Path], after[c.Path] = git.ParseBlob(c.Old), git.ParseBlob(c.New)
		}
	}
	from, err := history.CheckOutBlobs(ctx, w, h.Repo, h.Bare, before, true)
	if err != nil {
		return err
	}
	to, err := history.CheckOutBlobs(ctx, w, h.Repo, h.Bare, after, true)
	if err != nil {
		return err
	}
	for path, target := range to {
		old := w.Files[h.At+path]
		if err := w.Contents().Fetch(ctx, old.File()); err != nil {
			return err
		}
		base, clean, err := Files(ctx, w, from[path], target, old.File())
		if err != nil {
			return err
		}
		// The user may no longer have the edit that does not merge.
		if dropped, _, _ := content.Matches(w.Host, h.At+path, target, content.NoInfo); !clean && dropped {
			base, clean = target, true
		}
		if clean && base != old.File() {
			w.SetBase(h.At+path, store.Entry{Base: base, Forced: old.Forced})
		}
	}
	return nil
}
