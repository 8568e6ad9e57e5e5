package workspace

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/workspace/rebase"
)

// A tracked file with a secret's name, or with a filter of the user's other than Git LFS, comes only as it is committed.
// There is no telling which filters decrypt. This file finds those paths, and takes what is not committed of them out of
// the index that the room gets. One that has never been committed counts as untracked, and is hidden like any other.

// indexesDir holds each index of the project's that had to be edited for the room.
const indexesDir = "indexes"

// A committedFile is what the project's HEAD has at such a path. Its File is absent if git lacks the blob.
type committedFile struct {
	File     content
	Filtered bool
}

// privateFilters lists the user's filters that may decrypt.
func privateFilters(settings []setting) map[string]bool {
	filters := map[string]bool{}
	for _, s := range settings {
		rest, isFilter := strings.CutPrefix(s.key, "filter.")
		if dot := strings.LastIndexByte(rest, '.'); isFilter && dot > 0 && s.value != "" && rest[dot:] != ".required" && rest[:dot] != "lfs" {
			filters[rest[:dot]] = true
		}
	}
	return filters
}

// filteredPaths finds the paths to which the attributes of the work tree, or those of an index, give one of some filters.
func (p Project) filteredPaths(ctx context.Context, indexFile string, filters map[string]bool, paths []string) (map[string]bool, error) {
	filtered := map[string]bool{}
	if len(filters) == 0 || len(paths) == 0 {
		return filtered, nil
	}
	for _, source := range [][]string{nil, {"--cached"}} {
		cmd := p.gitCommand(ctx, slices.Concat([]string{"check-attr", "-z", "--stdin"}, source, []string{"filter"})...)
		cmd.Env = append(cmd.Env, "GIT_INDEX_FILE="+indexFile)
		cmd.Stdin = strings.NewReader(strings.Join(paths, "\x00") + "\x00")
		out, err := gitOutput(cmd)
		if err != nil {
			return nil, err
		}
		found := map[string]string{}
		addAttributes(found, out)
		for path, filter := range found {
			if filters[filter] {
				filtered[path] = true
			}
		}
	}
	return filtered, nil
}

// privatePaths picks from a repository's paths those that come only as committed, and says whether each has a filter.
func (w *Workspace) privatePaths(ctx context.Context, r repo, host *repository, paths []string) (map[string]bool, error) {
	private, err := r.filteredPaths(ctx, host.indexFile, privateFilters(host.settings), paths)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(private, func(path string, _ bool) bool { return w.including.covers(r.at + path) })
	for _, path := range paths {
		if !private[path] && hasSecretName(r.at+path, false) && !w.including.names(r.at+path) {
			private[path] = false
		}
	}
	return private, nil
}

// filesIn stores what a commit has at some paths, with no filter run. It gives their entries too.
func (w *Workspace) filesIn(ctx context.Context, r repo, commit string, paths []string) (files map[string]content, entries map[string]string, err error) {
	entries = map[string]string{}
	if !isObjectName(commit) || len(paths) == 0 {
		return nil, entries, nil
	}
	b, err := w.openBare("blobs", r.hashSize())
	if err != nil {
		return nil, nil, err
	}
	blobs := map[string]blob{}
	for some := range slices.Chunk(paths, 400) {
		changes, err := b.compare(ctx, "", commit, some...)
		if err != nil {
			return nil, nil, err
		}
		for _, c := range changes {
			if file := parseBlob(c.New); file.kind.isFile() && slices.Contains(some, c.Path) {
				blobs[c.Path], entries[c.Path] = file, c.New
			}
		}
	}
	files, err = w.checkOutBlobs(ctx, r, b, blobs, false)
	return files, entries, err
}

// privateFiles is what a repository has at its private paths.
type privateFiles struct {
	committed map[string]committedFile
	edits     map[string]string // the entries that the room's index gets in place of the project's; "" for none
}

func (w *Workspace) readPrivate(ctx context.Context, r repo, host *repository) (privateFiles, error) {
	found := privateFiles{map[string]committedFile{}, map[string]string{}}
	private, err := w.privatePaths(ctx, r, host, slices.Collect(maps.Keys(host.blobs)))
	if err != nil {
		return found, err
	}
	for _, name := range host.submodules {
		delete(private, name)
	}
	files, inHead, err := w.filesIn(ctx, r, host.tip(), sortedKeys(private))
	staged := host.stagedEntries()
	for path, filtered := range private {
		if inHead[path] != "" {
			found.committed[path] = committedFile{files[path], filtered}
		}
		_, isStaged := staged[path]
		// Git would take a file whose size is not the one in the index for modified.
		same, info, _ := holds(w.host, r.at+path, files[path], noInfo)
		if isStaged || inHead[path] == "" || !same && info != noInfo {
			found.edits[path] = inHead[path]
		}
	}
	return found, err
}

