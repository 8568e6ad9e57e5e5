package merge

import (
	"context"
	"errors"
	"strings"

	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/objects"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
)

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
		isStored, storedErr := history.IsStoredForm(ctx, w, r, path, r.BlobID(data))
		err = errors.Join(err, storedErr)
		if isStored {
			stored[path] = git.Blob{Kind: content.KindOf(info.Mode), ID: r.BlobID(data)}
		}
	}
	return stored, err
}

const reasonStillRunning = history.ReasonStoredForm + "; it can be applied once the room has stopped"

// planSmudge keeps the stored form of a file from replacing the user's. The room gets the working form, as its git would
// have written it with the filter. Where that cannot be, the file is left out, with no reason if it is no change at all.
func planSmudge(ctx context.Context, w *store.Workspace, changed []changes.Change) (rewrites []Rewrite, leftOut []scan.Skip, err error) {
	// No filter runs for a room that works in place. The end of its run puts such files back instead.
	if w.Traits.EditsProject {
		return nil, nil, nil
	}
	for _, r := range w.Repos() {
		stored, err := ChangesInStoredForm(ctx, w, r, changed)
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
				leftOut = append(leftOut, scan.Skip{Path: name, Reason: reasonStillRunning})
			}
		}
	}
	return rewrites, leftOut, context.Cause(ctx)
}

// workingForm runs the user's smudge filter on a file's stored form, and stores the result.
func workingForm(ctx context.Context, w *store.Workspace, r store.Repo, path string, file git.Blob) (content.Digest, error) {
	borrowed, err := w.OpenBare("blobs", r.IDSize())
	if err != nil {
		return content.Digest{}, err
	}
	if err := objects.Borrow(ctx, w, r.Project); err != nil {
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
