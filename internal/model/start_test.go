//go:build linux

package model

import (
	"maps"
	"slices"
	"strings"
)

// A base is the project's commit and files when it and the room last agreed.
type base struct {
	commit commit
	files  tree
}

// A room is the state that was last seen or predicted inside. Its base and commits mean something only while it is known.
type room struct {
	state
	exists, known bool
	base          base
	commits       int // how many at the end of the log are unapplied work
}

func (w *world) hasWork() bool {
	return w.room.commits > 0 || w.mode != "direct" && !maps.Equal(w.room.Files, w.room.base.files)
}

// projectHasAllWork reports whether the user has made each of the room's changes too, so that it has none to stay for.
func (w *world) projectHasAllWork() bool {
	differs := func(path string) bool { return w.room.Files[path] != w.project.Files[path] }
	return w.room.commits == 0 && !slices.ContainsFunc(changedPaths(w.room.base.files, w.room.Files), differs)
}

// follow notes that the room is in the given state, on top of the project as it is.
func (w *world) follow(s state) {
	w.room = room{
		state:   s,
		exists:  true,
		known:   true,
		base:    base{w.project.Log.head(), w.project.Files},
		commits: len(s.Log) - len(w.project.Log),
	}
}

func (w *world) start() { w.visit(":") }

func (w *world) roomEdits() {
	w.visit(w.roomsEdit())
	w.outcomes.add("edit")
}

func (w *world) roomCommits() {
	w.visit(w.roomsEdit() + "; " + w.commit("room") + w.pick("", "", "; "+w.roomsEdit()))
	w.outcomes.add("commit")
}

func (w *world) roomsEdit() string {
	files := w.project.Files
	if w.room.exists && w.mode != "direct" && w.chance(0.5) {
		files = w.room.Files
	}
	if w.chance(0.12) {
		return w.rename("room", files)
	}
	return w.edit("room", files)
}

// visit starts or joins the room, checks what it finds there, and notes what the script makes of that.
func (w *world) visit(script string) {
	before, after, r := w.runInside(script)
	if w.running {
		w.checkJoin(before)
	} else {
		w.checkStart(before, r.Stayed)
	}
	w.noteRun(before, after)
}

func (w *world) noteRun(before, after state) {
	w.wantNone("the room has lost work", w.unapplied.minus(before.Files.tokens()))
	w.wantNoReverts("the room", before)
	w.noteRoomsEdit(before.Files, after.Files)
	// A script may commit a line and then replace it, so that the files never show it.
	w.roomWrote.add(after.Log.head().Files.tokens().minus(before.Log.head().Files.tokens(), before.Files.tokens()))
	w.room.state = after
	w.room.commits += len(after.Log) - len(before.Log)
	if w.mode == "direct" {
		w.wantSame("a direct room's files are not the project's", w.project.Files, before.Files)
		w.project.Files = after.Files
	}
	w.wantProjectUnchanged("a run")
}

func (w *world) checkJoin(found state) {
	w.outcomes.add("join")
	if w.room.known {
		w.wantPredicted("a running room", w.room.state, found)
	}
}

// predictStart gives the state of a known room after a start, or else the reason why it stays.
func (w *world) predictStart() (want state, reason string) {
	switch {
	case !w.hasWork():
		return w.project, ""
	case w.project.Rebasing:
		return state{}, "the project is rebasing"
	case !w.project.Log.contains(w.room.base.commit.ID):
		return state{}, "the project has left the base"
	}
	return w.replay()
}

// checkStart judges the state that a start has made, given the reason that room gave for staying, if any.
func (w *world) checkStart(found state, stayed string) {
	if !w.room.exists {
		w.follow(w.project)
	}
	if !w.room.known {
		w.outcomes.add("start: not predicted")
		if stayed == "" {
			w.learnBase(found)
		}
		return
	}
	want, reason := w.predictStart()
	if reason != "" && stayed == "" && w.projectHasAllWork() {
		want, reason = w.project, ""
	}
	switch {
	case reason != "" && w.mode == "direct":
		w.outcomes.add("start: sets commits aside, " + reason)
		w.wantSetAside(found)
		w.follow(found)
	case reason != "":
		w.outcomes.add("start: stays, " + reason)
		w.wantStayed(found)
		if stayed == "" {
			w.fail("a room stays without saying so", "%s", reason)
		}
	default:
		w.outcomes.add("start: " + w.describeFollowing())
		if stayed != "" {
			w.fail("a room stays though git can replay its work", "%s", stayed)
		}
		w.wantPredicted("a room that follows", want, found)
		w.follow(found)
	}
}

func (w *world) describeFollowing() string {
	moved := w.project.Log.head().ID != w.room.base.commit.ID
	switch {
	case !w.hasWork():
		return "no work"
	case moved && w.room.commits > 0:
		return "rebases commits"
	case moved || !maps.Equal(w.project.Files, w.room.base.files):
		return "merges files"
	}
	return "the project is at the base"
}

// learnBase takes a room's word that it has followed the project, as far as the ledger bears that out.
func (w *world) learnBase(found state) {
	if !found.Log.contains(w.project.Log.head().ID) {
		w.fail("a room that does not say that it stays lacks the project's commit", "%q", found.Log.subjects())
	}
	w.wantOnlyTheRoomsEdits("a room that follows", w.project.Files, found.Files)
	w.follow(found)
}

func (w *world) wantStayed(found state) {
	w.wantPredicted("a room that stays", w.room.state, found)
	if w.room.Index != nil {
		w.wantSame("a room that stays has another index", w.room.Index, found.Index)
	}
}

// wantSetAside checks a direct room whose commits cannot be replayed.
func (w *world) wantSetAside(found state) {
	w.cluttered = true
	w.wantPredicted("a direct room that cannot keep its commits", w.project, found)
	head := w.room.Log.head()
	for name, id := range found.Refs {
		if strings.HasPrefix(name, "refs/heads/room-kept-") && (id == head.ID || head.ID == "") {
			return
		}
	}
	w.fail("no branch keeps a direct room's commits", "%s is not in %v", head.ID, found.Refs)
}

// detachOrStop leaves a copy running. In the other modes, what the user's edits during a run do is left open.
func (w *world) detachOrStop() {
	if w.running || w.mode != "copy" || !w.room.known {
		w.stop()
		return
	}
	_, reason := w.predictStart() // which run -d does not report
	w.command(w.runLine()+" -d sleep 3600", 0)
	w.running = true
	found, _, _ := w.runInside(":")
	w.checkStart(found, reason)
	w.noteRun(found, found)
	w.outcomes.add("detach")
}

func (w *world) stop() {
	if w.running {
		w.command("stop", 0)
		w.running = false
	}
}
