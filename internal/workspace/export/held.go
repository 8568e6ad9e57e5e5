package export

import (
	"context"
	"crypto/sha256"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/review"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// HeldWork is the work of a room that its exports still hold.
type HeldWork struct {
	Commits   map[string]bool
	Files     map[string][]content.Digest // the exported versions of each path
	Snapshots map[string]bool             // by id, whether an export holds all the work that the snapshot led to
}

// FindHeldWork looks at each recorded export, since the user may have changed or deleted it, and returns the work that
// is still there or that the project's history has.
func FindHeldWork(ctx context.Context, w *store.Workspace) (HeldWork, error) {
	held := HeldWork{Commits: map[string]bool{}, Files: map[string][]content.Digest{}, Snapshots: map[string]bool{}}
	exports, err := w.ReadExports()
	if err != nil {
		return held, err
	}
	commits := xmaps.CloneMap(w.Git.Exported)
	for _, e := range exports {
		commits[e.Commit] = true
	}
	maps.DeleteFunc(commits, func(commit string, _ bool) bool { return !git.IsObjectName(commit) })
	top, _ := w.RepoAt("")
	for commit := range commits {
		held.Commits[commit] = top.Reaches(ctx, commit)
	}
	for _, e := range exports {
		if e.Commit != "" && filepath.IsAbs(e.Where) {
			missing := slices.DeleteFunc(xmaps.SortedKeys(commits), func(commit string) bool { return held.Commits[commit] })
			for _, commit := range inBundle(ctx, w, top, e.Where, missing) {
				held.Commits[commit] = true
			}
		}
	}
	for _, e := range exports {
		for commit, original := range e.MadeFrom {
			held.Commits[original] = held.Commits[original] || held.Commits[commit] || top.Reaches(ctx, commit)
		}
		files := e.Files
		if !held.Commits[e.Commit] {
			files = stillExported(ctx, w, top, e)
		}
		for name, c := range files {
			held.Files[name] = append(held.Files[name], c)
		}
		intact := len(files) == len(e.Files) && (e.Commit == "" || held.Commits[e.Commit])
		for _, id := range e.Snapshots {
			held.Snapshots[id] = held.Snapshots[id] || intact
		}
	}
	maps.DeleteFunc(held.Commits, func(_ string, found bool) bool { return !found })
	return held, context.Cause(ctx)
}

// HoldsFile reports whether an export has the version of a path that is in dir.
func (h HeldWork) HoldsFile(dir safefs.Reader, name string) bool {
	if len(h.Files[name]) == 0 {
		return false
	}
	now, _, err := content.ReadFile(dir, name)
	return err == nil && slices.Contains(h.Files[name], now)
}

// inBundle gives those of the commits that the project could fetch from a bundle.
func inBundle(ctx context.Context, w *store.Workspace, top store.Repo, file string, commits []string) []string {
	if len(commits) == 0 || top.GitDir == "" || !strings.HasPrefix(git.ReadPrefix(file, 8), "# v") {
		return nil
	}
	_, done, err := w.Scratch()
	if err != nil {
		return nil
	}
	defer done()
	b, err := w.Project.MakeBare(w.Path(store.ScratchDir), top.IDSize(), filepath.Join(top.CommonDir, "objects"))
	if err != nil {
		return nil
	}
	refs, err := git.Output(b.Git(ctx, "bundle", "unbundle", file))
	tips := slices.DeleteFunc(strings.Fields(refs), func(word string) bool { return !git.IsObjectName(word) })
	if err != nil || len(tips) == 0 {
		return nil
	}
	return slices.DeleteFunc(commits, func(commit string) bool { return !b.Reaches(ctx, commit, tips...) })
}

// stillExported gives those of an export's files that are in its patch or folder, or that the user has committed.
func stillExported(ctx context.Context, w *store.Workspace, top store.Repo, e store.ExportRecord) map[string]content.Digest {
	if len(e.Files) == 0 || e.Commit == "" && isIntactPatch(ctx, w, e) {
		return e.Files
	}
	found := committedVersions(ctx, top, e.Files)
	if e.Commit != "" {
		return found
	}
	dir, err := safefs.Open(e.Where)
	if err != nil {
		return found
	}
	defer dir.Close()
	if names, _ := dir.Names(); len(names) == 0 { // an empty folder would seem to hold every deletion
		return found
	}
	for name, c := range e.Files {
		if now, _, err := content.ReadFile(dir, name); err == nil && now == c {
			found[name] = c
		}
	}
	return found
}

// isIntactPatch reports whether an export is a patch file that is still as it was written.
func isIntactPatch(ctx context.Context, w *store.Workspace, e store.ExportRecord) bool {
	file, err := os.OpenFile(e.Where, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return false
	}
	sum := sha256.New()
	if _, err := io.Copy(sum, file); err != nil {
		return false
	}
	if e.Digest == nil {
		e.Digest = patchDigest(ctx, w)
	}
	return slices.Equal(sum.Sum(nil), e.Digest)
}

// patchDigest gives the digest of the patch that the room would export now, or nil. Format 2 recorded none.
func patchDigest(ctx context.Context, w *store.Workspace) []byte {
	r, err := review.New(ctx, w, nil)
	if err != nil || len(r.Files) == 0 {
		return nil
	}
	d, err := review.NewDiff(ctx, w, r)
	if err != nil {
		return nil
	}
	defer d.Close()
	sum := sha256.New()
	if d.Write(ctx, sum, review.Patch) != nil {
		return nil
	}
	return sum.Sum(nil)
}

// committedVersions gives those of the files that some commit of the project's has, since the one that the room is based on.
func committedVersions(ctx context.Context, r store.Repo, files map[string]content.Digest) map[string]content.Digest {
	found := map[string]content.Digest{}
	if r.GitDir == "" {
		return found
	}
	args := []string{"log", "--all", "-z", "--format=", "--raw", "--root", "--no-renames", "--no-abbrev", "--no-show-signature"}
	if r.Tip() != "" {
		args = append(args, "--ignore-missing", "^"+r.Tip())
	}
	raw, _ := r.Git(ctx, args...) // then none is found
	for _, change := range git.ParseRaw(raw) {
		c, wanted := files[change.Path]
		if b := git.ParseBlob(change.New); wanted && b.Kind == c.Kind && (b.Kind == content.Absent || b.ID == c.ID()) {
			found[change.Path] = c
		}
	}
	return found
}
