//go:build linux

package model

import (
	"fmt"
	"maps"
)

// A snapshot is what the model knew when room took one.
type snapshot struct {
	label     string
	room      room
	unapplied tokens
	landings  int
}

func (w *world) snapshot() {
	if !w.room.exists {
		return
	}
	label := fmt.Sprint("step-", w.step.number)
	w.command("snapshot "+label, 0)
	w.wantProjectUnchanged("a snapshot")
	w.snapshots = append(w.snapshots, snapshot{label, w.room, maps.Clone(w.unapplied), w.landings})
	w.cluttered = true
	w.outcomes.add("snapshot")
}

func (w *world) restore() {
	if len(w.snapshots) == 0 { // so that a later restore has one
		w.snapshot()
		return
	}
	w.stop()
	saved := w.snapshots[w.random.IntN(len(w.snapshots))]
	if w.mode == "direct" {
		w.restoreDirect(saved)
		return
	}
	w.command("restore "+saved.label, 0)
	w.wantProjectUnchanged("a restore")
	w.room = saved.room
	w.unapplied = maps.Clone(saved.unapplied)
	if saved.landings == w.landings {
		w.outcomes.add("restore")
		return
	}
	w.outcomes.add("restore: across an apply or undo")
	w.room.known = false
	w.unapplied = w.unapplied.minus(w.everApplied)
}

// restoreDirect may be refused, since it changes the project.
func (w *world) restoreDirect(saved snapshot) {
	if w.command("restore "+saved.label, 0, 1).Status != 0 {
		w.outcomes.add("restore: direct, refused")
	} else {
		w.outcomes.add("restore: direct")
	}
	before := w.look()
	w.wantOnlyTheRoomsEdits("the project after a restore", before.Files, w.project.Files, w.roomMoved)
	w.wantSame("restore changes the project's commits", before.Log, w.project.Log)
	w.room.known = false
}

// remove tries room rm. If that takes the room, the sequence goes on with it recovered or with a new one.
func (w *world) remove() {
	if !w.room.exists {
		return
	}
	recovering := w.chance(0.7) && !leftOut("recover")
	note := w.newToken("room")
	if recovering {
		w.visit("echo " + note + " > ~/note")
	}
	w.stop()
	r := w.command("rm", w.statusesOfRemove()...)
	w.wantProjectUnchanged("rm")
	switch {
	case r.Status != 0:
		w.outcomes.add("rm: refused")
	case recovering:
		w.outcomes.add("rm: recovered")
		w.command("recover main", 0)
		w.wantProjectUnchanged("recover")
		w.visit("grep -qx " + note + " ~/note")
	default:
		w.outcomes.add("rm")
		w.room = room{}
		w.applies = nil
		w.snapshots = nil
		w.cluttered = false
	}
}

func (w *world) statusesOfRemove() []int {
	switch {
	case len(w.unapplied) > 0:
		return []int{1}
	case !w.room.known || w.mode == "direct" && w.room.commits == 0:
		return []int{0, 1}
	case w.hasWork():
		return []int{1}
	case w.cluttered:
		return []int{0, 1}
	}
	return []int{0}
}