// keepToCommitted records a repository's private paths, and makes host say of them only what is committed.
func (s *screener) keepToCommitted(ctx context.Context, r repo, host *repository) error {
	found, err := s.readPrivate(ctx, r, host)
	if err != nil {
		return err
	}
	s.Git.Filters = s.Git.Filters || len(privateFilters(host.settings)) > 0
	for path, file := range found.committed {
		s.Git.Committed[r.at+path] = file
	}
	s.outdateEntries(r, host, found.edits)
	host.staged = slices.DeleteFunc(host.staged, func(c treeChange) bool {
		_, edited := found.edits[c.Path]
		return edited
	})
	for path, entry := range found.edits {
		if host.blobs[path] = parseBlob(entry).id; entry == "" {
			delete(host.blobs, path)
			s.Git.Uncommitted[r.at+path] = true
		}
	}
	return s.editHostIndex(ctx, r, host, found.edits)
}

// keepIndexToCommitted is keepToCommitted for a caller that has read only the refs, and gives the room only the index.
func (w *Workspace) keepIndexToCommitted(ctx context.Context, r repo, host *repository) error {
	if err := errors.Join(r.readIndex(ctx, host), r.readStaged(ctx, host)); err != nil {
		return err
	}
	found, err := w.readPrivate(ctx, r, host)
	if err != nil {
		return err
	}
	return w.editHostIndex(ctx, r, host, found.edits)
}

// outdateEntries finds where the room's index still has what it was given for a file that it has had in its working form.
// Those entries count as staged in the base, so this sync replaces them.
func (s *screener) outdateEntries(r repo, host *repository, edits map[string]string) {
	if len(edits) == 0 {
		return
	}
	data, _ := s.tree.ReadFile(s.gitOf(r)+"/index", maxIndex) // a new room has none
	room := r.indexByPath(data)
	for path := range edits {
		_, given := s.Given[r.at+path]
		if id := parseBlob(room[path]).id; !given && id != "" && (id == host.blobs[path] || id == s.Files[r.at+path].Base.id()) {
			ensure(&r.Staged)
			r.Staged[path] = room[path]
		}
	}
}

// editHostIndex points host at a copy of its index that has other entries. The copy lacks git's record of resolved
// conflicts, which names both sides of each, a stashed secret included, and which the removal of an entry adds to.
func (w *Workspace) editHostIndex(ctx context.Context, r repo, host *repository, entries map[string]string) error {
	if len(entries) == 0 && !mayRecordResolved(host.indexFile) {
		return nil
	}
	name := fmt.Sprintf("%s/%.16x", indexesDir, sha256.Sum256([]byte(r.at)))
	err := errors.Join(w.state.MkdirAll(indexesDir), w.state.RemoveAll(name+".lock"), copyGitFile(host.indexFile, w.state, name, func([]byte) {}))
	if err != nil {
		return err
	}
	removals := map[string]string{}
	for path := range entries {
		removals[path] = ""
	}
	host.indexFile = w.path(name)
	update := func(input string, args ...string) error {
		cmd, err := r.gitWithoutFilters(ctx, "", append([]string{"-c", "core.splitIndex=false", "-c", "index.sparse=false", "update-index"}, args...)...)
		if err != nil {
			return err
		}
		cmd.Env = append(cmd.Env, "GIT_INDEX_FILE="+host.indexFile)
		cmd.Stdin = strings.NewReader(input)
		return runGit(cmd)
	}
	format := rebase.Repository{HashSize: r.hashSize()}
	err = update(format.IndexInfo(removals)+format.IndexInfo(entries), "-z", "--index-info")
	if err != nil || !mayRecordResolved(host.indexFile) {
		return err
	}
	return update("", "--clear-resolve-undo", "--force-write-index")
}

// mayRecordResolved reports whether an index has the signature of the resolve-undo extension anywhere.
func mayRecordResolved(indexFile string) bool {
	index, _ := os.ReadFile(indexFile) // a new repository has none
	return bytes.Contains(index, []byte("REUC"))
}

// hideFiltered hides the untracked files that git would store through a filter which may encrypt them.
func (s *screener) hideFiltered(ctx context.Context, l *listing) error {
	if !s.Git.Filters {
		return nil
	}
	byRepo, repos := map[string][]string{}, s.repos()
	for name, it := range l.items {
		if it.Mode.IsDir() || it.ignored || s.Git.Tracked[name] || covered(s.hidden, name) || s.including.covers(name) || s.isRoomsOwn(name) {
			continue
		}
		if s.pending[name] && !s.Files[name].watched() { // a direct room has made it
			continue
		}
		for _, r := range slices.Backward(repos) {
			if path, inside := strings.CutPrefix(name, r.at); inside && r.gitDir != "" {
				byRepo[r.at] = append(byRepo[r.at], path)
				break
			}
		}
	}
	for at, paths := range byRepo {
		r, _ := s.repoAt(at)
		settings, err := r.readSettings(ctx)
		if err != nil {
			return err
		}
		filtered, err := r.filteredPaths(ctx, filepath.Join(r.gitDir, "index"), privateFilters(settings), paths)
		if err != nil {
			return err
		}
		for path := range filtered {
			s.hidden[at+path] = true
		}
	}
	return nil
}

// lacksCommitted reports whether the store has lost a committed file, as after the restore of a snapshot.
func (w *Workspace) lacksCommitted() bool {
	for _, c := range w.Git.Committed {
		if c.File.Kind.isFile() && !w.has(c.File) {
			return true
		}
	}
	return false
}
