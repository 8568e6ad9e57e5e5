package workspace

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
)

// exportsFile says where the room's work has been exported. It is only a list of places to look: anything
// can have happened there since, so an export counts for what is found in it now.
const (
	exportsFile = "exports"
	keptExports = 20
)

// An export is one patch, bundle, branch or work tree.
type export struct {
	Where     string             // a path, or a branch's ref
	Files     map[string]content // the uncommitted changes that it was given
	Commit    string             // which holds them, in a branch or a bundle
	MadeFrom  map[string]string  // the room's own commit for some of those that it has, which a filter or a signature may have renamed
	Digest    []byte             // of a patch
	Snapshots []string           // those that led to this work, each by its id
}

// readExports gives the exports, oldest first. A room of format 2 has only its last one, in its notes.
func (w *Workspace) readExports() (exports []export, err error) {
	if found, err := readGob(w, exportsFile, &exports); found || err != nil {
		return exports, err
	}
	n, err := w.readNotes()
	if n.Export != "" {
		exports = append(exports, export{Where: n.Export, Files: n.Exported, Commit: n.Commit, Snapshots: sortedKeys(n.Taken)})
	}
	return exports, err
}

func (w *Workspace) addExport(e export) error {
	exports, err := w.readExports()
	if err != nil {
		return err
	}
	e.Snapshots = w.Line
	exports = slices.DeleteFunc(exports, func(earlier export) bool { return earlier.Where == e.Where })
	return writeGob(w, exportsFile, append(exports[max(0, len(exports)+1-keptExports):], e))
}

// heldWork is the work of the room's that its exports hold now.
type heldWork struct {
	commits   map[string]bool
	files     map[string][]content
	snapshots map[string]bool
}

func (w *Workspace) findHeldWork(ctx context.Context) (heldWork, error) {
	held := heldWork{map[string]bool{}, map[string][]content{}, map[string]bool{}}
	exports, err := w.readExports()
	if err != nil {
		return held, err
	}
	commits := cloneMap(w.Git.Exported)
	for _, e := range exports {
		commits[e.Commit] = true
	}
	maps.DeleteFunc(commits, func(commit string, _ bool) bool { return !isObjectName(commit) })
	top, _ := w.repoAt("")
	for commit := range commits {
		held.commits[commit] = top.keeps(ctx, commit)
	}
	for _, e := range exports {
		if e.Commit != "" && filepath.IsAbs(e.Where) {
			missing := slices.DeleteFunc(sortedKeys(commits), func(commit string) bool { return held.commits[commit] })
			for _, commit := range w.inBundle(ctx, top, e.Where, missing) {
				held.commits[commit] = true
			}
		}
	}
	for _, e := range exports {
		for commit, original := range e.MadeFrom {
			held.commits[original] = held.commits[original] || held.commits[commit] || top.keeps(ctx, commit)
		}
		files := e.Files
		if !held.commits[e.Commit] {
			files = w.stillExported(ctx, top, e)
		}
		for name, c := range files {
			held.files[name] = append(held.files[name], c)
		}
		for _, id := range e.Snapshots {
			held.snapshots[id] = held.snapshots[id] || len(files) == len(e.Files) && (e.Commit == "" || held.commits[e.Commit])
		}
	}
	maps.DeleteFunc(held.commits, func(_ string, found bool) bool { return !found })
	return held, context.Cause(ctx)
}

// holdsFile reports whether an export has the version of a path that is in dir.
func (h heldWork) holdsFile(dir safefs.Reader, name string) bool {
	if len(h.files[name]) == 0 {
		return false
	}
	now, _, err := readFile(dir, name)
	return err == nil && slices.Contains(h.files[name], now)
}

// keeps reports whether a ref or a HEAD of the project's leads to a commit, so that git will not collect it.
func (r repo) keeps(ctx context.Context, commit string) bool {
	if r.gitDir == "" {
		return false
	}
	unreached, err := r.git(ctx, "rev-list", "-n1", commit, "--not", "--all")
	return err == nil && unreached == ""
}

// inBundle gives those of the commits that the project could fetch from a bundle.
func (w *Workspace) inBundle(ctx context.Context, top repo, file string, commits []string) []string {
	if len(commits) == 0 || top.gitDir == "" || !strings.HasPrefix(readStart(file, 8), "# v") {
		return nil
	}
	_, done, err := w.scratch()
	if err != nil {
		return nil
	}
	defer done()
	b, err := makeBare(w.path(scratchDir), top.hashSize(), filepath.Join(top.commonDir, "objects"))
	if err != nil {
		return nil
	}
	refs, err := gitOutput(b.git(ctx, "bundle", "unbundle", file))
	tips := slices.DeleteFunc(strings.Fields(refs), func(word string) bool { return !isObjectName(word) })
	if err != nil || len(tips) == 0 {
		return nil
	}
	return slices.DeleteFunc(commits, func(commit string) bool { return !b.reaches(ctx, commit, tips...) })
}

// stillExported gives those of an export's files that are in its patch or folder, or that the user has committed.
func (w *Workspace) stillExported(ctx context.Context, top repo, e export) map[string]content {
	if len(e.Files) == 0 || e.Commit == "" && w.isIntactPatch(ctx, e) {
		return e.Files
	}
	found := top.committedVersions(ctx, e.Files)
	if e.Commit != "" {
		return found
	}
	dir, err := safefs.Open(e.Where)
	if err != nil {
		return found
	}
	defer dir.Close()
	if names, _ := dir.Names(); len(names) == 0 { // in which every deletion would seem to be kept
		return found
	}
	for name, c := range e.Files {
		if now, _, err := readFile(dir, name); err == nil && now == c {
			found[name] = c
		}
	}
	return found
}

func (w *Workspace) isIntactPatch(ctx context.Context, e export) bool {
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
		e.Digest = w.patchDigest(ctx)
	}
	return slices.Equal(sum.Sum(nil), e.Digest)
}

// patchDigest gives the digest of the patch that the room would export now, or nil. Format 2 recorded none.
func (w *Workspace) patchDigest(ctx context.Context) []byte {
	r, err := w.Review(ctx, nil)
	if err != nil || len(r.Files) == 0 {
		return nil
	}
	d, err := w.Diff(ctx, r)
	if err != nil {
		return nil
	}
	defer d.Close()
	sum := sha256.New()
	if d.Write(ctx, sum, Patch) != nil {
		return nil
	}
	return sum.Sum(nil)
}

// committedVersions gives those of the files that some commit of the project's has, since the one that the room is based on.
func (r repo) committedVersions(ctx context.Context, files map[string]content) map[string]content {
	found := map[string]content{}
	if r.gitDir == "" {
		return found
	}
	args := []string{"log", "--all", "-z", "--format=", "--raw", "--root", "--no-renames", "--no-abbrev", "--no-show-signature"}
	if r.tip() != "" {
		args = append(args, "--ignore-missing", "^"+r.tip())
	}
	raw, _ := r.git(ctx, args...) // then none is found
	for _, change := range parseRaw(raw) {
		c, wanted := files[change.Path]
		if b := parseBlob(change.New); wanted && b.kind == c.Kind && (b.kind == absent || b.id == c.id()) {
			found[change.Path] = c
		}
	}
	return found
}
