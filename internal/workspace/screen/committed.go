package screen

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/rebase"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// A tracked file with a secret's name, or with a filter of the user's other than Git LFS, comes only as it is committed.
// There is no telling which filters decrypt. This file finds those paths, and takes what is not committed of them out of
// the index that the room gets. One that has never been committed counts as untracked, and is hidden like any other.

// indexesDir holds each index of the project's that had to be edited for the room.
const indexesDir = "indexes"

// PrivatePaths picks from a repository's paths those that come only as committed, and says whether each has a filter.
func PrivatePaths(ctx context.Context, w *store.Workspace, r store.Repo, host *git.Repository, paths []string) (map[string]bool, error) {
	private, err := r.FilteredPaths(ctx, host.IndexFile, git.PrivateFilters(host.Settings), paths)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(private, func(path string, _ bool) bool { return w.ActiveIncludes.Covers(r.At + path) })
	for _, path := range paths {
		if !private[path] && scan.HasSecretName(r.At+path, false) && !w.ActiveIncludes.Names(r.At+path) {
			private[path] = false
		}
	}
	return private, nil
}

// StoreCommitted stores what a commit has at some paths, with no filter run. It returns each file's digest, and its
// entry in the commit's tree.
func StoreCommitted(
	ctx context.Context, w *store.Workspace, r store.Repo, commit string, paths []string,
) (files map[string]content.Digest, entries map[string]string, err error) {
	entries = map[string]string{}
	if !git.IsObjectName(commit) || len(paths) == 0 {
		return nil, entries, nil
	}
	b, err := w.OpenBare("blobs", r.IDSize())
	if err != nil {
		return nil, nil, err
	}
	blobs := map[string]git.Blob{}
	for some := range slices.Chunk(paths, 400) {
		changes, err := b.Compare(ctx, "", commit, some...)
		if err != nil {
			return nil, nil, err
		}
		for _, c := range changes {
			if file := git.ParseBlob(c.New); file.Kind.IsFile() && slices.Contains(some, c.Path) {
				blobs[c.Path] = file
				entries[c.Path] = c.New
			}
		}
	}
	files, err = history.CheckOutBlobs(ctx, w, r, b, blobs, false)
	return files, entries, err
}

// privateFiles is what a repository has at its private paths.
type privateFiles struct {
	committed map[string]store.CommittedFile
	edits     map[string]string // the entries that the room's index gets in place of the project's; "" for none
}

// readPrivate finds a repository's private paths, and stores their committed files.
func readPrivate(ctx context.Context, w *store.Workspace, r store.Repo, host *git.Repository) (privateFiles, error) {
	found := privateFiles{map[string]store.CommittedFile{}, map[string]string{}}
	private, err := PrivatePaths(ctx, w, r, host, slices.Collect(maps.Keys(host.Blobs)))
	if err != nil {
		return found, err
	}
	for _, name := range host.Submodules {
		delete(private, name)
	}
	files, inHead, err := StoreCommitted(ctx, w, r, host.Tip(), xmaps.SortedKeys(private))
	staged := host.StagedEntries()
	for path, filtered := range private {
		if inHead[path] != "" {
			found.committed[path] = store.CommittedFile{File: files[path], Filtered: filtered}
		}
		_, isStaged := staged[path]
		// Git would take a file whose size is not the one in the index for modified.
		same, info, _ := content.Matches(w.Host, r.At+path, files[path], content.NoInfo)
		if isStaged || inHead[path] == "" || !same && info != content.NoInfo {
			found.edits[path] = inHead[path]
		}
	}
	return found, err
}

// LimitToCommitted records a repository's private paths, and makes host say of them only what is committed.
func (s *Screener) LimitToCommitted(ctx context.Context, r store.Repo, host *git.Repository) error {
	found, err := readPrivate(ctx, s.Workspace, r, host)
	if err != nil {
		return err
	}
	s.Git.Filters = s.Git.Filters || len(git.PrivateFilters(host.Settings)) > 0
	for path, file := range found.committed {
		s.Git.Committed[r.At+path] = file
	}
	s.outdateEntries(r, host, found.edits)
	host.Staged = slices.DeleteFunc(host.Staged, func(c git.TreeChange) bool {
		_, edited := found.edits[c.Path]
		return edited
	})
	for path, entry := range found.edits {
		host.Blobs[path] = git.ParseBlob(entry).ID
		if entry == "" {
			delete(host.Blobs, path)
			s.Git.Uncommitted[r.At+path] = true
		}
	}
	return editHostIndex(ctx, s.Workspace, r, host, found.edits)
}

// LimitIndexToCommitted is LimitToCommitted for a caller that has read only the refs, and gives the room only the index.
func LimitIndexToCommitted(ctx context.Context, w *store.Workspace, r store.Repo, host *git.Repository) error {
	if err := r.ReadIndex(ctx, host); err != nil {
		return err
	}
	if err := r.ReadStaged(ctx, host); err != nil {
		return err
	}
	found, err := readPrivate(ctx, w, r, host)
	if err != nil {
		return err
	}
	return editHostIndex(ctx, w, r, host, found.edits)
}

