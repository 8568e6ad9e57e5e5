package workspace

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/agent-room/room/internal/safefs"
)

// A rewrite gives one path of a room another base, and perhaps another file.
type rewrite struct {
	path  string
	base  entry
	file  content
	write bool
	was   []string    // in a running room, what the file may be before; see update.Edit
	perm  fs.FileMode // zero for the usual ones
}

// unsettle gives the room back what an apply took: its versions become changes again. Where a start
// has since replaced one with the project's, it is put back. It comes before the project is touched,
// so that an undo that is cut short leaves the work in both places, and never in neither.
func (w *Workspace) unsettle(ctx context.Context, steps []*effect, report *UndoReport) error {
	if err := w.unlist(steps); err != nil {
		return err
	}
	// Of the two steps for a file that the user has moved, the room has one: a start moves the room's file too.
	elsewhere := map[string]bool{}
	for _, s := range steps {
		if s.MovedTo != "" && !w.Files[s.Path].watched() {
			elsewhere[s.Path] = true
		} else if s.MovedTo != "" && w.traits.Sparse {
			elsewhere[s.MovedTo] = true
		}
	}
	var rewrites []rewrite
	for _, s := range steps {
		if elsewhere[s.Path] {
			continue
		}
		r, ok, err := w.planUnsettle(ctx, s)
		if err != nil {
			return err
		} else if r.write && w.config.Running {
			return w.refuseRunning()
		}
		r.perm = s.NewPerm
		if rewrites = append(rewrites, r); ok {
			continue
		}
		kept := fmt.Sprintf("%s/%s/%s", replacedDir, time.Now().UTC().Format(replacedLayout), s.Path)
		if err := errors.Join(w.state.MkdirAll(parent(kept)), w.state.RemoveAll(kept), w.unstore(s.New.Base, s.New.Base.Kind.mode(), w.state, kept)); err != nil {
			return err
		}
		report.Remarks = append(report.Remarks, "the room has changed "+s.Path+" again, so its applied version is in "+w.path(kept))
	}
	return w.rewrite(rewrites)
}

// planUnsettle is not ok if the room's applied version cannot be put back.
func (w *Workspace) planUnsettle(ctx context.Context, s *effect) (r rewrite, ok bool, err error) {
	now, applied := w.Files[s.Path], s.New.Base
	s.Old.Host = noInfo
	file, info, _ := readFile(w.tree, s.Path)
	if w.traits.Sparse && !now.watched() && info == noInfo && w.viewLayers().ShowsLower(s.Path) { // a start has let the project's show
		return w.planUnsettleShown(ctx, s)
	}
	if now.file() == applied || !w.traits.InPlace && file == applied || w.traits.InPlace && now.file() == s.Old.file() {
		return rewrite{path: s.Path, base: s.Old}, true, nil
	}
	if err := errors.Join(w.fetch(ctx, now.file()), w.keep(w.tree, s.Path, file)); err != nil {
		return r, false, err
	}
	base, cleanBase, err := w.merge(ctx, s.After, s.Before, now.file())
	again, cleanFile, fileErr := w.merge(ctx, s.Old.file(), applied, file)
	switch r = (rewrite{path: s.Path, base: now}); {
	case err != nil || fileErr != nil:
		return r, false, errors.Join(err, fileErr)
	// The tree of a room that works in place follows the project, so only the base changes.
	case w.traits.InPlace:
		if cleanBase {
			r.base = entry{Base: base, Forced: now.Forced}
		}
	case cleanBase && cleanFile:
		r = rewrite{path: s.Path, base: entry{Base: base, Forced: now.Forced}, file: again, write: again != file}
	case file == now.file(): // the room has only the project's version, which the project still has
		r = rewrite{path: s.Path, base: s.Old, file: applied, write: true}
	default:
		if cleanBase { // or the next start would take the work out of the room too, as from a file that it has moved
			r.base = entry{Base: base, Forced: now.Forced}
		}
		return r, applied.Kind == absent, nil
	}
	return r, true, nil
}

// planUnsettleShown gives an overlay its own copy of the project's file, with what undo will leave there as the base.
func (w *Workspace) planUnsettleShown(ctx context.Context, s *effect) (r rewrite, ok bool, err error) {
	r = rewrite{path: s.Path, base: s.Old, file: s.New.Base, write: true}
	if s.Idle() || w.isPrivate(s.Path) {
		return r, true, nil
	}
	shown, _, err := readFile(w.host, s.Path)
	if err = cmp.Or(err, w.keep(w.host, s.Path, shown)); err != nil {
		return r, false, err
	}
	// A file that the user has taken back by hand has no work in it.
	base, clean, err := w.merge(ctx, s.After, s.Before, shown)
	if clean && base != shown && shown != r.file {
		r.base, r.file = entry{Base: base, Forced: s.Old.Forced, Ignored: s.Old.Ignored}, shown
	}
	return r, true, err
}

// rewrite changes the tree and then the manifest. Where a folder with files in it is in the way, it changes neither.
func (w *Workspace) rewrite(rewrites []rewrite) error {
	staging, done := w.lazyScratch()
	defer done()
	// Deletions first, to make way.
	slices.SortStableFunc(rewrites, func(a, b rewrite) int { return min(int(a.file.Kind), 1) - min(int(b.file.Kind), 1) })
	for _, r := range rewrites {
		if r.write {
			dir, err := staging()
			if err == nil {
				err = w.place(dir, r.path, r.file, r.perm)
			}
			if passable(err) || errors.Is(err, errIsFolder) {
				continue
			} else if err != nil {
				return err
			}
		}
		w.setBase(r.path, r.base)
		w.mode.NoteBase(r.path)
	}
	return w.write()
}

// place puts a stored content into the tree, or takes a file out. An overlay's next start marks a deletion.
func (w *Workspace) place(staging *safefs.Dir, name string, c content, perm fs.FileMode) error {
	if c.Kind == absent {
		if w.hasFile(name) {
			return w.tree.Remove(name)
		}
		return nil
	}
	for dir := parent(name); dir != "."; dir = parent(dir) {
		if info, _ := w.tree.Stat(dir); info.Whiteout() {
			_ = w.tree.Remove(dir) // or making the folder says why not
		}
	}
	_ = removeEmpty(w.tree, name)
	temporary := rand.Text()
	if err := errors.Join(w.unstore(c, keepPermissions(cmp.Or(perm, c.Kind.mode().Perm()), 0, c.Kind), staging, temporary), w.tree.MkdirAll(parent(name))); err != nil {
		return err
	}
	return staging.Rename(temporary, w.tree, name)
}
