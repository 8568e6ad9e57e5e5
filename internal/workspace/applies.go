package workspace

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"time"
)

const (
	appliesFile = "applies"
	keptApplies = 10
)

// An application is what one apply did. It is written before the project is touched.
type application struct {
	Time    time.Time
	From    string // the commit that the room stayed at
	Steps   []*effect
	Moves   []move
	Made    map[string]bool        // folders that the project did not have
	Folders map[string]fs.FileMode // those that it had, and may have lost
	// Begun means that the steps are only a plan so far. Partial means that not all were carried out,
	// so the next apply belongs with this one.
	Begun, Partial bool
	Undoing        bool // a direct room's undo has begun to take it back
}

// An effect is what an apply or undo does to one path of the project and to its base.
type effect struct {
	Path          string
	Before, After content     // the project's file
	Perm          fs.FileMode // its permissions before
	NewPerm       fs.FileMode // those for a file that it does not have; zero for the usual ones
	Old, New      entry       // the base before and after an apply
	MovedTo       string      // where the user has moved the file; another effect changes it there
}

// Idle reports whether the project's file stays as it is.
func (e *effect) Idle() bool { return e.Before == e.After }

func (w *Workspace) readApplies() (applies []application, err error) {
	_, err = readGob(w, appliesFile, &applies)
	return applies, err
}

func (w *writer) openApplication(ctx context.Context, steps []*step, moves []move) error {
	a := application{Time: time.Now(), From: w.From, Steps: effectsOf(steps), Moves: moves, Made: map[string]bool{}, Folders: map[string]fs.FileMode{}, Begun: true}
	for _, s := range busy(steps) {
		for dir := parent(s.Path); dir != "." && !a.Made[dir] && a.Folders[dir] == 0; dir = parent(dir) {
			if info, _ := w.host.Stat(dir); info.Mode.IsDir() && (!w.traits.InPlace || w.Files[dir].Base.Kind == folder) {
				a.Folders[dir] = info.Mode
			} else {
				a.Made[dir] = true
			}
		}
		if info, _ := w.host.Stat(s.Path); info.Mode.IsDir() && s.After.Kind != absent {
			l, err := scanAll(ctx, w.host, s.Path)
			if err != nil {
				return err
			}
			a.Folders[s.Path] = info.Mode
			for name, it := range l.items {
				if it.Mode.IsDir() {
					a.Folders[name] = it.Mode
				}
			}
		}
	}
	applies, err := w.readApplies()
	if err != nil {
		return err
	}
	for i := range applies {
		applies[i].Undoing = false
	}
	return errors.Join(w.noteLitter(), writeGob(w.Workspace, appliesFile, append(applies, a)))
}

// closeApplication looks at how much of a begun apply has happened, and makes that the base. It serves
// one that worked, failed or was killed alike. A step that may not have happened counts as still to do.
func (w *writer) closeApplication(ctx context.Context) error {
	applies, err := w.readApplies()
	if err != nil || len(applies) == 0 || !applies[len(applies)-1].Begun {
		return err
	}
	a, applies := applies[len(applies)-1], applies[:len(applies)-1]
	planned := len(a.Steps)
	a.Begun, a.Steps = false, slices.DeleteFunc(a.Steps, func(s *effect) bool {
		if s.Idle() || w.traits.InPlace || w.done[s.Path] {
			return false
		}
		same, info, _ := holds(w.host, s.Path, s.After, noInfo)
		return !same && (s.After.Kind != absent || !info.Mode.IsDir())
	})
	a.Partial = len(a.Steps) < planned
	if a.Partial { // --keep-mine has not been carried out either
		a.Steps = busy(a.Steps)
	}
	for _, s := range a.Steps {
		w.setBase(s.Path, s.New)
	}
	for dir := range a.Folders {
		if _, err := w.host.Stat(dir); err != nil && w.Files[dir].Base.Kind == folder {
			delete(w.Files, dir)
		}
	}
	for dir := range a.Made {
		if info, _ := w.host.Stat(dir); info.Mode.IsDir() && w.Files[dir].Base.Kind == absent {
			w.Files[dir] = entry{Base: content{Kind: folder}}
		}
	}
	for _, m := range a.Moves {
		r, ok := w.repoAt(m.At)
		if !ok {
			a.Partial = true
		} else if value, err := r.lookUp(ctx, m.Ref); errors.Is(err, ErrNoAnswer) {
			return err
		} else if value == m.New {
			m.arrive(r)
		} else {
			a.Partial = true
		}
	}
	if err := w.logShifts(a.Steps); err != nil {
		return err
	}
	if n := len(applies); n > 0 && applies[n-1].Partial {
		a, applies = applies[n-1].then(a), applies[:n-1]
	}
	if len(a.Steps)+len(a.Moves) > 0 {
		applies = append(applies[max(0, len(applies)+1-keptApplies):], a)
	}
	if err := w.write(); err != nil {
		return err
	}
	return errors.Join(writeGob(w.Workspace, appliesFile, applies), w.prune())
}

// then joins an apply that was cut short to the one that went on from there.
func (a application) then(next application) application {
	later := map[string]*effect{}
	for _, s := range next.Steps {
		later[s.Path] = s
	}
	for _, s := range a.Steps {
		if again := later[s.Path]; again == nil {
			next.Steps = append(next.Steps, s)
		} else if again.Before == s.After {
			again.Before, again.Perm, again.Old = s.Before, s.Perm, s.Old
		}
	}
	ensure(&next.Made)
	ensure(&next.Folders)
	maps.Copy(next.Made, a.Made)
	maps.Copy(next.Folders, a.Folders)
	maps.DeleteFunc(next.Folders, func(dir string, _ fs.FileMode) bool { return a.Made[dir] })
	next.Moves = slices.Concat(a.Moves, next.Moves)
	return next
}
