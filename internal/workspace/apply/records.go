package apply

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/merge"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/snapshot"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// beginRecord writes down the planned steps and moves, and the folders that they may make or remove, before any is
// carried out.
func (w *Writer) beginRecord(ctx context.Context, steps []*merge.Step, moves []store.RefMove) error {
	a := store.ApplyRecord{
		Time:    time.Now(),
		From:    w.From,
		Steps:   merge.EffectsOf(steps),
		Moves:   moves,
		Made:    map[string]bool{},
		Folders: map[string]fs.FileMode{},
		Begun:   true,
	}
	for _, s := range store.WithoutIdle(steps) {
		for dir := relpath.Parent(s.Path); dir != "." && !a.Made[dir] && a.Folders[dir] == 0; dir = relpath.Parent(dir) {
			if info, _ := w.Host.Stat(dir); info.Mode.IsDir() && (!w.Traits.EditsProject || w.Files[dir].Base.Kind == content.Folder) {
				a.Folders[dir] = info.Mode
			} else {
				a.Made[dir] = true
			}
		}
		if info, _ := w.Host.Stat(s.Path); info.Mode.IsDir() && s.After.Kind != content.Absent {
			l, err := scan.ListAll(ctx, w.Host, s.Path)
			if err != nil {
				return err
			}
			a.Folders[s.Path] = info.Mode
			for name, it := range l.Items {
				if it.Mode.IsDir() {
					a.Folders[name] = it.Mode
				}
			}
		}
	}
	applies, err := w.ReadApplies()
	if err != nil {
		return err
	}
	for i := range applies {
		applies[i].Undoing = false
	}
	if err := w.recordIntent(); err != nil {
		return err
	}
	return store.WriteGob(w.Workspace, store.AppliesFile, append(applies, a))
}

// closeRecord finds out how much of a begun apply has happened, and makes that the base. It serves alike for an apply
// that worked, failed or was killed. A step that may not have happened counts as still to do.
func (w *Writer) closeRecord(ctx context.Context) error {
	applies, err := w.ReadApplies()
	if err != nil || len(applies) == 0 || !applies[len(applies)-1].Begun {
		return err
	}
	a, applies := applies[len(applies)-1], applies[:len(applies)-1]
	planned := len(a.Steps)
	a.Begun = false
	a.Steps = slices.DeleteFunc(a.Steps, func(s *store.Effect) bool { return !w.happened(s) })
	a.Partial = len(a.Steps) < planned
	if a.Partial { // --keep-mine has not been carried out either
		a.Steps = store.WithoutIdle(a.Steps)
	}
	advanceBase(w.Workspace, a)
	for _, m := range a.Moves {
		r, ok := w.RepoAt(m.At)
		if !ok {
			a.Partial = true
		} else if value, err := r.LookUp(ctx, m.Ref); errors.Is(err, git.ErrNoAnswer) {
			return err
		} else if value == m.New {
			m.NoteDone(r)
		} else {
			a.Partial = true
		}
	}
	if err := snapshot.AppendApplyLog(w.Workspace, a.Steps); err != nil {
		return err
	}
	if n := len(applies); n > 0 && applies[n-1].Partial {
		a = joinRecords(applies[n-1], a)
		applies = applies[:n-1]
	}
	if len(a.Steps)+len(a.Moves) > 0 {
		applies = append(applies[max(0, len(applies)+1-store.KeptApplies):], a)
	}
	if err := w.Checkpoint(); err != nil {
		return err
	}
	return errors.Join(store.WriteGob(w.Workspace, store.AppliesFile, applies), w.Contents().Prune())
}

// happened reports whether the project has the result of a step.
func (w *Writer) happened(s *store.Effect) bool {
	if s.Idle() || w.Traits.EditsProject || w.done[s.Path] {
		return true
	}
	same, info, _ := content.Matches(w.Host, s.Path, s.After, content.NoInfo)
	return same || s.After.Kind == content.Absent && info.Mode.IsDir()
}

// advanceBase makes an apply's steps the room's base, with the folders that they have made and removed.
func advanceBase(w *store.Workspace, a store.ApplyRecord) {
	for _, s := range a.Steps {
		w.SetBase(s.Path, s.New)
	}
	for dir := range a.Folders {
		if _, err := w.Host.Stat(dir); err != nil && w.Files[dir].Base.Kind == content.Folder {
			delete(w.Files, dir)
		}
	}
	for dir := range a.Made {
		if info, _ := w.Host.Stat(dir); info.Mode.IsDir() && w.Files[dir].Base.Kind == content.Absent {
			w.Files[dir] = store.Entry{Base: content.Digest{Kind: content.Folder}}
		}
	}
}

// joinRecords joins an apply that was cut short to the one that went on from there, so that one undo takes back both.
func joinRecords(a store.ApplyRecord, next store.ApplyRecord) store.ApplyRecord {
	later := map[string]*store.Effect{}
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
	xmaps.Ensure(&next.Made)
	xmaps.Ensure(&next.Folders)
	maps.Copy(next.Made, a.Made)
	maps.Copy(next.Folders, a.Folders)
	maps.DeleteFunc(next.Folders, func(dir string, _ fs.FileMode) bool { return a.Made[dir] })
	next.Moves = slices.Concat(a.Moves, next.Moves)
	return next
}

// flushForUndo flushes what it takes to undo some steps, before they are carried out: the contents on both sides of each, the
// room's own file, the copies of what is replaced, and the records. The project may be on another disk than these.
func flushForUndo(w *store.Workspace, steps []*store.Effect) error {
	applies, err := w.ReadApplies()
	if err != nil {
		return err
	}
	if n := len(applies); n > 0 && applies[n-1].Begun { // which also has the steps that change no file
		steps = slices.Concat(steps, applies[n-1].Steps)
	}
	names := map[string]bool{store.ContentsDir: true}
	for _, s := range steps {
		names[store.TreeDir+"/"+s.Path] = true
		for _, c := range []content.Digest{s.Before, s.After, s.Old.Base, s.New.Base} {
			if c.Kind.IsFile() {
				names[store.ContentPath(c)] = true
			}
		}
	}
	newest := ""
	copies, _ := w.State.Glance(store.ReplacedDir) // there may be none
	for _, e := range copies {
		newest = max(newest, store.ReplacedDir+"/"+e.Name)
	}
	if newest == "" {
		return errors.Join(w.State.Flush(xmaps.SortedKeys(names)...), w.State.Flush("."))
	}
	return errors.Join(w.State.Flush(xmaps.SortedKeys(names)...), w.FlushBelow(newest))
}

// noteHandedOver records each applied file that the room wrote in full and that a later start might withhold, because
// it is ignored, filtered or named like a secret. The room may go on seeing what it wrote itself.
func noteHandedOver(w *store.Workspace, steps []*merge.Step) {
	for _, s := range steps {
		ownBase := s.From.Kind == content.Absent || s.From == w.HandedOver[s.Path] || s.From == w.Git.Committed[s.Path].File
		if !ownBase || !s.To.Kind.IsFile() || !s.After.Kind.IsFile() {
			continue
		}
		_, again := w.HandedOver[s.Path]
		mayBeWithheld := s.Change.Forced || w.Git.Filters
		if again || mayBeWithheld || scan.HasSecretName(s.Path, false) || store.IgnoredInRoom(w, s.Path) {
			xmaps.Ensure(&w.HandedOver)
			w.HandedOver[s.Path] = s.To
		}
	}
}