// outdateEntries finds where the room's index still has what it was given for a file that it has had in its working form.
// Those entries count as staged in the base, so this sync replaces them.
func (s *Screener) outdateEntries(r store.Repo, host *git.Repository, edits map[string]string) {
	if len(edits) == 0 {
		return
	}
	data, _ := s.Tree.ReadFile(s.GitDirOf(r)+"/index", git.MaxIndex) // a new room has none
	room := r.IndexByPath(data)
	for path := range edits {
		_, given := s.Given[r.At+path]
		if id := git.ParseBlob(room[path]).ID; !given && id != "" && (id == host.Blobs[path] || id == s.Files[r.At+path].Base.ID()) {
			xmaps.Ensure(&r.Staged)
			r.Staged[path] = room[path]
		}
	}
}

// editHostIndex points host at a copy of its index that has other entries. The copy lacks git's record of resolved
// conflicts, which names both sides of each, a stashed secret included, and which the removal of an entry adds to.
func editHostIndex(ctx context.Context, w *store.Workspace, r store.Repo, host *git.Repository, entries map[string]string) error {
	if len(entries) == 0 && !mayRecordResolved(host.IndexFile) {
		return nil
	}
	name := fmt.Sprintf("%s/%.16x", indexesDir, sha256.Sum256([]byte(r.At)))
	if err := w.State.MkdirAll(indexesDir); err != nil {
		return err
	}
	if err := w.State.RemoveAll(name + ".lock"); err != nil {
		return err
	}
	if err := git.CopyFile(host.IndexFile, w.State, name, func([]byte) {}); err != nil {
		return err
	}
	removals := map[string]string{}
	for path := range entries {
		removals[path] = ""
	}
	host.IndexFile = w.Path(name)
	update := func(input string, args ...string) error {
		args = append([]string{"-c", "core.splitIndex=false", "-c", "index.sparse=false", "update-index"}, args...)
		cmd, err := r.CommandWithoutFilters(ctx, "", args...)
		if err != nil {
			return err
		}
		cmd.Env = append(cmd.Env, "GIT_INDEX_FILE="+host.IndexFile)
		cmd.Stdin = strings.NewReader(input)
		return git.Run(cmd)
	}
	format := rebase.Repository{HashSize: r.IDSize()}
	err := update(format.IndexInfo(removals)+format.IndexInfo(entries), "-z", "--index-info")
	if err != nil || !mayRecordResolved(host.IndexFile) {
		return err
	}
	return update("", "--clear-resolve-undo", "--force-write-index")
}

// mayRecordResolved reports whether an index has the signature of the resolve-undo extension anywhere.
func mayRecordResolved(indexFile string) bool {
	index, _ := os.ReadFile(indexFile) // a new repository has none
	return bytes.Contains(index, []byte("REUC"))
}

// HideFiltered hides the untracked files that git would store through a filter which may encrypt them.
func (s *Screener) HideFiltered(ctx context.Context, l *scan.Listing) error {
	if !s.Git.Filters {
		return nil
	}
	byRepo := map[string][]string{}
	repos := s.Repos()
	for name, it := range l.Items {
		if it.Mode.IsDir() || it.Ignored || s.Git.Tracked[name] {
			continue
		}
		if relpath.IsCovered(s.Excluded, name) || s.ActiveIncludes.Covers(name) || s.IsRoomsOwn(name) {
			continue
		}
		if s.Pending[name] && !s.Files[name].Watched() { // a direct room has made it
			continue
		}
		for _, r := range slices.Backward(repos) {
			if path, inside := strings.CutPrefix(name, r.At); inside && r.GitDir != "" {
				byRepo[r.At] = append(byRepo[r.At], path)
				break
			}
		}
	}
	for at, paths := range byRepo {
		r, _ := s.RepoAt(at)
		settings, err := r.ReadSettings(ctx)
		if err != nil {
			return err
		}
		filtered, err := r.FilteredPaths(ctx, filepath.Join(r.GitDir, "index"), git.PrivateFilters(settings), paths)
		if err != nil {
			return err
		}
		for path := range filtered {
			s.Excluded[at+path] = true
		}
	}
	return nil
}

// LacksCommitted reports whether the store has lost a committed file, as after the restore of a snapshot.
func LacksCommitted(w *store.Workspace) bool {
	for _, c := range w.Git.Committed {
		if c.File.Kind.IsFile() && !w.Contents().Has(c.File) {
			return true
		}
	}
	return false
}

// ChooseCommitted picks the paths at which this sync gives the room the committed file in place of the project's.
// There the room's file and its base are the committed file, and no sync reads the project's. An apply merges the
// room's edit from that base into the project's file, like any other.
func (s *Screener) ChooseCommitted() {
	s.AsCommitted = map[string]content.Digest{}
	for name, c := range s.Git.Committed {
		same, info, err := content.Matches(s.Host, name, c.File, content.NoInfo)
		switch {
		case err == nil && (info == content.NoInfo || info.Mode.IsDir()): // a deletion tells nothing
			s.Missing = append(s.Missing, name)
		case same && s.Traits.EditsProject, s.IsRoomsOwn(name): // the room can have the project's own
		case s.Pending[name] && s.Files[name].Base == c.File: // only this direct room has changed it
		case !c.Filtered && !scan.LooksSecret(s.Host, name, false):
		case c.File.Kind == content.Absent:
			s.Excluded[name] = true
		default:
			s.AsCommitted[name] = c.File
			if !same {
				s.Differing = append(s.Differing, name)
			}
			// In place, the committed file is mounted over the project's, which is thereby hidden.
			if s.Traits.EditsProject {
				s.Excluded[name] = true
			}
		}
	}
	slices.Sort(s.Differing)
}
