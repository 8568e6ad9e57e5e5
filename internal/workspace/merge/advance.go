package merge

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/objects"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
)

// RoomChanges looks at the room's changes for a review or a replay. It first brings the base up to what the room has itself
// taken of the project's, and the room's files into the form that the user's filters give them.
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
		if !w.Traits.InPlace {
			if err := advanceFiles(ctx, w, h, commit); err != nil {
				return false, err
			}
		}
		r.Last, r.Agreed, r.Onto = commit, "", ""
		advanced, w.ManifestChanged = true, true
	}
	return advanced, context.Cause(ctx)
}

func newerBase(ctx context.Context, w *store.Workspace, r store.Repo) (h *history.History, commit string) {
	head, refs, err := history.RoomRefs(ctx, w, r)
	if tip := git.ResolveHead(head, refs); err != nil || r.GitDir == "" || tip == r.RoomBase() || !git.IsObjectName(tip) || history.RoomIsBusy(w, r) {
		return nil, ""
	}
	project := r.CommitAt(ctx, "HEAD")
	if project == r.ProjectBase() && r.Onto == "" {
		return nil, ""
	}
	if h, err = history.Take(ctx, w, r, false); err != nil { // which a review names
		return nil, ""
	}
	base := r.ProjectBase()
	if r.Onto != "" && r.Onto != base && h.Bare.Reaches(ctx, r.Onto, h.RoomTip) {
		// A room that has aborted a rebase onto an older commit has that too, below its base.
		if aborted := base != "" && h.Bare.Reaches(ctx, r.Onto, r.RoomBase()) && h.Bare.Reaches(ctx, r.RoomBase(), h.RoomTip); !aborted {
			base, commit = r.Onto, r.Onto
		}
	}
	shared, _ := git.Output(h.Bare.Git(ctx, "merge-base", project, h.RoomTip)) // they may have none
	if shared != "" && shared != base && (base == "" || h.Bare.Reaches(ctx, base, shared)) {
		commit = shared
	}
	return h, commit
}

// advanceFiles makes in the files of the base the changes that lead from its commit to another. One that does not merge
// with an uncommitted edit of the user's stays as it is.
func advanceFiles(ctx context.Context, w *store.Workspace, h *history.History, commit string) error {
	changes, err := h.Bare.Compare(ctx, h.ProjectBase(), commit)
	if h.Agreed != "" && h.Bare.HasObject(ctx, h.Agreed) {
		changes, err = h.Bare.Compare(ctx, h.Agreed, commit)
	}
	if err != nil {
		return err
	}
	before, after := map[string]git.Blob{}, map[string]git.Blob{}
	for _, c := range changes {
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
		if dropped, _, _ := content.Matches(w.Host, h.At+path, target, content.NoInfo); !clean && dropped { // the user no longer has that edit
			base, clean = target, true
		}
		if clean && base != old.File() {
			w.SetBase(h.At+path, store.Entry{Base: base, Forced: old.Forced})
		}
	}
	return nil
}

// ChangesInStoredForm finds the changed files that are in their stored form, as git checkout leaves them in a room.
func ChangesInStoredForm(ctx context.Context, w *store.Workspace, r store.Repo, changed []changes.Change) (map[string]git.Blob, error) {
	var paths []string
	for _, c := range changed {
		if path, inside := strings.CutPrefix(c.Path, r.At); inside && c.Status != changes.Deleted && r.GitDir != "" {
			paths = append(paths, path)
		}
	}
	filters, err := history.FiltersAt(ctx, w, r, paths)
	stored := map[string]git.Blob{}
	for path, filter := range filters {
		limit := int64(content.MaxChangeSize)
		if filter == "lfs" {
			limit = git.MaxLFSPointer
		}
		info, _ := w.OwnView().Stat(r.At + path)
		data, unread := w.OwnView().ReadFile(r.At+path, limit)
		if unread != nil {
			continue
		}
		is, storedErr := history.IsStoredForm(ctx, w, r, path, r.BlobID(data))
		if err = errors.Join(err, storedErr); is {
			stored[path] = git.Blob{Kind: content.KindOf(info.Mode), Id: r.BlobID(data)}
		}
	}
	return stored, err
}

// planSmudge keeps the stored form of a file from replacing the user's. The room gets the working form, as its git would
// have written it with the filter. Where that cannot be, the file is left out, with no reason if it is no change at all.
func planSmudge(ctx context.Context, w *store.Workspace, changes []changes.Change) (rewrites []Rewrite, leftOut []scan.Skip, err error) {
	// No filter runs for a room that works in place. The end of its run puts such files back instead.
	if w.Traits.InPlace {
		return nil, nil, nil
	}
	for _, r := range w.Repos() {
		stored, err := ChangesInStoredForm(ctx, w, r, changes)
		if err != nil {
			return nil, nil, err
		}
		for path, file := range stored {
			name := r.At + path
			working, err := workingForm(ctx, w, r, path, file)
			switch now, info, _ := content.ReadFile(w.OwnView(), name); {
			case err != nil:
				leftOut = append(leftOut, scan.Skip{Path: name, Reason: history.ReasonStoredForm + ": " + err.Error()})
			case working == now:
			case !w.Config.Running:
				rewrites = append(rewrites, Rewrite{Path: name, Base: w.Files[name], File: working, Write: true, Perm: info.Mode.Perm()})
			case working == w.Files[name].File():
				leftOut = append(leftOut, scan.Skip{Path: name})
			default:
				leftOut = append(leftOut, scan.Skip{Path: name, Reason: history.ReasonStoredForm + "; it can be applied once the room has stopped"})
			}
		}
	}
	return rewrites, leftOut, context.Cause(ctx)
}

func workingForm(ctx context.Context, w *store.Workspace, r store.Repo, path string, file git.Blob) (content.Digest, error) {
	borrowed, err := w.OpenBare("blobs", r.IDSize())
	if err = errors.Join(err, objects.Borrow(ctx, w, r.Project)); err != nil {
		return content.Digest{}, err
	}
	filters, err := history.FiltersAt(ctx, w, r, []string{path})
	if err != nil {
		return content.Digest{}, err
	} else if !history.MaySmudge(w, r.At+path, filters[path]) {
		return content.Digest{}, errors.New("the room has that only with --include")
	}
	files, err := history.CheckOutBlobs(ctx, w, r, borrowed, map[string]git.Blob{path: file}, true)
	if err == nil && !files[path].Kind.IsFile() {
		err = errors.New("git does not have it")
	}
	return files[path], err
}
