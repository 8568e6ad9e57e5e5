//go:build linux

package model

import (
	"slices"

	"github.com/google/go-cmp/cmp"
)

func (w *world) undo() {
	if w.mode == "direct" && w.room.exists {
		w.undoDirect()
		return
	}
	if len(w.applies) == 0 { // so that undo has its share of the steps
		w.apply()
	}
	if len(w.applies) == 0 {
		return
	}
	w.stop()
	last := w.applies[len(w.applies)-1]
	w.applies = w.applies[:len(w.applies)-1]
	projectIsAsLeft := cmp.Equal(last.after, w.project)
	roomIsAsLeft := cmp.Equal(last.roomAfter, w.room, cmp.AllowUnexported(room{}, base{}))
	before, whole := w.runUndo()
	w.unapplied.add(before.Files.tokens().minus(w.project.Files.tokens(), w.roomRemoved).within(w.room.Files.tokens()))
	w.room.known = false
	switch {
	case projectIsAsLeft && roomIsAsLeft:
		w.outcomes.add("undo: at once")
		if !whole {
			w.fail("undo leaves something out though nothing has happened since the apply", "")
		}
		w.wantPredicted("the project after an undo", last.before, w.project)
		w.room = last.roomBefore
	case whole:
		w.outcomes.add("undo: after later steps")
		if want, clean := w.merge(last.after.Files, before.Files, last.before.Files); clean {
			w.wantSame("undo leaves the wrong files", want, w.project.Files)
		}
	default:
		w.outcomes.add("undo: in part")
		w.applies = nil
		// Half of a rename may be undone. The other half is then a file that the room adds or deletes.
		w.noteStrays(w.project)
		w.roomWrote.add(w.roomMoved)
	}
}

// runUndo checks that undo takes back nothing of the user's. It gives the project as it was, and whether all was undone.
func (w *world) runUndo() (before state, whole bool) {
	r := w.command("undo", 0, 1)
	w.landings++
	before = w.look()
	w.wantOnlyTheRoomsEdits("the project after an undo", before.Files, w.project.Files, w.roomMoved)
	if slices.ContainsFunc(before.Log, func(c commit) bool { return !c.byRoom() && !w.project.Log.contains(c.ID) }) {
		w.fail("undo drops a commit of the user's", "%q became %q", before.Log.subjects(), w.project.Log.subjects())
	}
	w.cluttered = true
	return before, r.Status == 0
}

// undoDirect takes back what diff shows, or else the last apply.
func (w *world) undoDirect() {
	shown := w.review()
	if len(shown.added)+len(shown.removed) == 0 && len(w.applies) == 0 {
		return
	}
	w.outcomes.add("undo: direct")
	if _, whole := w.runUndo(); whole {
		w.wantNone("undo leaves lines that diff showed", shown.added.within(w.project.Files.tokens()))
	}
	w.applies = nil
	w.room.known = false
}
