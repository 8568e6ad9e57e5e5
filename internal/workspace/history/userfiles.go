package history

import (
	"context"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// CommittedUserFiles lists the user's uncommitted files, as the base has them, that the commits hold or have changed further.
func CommittedUserFiles(ctx context.Context, w *store.Workspace, h *History) ([]string, error) {
	moved, err := h.Bare.Compare(ctx, h.ProjectBase(), h.ProjectTip)
	if err != nil {
		return nil, err
	}
	since := map[string]git.Blob{}
	for _, c := range moved {
		since[c.Path] = git.ParseBlob(c.New)
	}
	var paths []string
	judged := map[string]bool{}
	for _, c := range slices.Backward(h.Touched) { // the net changes, and then the commits from the oldest on
		if judged[c.Path] || strings.HasPrefix(c.Old, git.Gitlink) || strings.HasPrefix(c.New, git.Gitlink) {
			continue
		}
		judged[c.Path] = true
		committed, hasMoved := since[c.Path]
		if !baseIs(ctx, w, h.Repo, c.Path, git.ParseBlob(c.Old)) && (!hasMoved || !baseIs(ctx, w, h.Repo, c.Path, committed)) {
			paths = append(paths, c.Path)
		}
	}
	// After an amend, the commits set out from another than the base. After a pick, the project's base has a later one.
	for _, base := range slices.Compact(git.CommitsOf(h.RoomBase(), h.ProjectBase())) {
		if len(paths) == 0 {
			break
		}
		committed, err := store.RebaseRepo(h.Bare, h.Repo).Entries(ctx, base)
		if err != nil {
			return nil, err
		}
		paths = slices.DeleteFunc(paths, func(path string) bool { return baseIs(ctx, w, h.Repo, path, git.ParseBlob(committed[path])) })
	}
	filters, err := FiltersAt(ctx, w, h.Repo, paths)
	if err != nil {
		return nil, err
	}
	tracked, err := TrackedAt(ctx, w, relpath.WithPrefix(h.At, xmaps.SortedKeys(filters)))
	paths = slices.DeleteFunc(paths, func(path string) bool { // only its filter could tell whether such a file is edited
		return filters[path] != "" && filters[path] != "lfs" && tracked[h.At+path]
	})
	slices.Sort(paths)
	return relpath.WithPrefix(h.At, paths), err
}

// baseIs reports whether the base has a blob as its file at a path of a repository.
func baseIs(ctx context.Context, w *store.Workspace, r store.Repo, path string, b git.Blob) bool {
	e, known := w.Files[r.At+path]
	base := e.File()
	switch {
	case !known && w.Traits.Sparse && !w.TreeHasFile(r.At+path): // the room has the project's own
		return SameBlob(ctx, w, r, w.Host, r.At+path, b)
	case base.Kind != b.Kind:
		return false
	case base.Kind == content.Absent || base.ID() == b.ID:
		return true
	}
	if s, err := w.Contents().Open(base); err == nil {
		defer s.Close()
		return r.ReadsAs(s, b)
	}
	current, _, _ := content.Matches(w.Host, r.At+path, base, e.Host)
	return current && SameBlob(ctx, w, r, w.Host, r.At+path, b)
}

// SameBlob reports whether a file is a blob: as it is, with git's line ends, or as a pointer of Git LFS.
func SameBlob(ctx context.Context, w *store.Workspace, r store.Repo, dir safefs.Reader, name string, b git.Blob) bool {
	if state := w.Subs[name]; state != nil && b.Kind != content.Absent {
		head, refs, _ := RoomRefs(ctx, w, store.Repo{GitState: state, At: name + "/"})
		return git.ResolveHead(head, refs) == b.ID
	}
	return r.IsBlob(dir, name, b)
}
