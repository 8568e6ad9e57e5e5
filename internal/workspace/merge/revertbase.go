package merge

import (
	"context"
	"errors"

	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/store"
)

// PlanRevertBase plans how the room gets back what one step of an apply took, so that it is an unapplied change again.
// ok is false if the room has changed the file since, and the applied version cannot be merged back in.
func PlanRevertBase(ctx context.Context, w *store.Workspace, s *store.Effect) (r Rewrite, ok bool, err error) {
	now, applied := w.Files[s.Path], s.New.Base
	s.Old.Host = content.NoInfo
	file, info, _ := content.ReadFile(w.Tree, s.Path)
	// A start may have dropped the room's copy, so that the project's file shows through.
	noOwnCopy := w.Traits.Sparse && !now.Watched() && info == content.NoInfo
	if noOwnCopy && w.TreeOverProject().ShowsLower(s.Path) {
		return planRevertShownBase(ctx, w, s)
	}
	onlyBaseChanges := file == applied
	if w.Traits.EditsProject {
		onlyBaseChanges = now.File() == s.Old.File()
	}
	if now.File() == applied || onlyBaseChanges {
		return Rewrite{Path: s.Path, Base: s.Old}, true, nil
	}
	if err := w.Contents().Fetch(ctx, now.File()); err != nil {
		return r, false, err
	}
	if err := w.Contents().AddIfUnchanged(w.Tree, s.Path, file); err != nil {
		return r, false, err
	}
	base, cleanBase, err := Files(ctx, w, s.After, s.Before, now.File())
	again, cleanFile, fileErr := Files(ctx, w, s.Old.File(), applied, file)
	r = Rewrite{Path: s.Path, Base: now}
	switch {
	case err != nil || fileErr != nil:
		return r, false, errors.Join(err, fileErr)
	// The tree of a room that works in place follows the project, so only the base changes.
	case w.Traits.EditsProject:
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
	if err != nil {
		return r, false, err
	}
	if err := w.Contents().AddIfUnchanged(w.Host, s.Path, shown); err != nil {
		return r, false, err
	}
	// A file that the user has taken back by hand has no work in it.
	base, clean, err := Files(ctx, w, s.After, s.Before, shown)
	if clean && base != shown && shown != r.File {
		r.Base = store.Entry{Base: base, Forced: s.Old.Forced, Ignored: s.Old.Ignored}
		r.File = shown
	}
	return r, true, err
}

// ExpandListed moves the entries of the steps' paths to the manifest, from the listings of dependency folders where a
// start has put them. A base that undo takes back would otherwise still be found there.
func ExpandListed(w *store.Workspace, steps []*store.Effect) error {
	var names []string
	for _, s := range steps {
		names = append(names, s.Path)
	}
	return changes.TakeFromListings(w, names, func(name string, listed store.Entry) {
		if _, newer := w.Files[name]; !newer {
			w.SetBase(name, listed)
		}
	})
}
