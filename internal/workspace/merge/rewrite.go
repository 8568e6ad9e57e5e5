package merge

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io/fs"
	"slices"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
)

// A Rewrite gives one path of a room another base, and perhaps another file.
type Rewrite struct {
	Path  string
	Base  store.Entry
	File  content.Digest
	Write bool        // whether File is written to the tree
	Was   []string    // in a running room, the versions that File may replace
	Perm  fs.FileMode // zero for the usual ones
}

// RewriteAll carries out rewrites, in the tree and then in the manifest. It skips a rewrite if a folder with files is
// in its way.
func RewriteAll(w *store.Workspace, rewrites []Rewrite) error {
	staging, done := w.LazyScratch()
	defer done()
	// Deletions first, to make way.
	slices.SortStableFunc(rewrites, func(a, b Rewrite) int { return min(int(a.File.Kind), 1) - min(int(b.File.Kind), 1) })
	for _, r := range rewrites {
		if r.Write {
			dir, err := staging()
			if err == nil {
				err = WriteToTree(w, dir, r.Path, r.File, r.Perm)
			}
			if scan.IsSkippable(err) || errors.Is(err, content.ErrIsFolder) {
				continue
			} else if err != nil {
				return err
			}
		}
		w.SetBase(r.Path, r.Base)
		w.Mode.NoteBase(r.Path)
	}
	return w.Checkpoint()
}

// WriteToTree puts a stored content into the tree, or takes a file out. An overlay's next start marks a deletion.
func WriteToTree(w *store.Workspace, staging *safefs.Dir, name string, c content.Digest, perm fs.FileMode) error {
	if c.Kind == content.Absent {
		if w.TreeHasFile(name) {
			return w.Tree.Remove(name)
		}
		return nil
	}
	for dir := relpath.Parent(name); dir != "."; dir = relpath.Parent(dir) {
		if info, _ := w.Tree.Stat(dir); info.Whiteout() {
			_ = w.Tree.Remove(dir) // or making the folder says why not
		}
	}
	_ = scan.RemoveEmpty(w.Tree, name)
	temporary := rand.Text()
	mode := content.KeepPermissions(cmp.Or(perm, c.Kind.Mode().Perm()), 0, c.Kind)
	if err := w.Contents().ExtractAndFlush(c, mode, staging, temporary); err != nil {
		return err
	}
	if err := w.Tree.MkdirAll(relpath.Parent(name)); err != nil {
		return err
	}
	return staging.Rename(temporary, w.Tree, name)
}
