package workspace

import (
	"context"
	"errors"
	"slices"
	"time"
)

// A snapshot's base is the project as it was then. The user's later edits come in at the next start, as
// ever. This room's own later applies and undos must not, or they would replace what was just restored.
// So while there are snapshots each is logged, and a restore moves the base past them.

const shiftsFile = snapshotsDir + "/.shifts"

// A shift is what an apply or undo did to one of the project's files.
type shift struct {
	Time     time.Time
	Path     string
	From, To content
}

func (w *Workspace) readShifts(since time.Time) (shifts []shift, err error) {
	_, err = readGob(w, shiftsFile, &shifts)
	return slices.DeleteFunc(shifts, func(s shift) bool { return s.Time.Before(since) }), err
}

func (w *Workspace) logShifts(steps []*effect) error {
	snapshots, err := w.Snapshots()
	if steps = busy(steps); err != nil || len(snapshots) == 0 || len(steps) == 0 || w.traits.InPlace {
		return err
	}
	shifts, err := w.readShifts(snapshots[0].Created)
	for _, s := range steps {
		if w.mayBePrivate(s.Path) { // a restore would give the room the user's version
			continue
		}
		if (s.Before.Kind == absent || w.shareWithSnapshots(s.Before)) && (s.After.Kind == absent || w.shareWithSnapshots(s.After)) {
			shifts = append(shifts, shift{time.Now(), s.Path, s.Before, s.After})
		}
	}
	return errors.Join(err, writeGob(w, shiftsFile, shifts))
}

// shiftBase moves a restored base past the shifts, and leaves what the room sees as it is.
func (w *Workspace) shiftBase(ctx context.Context, shifts []shift) error {
	rewrites := map[string]rewrite{}
	for _, s := range shifts {
		r, again := rewrites[s.Path]
		if !again {
			r = rewrite{path: s.Path, base: w.Files[s.Path]}
			if _, err := w.tree.Stat(s.Path); w.traits.Sparse && err != nil && !r.base.watched() && w.viewLayers().ShowsLower(s.Path) {
				r = rewrite{path: s.Path, base: entry{Base: s.From}, file: s.From, write: true} // it saw the project's
			}
		}
		if err := w.fetch(ctx, r.base.file()); err != nil {
			return err
		}
		base, clean, err := w.merge(ctx, s.From, s.To, r.base.file())
		if err != nil {
			return err
		} else if clean && base != r.base.file() {
			r.base = entry{Base: base, Forced: r.base.Forced}
			rewrites[s.Path] = r
		}
	}
	var all []rewrite
	for _, name := range sortedKeys(rewrites) {
		all = append(all, rewrites[name])
	}
	return w.rewrite(all)
}
