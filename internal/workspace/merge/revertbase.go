package merge

import (
	"cmp"
	"context"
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
	Write bool
	Was   []string    // in a running room, what the file may be before; see update.Edit
	Perm  fs.FileMode // zero for the usual ones
}

// PlanRevertBase is not ok if the room's applied version cannot be put back.
func PlanRevertBase(ctx context.Context, w *store.Workspace, s *store.Effect) (r Rewrite, ok bool, err error) {
	now, applied := w.Files[s.Path], s.New.Base
	s.Old.Host = content.NoInfo
	file, info, _ := content.ReadFile(w.Tree, s.Path)
	if w.Traits.Sparse && !now.Watched() && info == content.NoInfo && w.TreeOverProject().ShowsLower(s.Path) { // a start has let the project's show
		return planRevertShownBase(ctx, w, s)
	}
	if now.File() == applied || !w.Traits.InPlace && file == applied || w.Traits.InPlace && now.File() == s.Old.File() {
		return Rewrite{Path: s.Path, Base: s.Old}, true, nil
	}
	if err := errors.Join(w.Contents().Fetch(ctx, now.File()), w.Contents().AddIfUnchanged(w.Tree, s.Path, file)); err != nil {
		return r, false, err
	}
	base, cleanBase, err := Files(ctx, w, s.After, s.Before, now.File())
	again, cleanFile, fileErr := Files(ctx, w, s.Old.File(), applied, file)
	switch r = (Rewrite{Path: s.Path, Base: now}); {
	case err != nil || fileErr != nil:
		return r, false, errors.Join(err, fileErr)
	// The tree of a room that works in place follows the project, so only the base changes.
	case w.Traits.InPlace:
		if cleanBase {
			r.Base = store.Entry{Base: base, Forced: now.Forced}
		}
	case cleanBase && cleanFile:
		r = Rewrite{Path: s.Path, Base: store.Entry{Base: base, Forced: now.Forced}, File: again, Write: again != file}
	case file == now.File(): // the room has only the project's version, which the project still has
		r = Rewrite{Path: s.Path, Base: s.Old, File: applied, Write: true}
	default:
		if cleanBase { // or the next start would take the work out of the room too, as from a file that it has moved
			r.Base = store.Entry{Base: base, Forced: now.Forced}
		}
		return r, applied.Kind == content.Absent, nil
	}
	return r, true, nil
}

// planRevertShownBase gives an overlay its own copy of the project's file, with what undo will leave there as the base.
func planRevertShownBase(ctx context.Context, w *store.Workspace, s *store.Effect) (r Rewrite, ok bool, err error) {
	r = Rewrite{Path: s.Path, Base: s.Old, File: s.New.Base, Write: true}
	if s.Idle() || w.IsPrivate(s.Path) {
		return r, true, nil
	}
	shown, _, err := content.ReadFile(w.Host, s.Path)
	if err = cmp.Or(err, w.Contents().AddIfUnchanged(w.Host, s.Path, shown)); err != nil {
		return r, false, err
	}
	// A file that the user has taken back by hand has no work in it.
	base, clean, err := Files(ctx, w, s.After, s.Before, shown)
	if clean && base != shown && shown != r.File {
		r.Base, r.File = store.Entry{Base: base, Forced: s.Old.Forced, Ignored: s.Old.Ignored}, shown
	}
	return r, true, err
}

// RewriteAll changes the tree and then the manifest. Where a folder with files in it is in the way, it changes neither.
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
	if err := errors.Join(w.Contents().ExtractAndFlush(c, content.KeepPermissions(cmp.Or(perm, c.Kind.Mode().Perm()), 0, c.Kind), staging, temporary), w.Tree.MkdirAll(relpath.Parent(name))); err != nil {
		return err
	}
	return staging.Rename(temporary, w.Tree, name)
}
