//go:build linux

package model

import (
	"maps"
	"slices"
	"strings"
)

// An applied holds the project on both sides of an apply, and the room on both sides of it.
type applied struct {
	before, after         state
	roomBefore, roomAfter room
}

// A review is what room diff has shown.
type review struct {
	added, removed  tokens
	paths, subjects []string
	doubts          []string
}

func (w *world) review() review {
	plus, minus := tokens{}, tokens{}
	for line := range strings.Lines(w.command("diff", 0).Stdout) {
		switch {
		case strings.HasPrefix(line, "+++ "), strings.HasPrefix(line, "--- "):
		case line[0] == '+':
			plus.add(tokensOf(line[1:]))
		case line[0] == '-':
			minus.add(tokensOf(line[1:]))
		}
	}
	shown := review{added: plus.minus(minus), removed: minus.minus(plus)}
	r := w.command("diff --json", 0)
	shown.doubts = r.Doubts
	for _, change := range r.Changes {
		shown.paths = append(shown.paths, change.Path)
	}
	for _, c := range r.Commits {
		shown.subjects = append(shown.subjects, c.Subject)
	}
	return shown
}

func hasMarkers(files tree) bool {
	return slices.ContainsFunc(files.paths(), func(path string) bool { return strings.Contains(files[path], "<<<<<<<") })
}

func (w *world) apply() {
	if !w.room.exists {
		return
	}
	shown := w.review()
	if !w.room.known {
		w.outcomes.add("apply: not predicted")
		w.applyExpecting("apply --json", shown, 0, 1)
		return
	}
	line := "apply --json"
	left := w.hasWork() && !w.project.Log.contains(w.room.base.commit.ID)
	if left {
		w.outcomes.add("apply: refused, the project has left the base")
		w.applyExpecting(line, shown, 1)
		if w.chance(0.5) {
			return
		}
		line += " --yes"
	}
	if !left && len(shown.doubts) > 0 {
		w.wantGroundsFor(shown.doubts)
		w.outcomes.add("apply: refused until it is confirmed")
		w.applyExpecting(line, shown, 1)
		line += " --yes"
	}
	want, conflict := w.replay()
	if conflict != "" {
		w.outcomes.add("apply: " + conflict)
		w.applyExpecting(line, shown, 1)
		return
	}
	statuses := []int{0}
	if w.wouldReplaceStaged(want) {
		statuses = append(statuses, 1)
	}
	outcome := w.describeFollowing()
	if !w.applyExpecting(line, shown, statuses...) {
		w.outcomes.add("apply: refused over a staged version")
		return
	}
	w.outcomes.add("apply: " + outcome)
	w.wantPredicted("the project after an apply", want, w.project)
	if left && w.running {
		w.room.known = false
	}
}

// wantGroundsFor checks that apply asks only where there is something to ask about.
func (w *world) wantGroundsFor(doubts []string) {
	for _, doubt := range doubts {
		switch {
		case strings.Contains(doubt, "a sync left a conflict") && w.cluttered:
		case strings.Contains(doubt, "in ways that the files would not have") && w.room.commits > 0 && !maps.Equal(w.room.Log.head().Files, w.project.Files):
		default:
			w.fail("apply asks without a reason", "%s", doubt)
		}
	}
}

// wouldReplaceStaged reports whether commits change a file of which the index has a version that exists nowhere else.
func (w *world) wouldReplaceStaged(want state) bool {
	committed := w.project.Log.head().Files
	return slices.ContainsFunc(changedPaths(committed, want.Log.head().Files), func(path string) bool {
		return w.project.Index[path] != committed[path] && w.project.Index[path] != w.project.Files[path]
	})
}

// applyExpecting makes the checks that need no prediction, and reports whether the work has landed.
func (w *world) applyExpecting(line string, shown review, statuses ...int) bool {
	if w.command(line, statuses...).Status != 0 {
		w.wantProjectUnchanged("an apply that is refused")
		return false
	}
	before := w.look()
	if !w.project.Log.contains(before.Log.head().ID) {
		w.fail("apply rewrites the user's commits", "%q became %q", before.Log.subjects(), w.project.Log.subjects())
	}
	w.wantSame("apply changes other branches", otherRefs(before), otherRefs(w.project))
	w.wantOnlyTheRoomsEdits("the project after an apply", before.Files, w.project.Files)
	w.wantNone("apply leaves work behind", w.unapplied.minus(w.project.Files.tokens()))
	w.wantNoReverts("the project", w.project)
	w.wantAsShown(shown, before)
	w.noteApply(before, shown)
	return true
}

func otherRefs(s state) map[string]string {
	refs := maps.Clone(s.Refs)
	delete(refs, "refs/heads/"+s.Branch)
	return refs
}

// wantAsShown checks that what diff showed is what apply did.
func (w *world) wantAsShown(shown review, before state) {
	for _, c := range w.project.Log[len(before.Log):] {
		if !slices.Contains(shown.subjects, c.Subject) {
			w.fail("apply lands a commit that diff did not show", "%s is not in %q", c.Subject, shown.subjects)
		}
	}
	if w.mode == "direct" {
		w.wantSame("apply changes a direct room's files", before.Files, w.project.Files)
		return
	}
	for _, path := range changedPaths(before.Files, w.project.Files) {
		// A file that the user has renamed may be shown by its old name.
		inRoom := w.room.Files[path] != "" || w.room.base.files[path] != ""
		if w.room.known && inRoom && !slices.Contains(shown.paths, path) {
			w.fail("apply changes a file that diff did not show", "%s is not in %q", path, shown.paths)
		}
	}
	had, has := before.Files.tokens(), w.project.Files.tokens()
	w.wantNone("apply adds lines that diff did not show", has.minus(had, shown.added))
	w.wantNone("apply removes lines that diff did not show", had.minus(has, shown.removed))
	w.wantNone("apply does not add lines that diff showed", shown.added.minus(has))
	w.wantNone("apply does not remove lines that diff showed", shown.removed.within(has))
}

func (w *world) noteApply(before state, shown review) {
	record := applied{before: before, after: w.project, roomBefore: w.room}
	hadWork := !w.room.known || w.hasWork() || len(shown.added)+len(shown.removed) > 0
	if w.room.commits > 0 {
		w.room.base.commit = w.project.Log.head()
	}
	w.room.base.files = w.room.Files
	w.room.commits = 0
	w.everApplied.add(w.unapplied)
	w.unapplied = tokens{}
	record.roomAfter = w.room
	switch {
	case len(before.Log) != len(w.project.Log) || !maps.Equal(before.Files, w.project.Files):
		w.landings++
		w.applies = append(w.applies, record)
	case hadWork: // undo may or may not count an apply that changed nothing
		w.landings++
		w.applies = nil
	}
}

// land ends each sequence: whatever has happened, the work can be brought into the project.
func (w *world) land() {
	if !w.room.exists {
		return
	}
	if w.chance(0.5) { // while the project may still be ahead
		w.apply()
	}
	if !leftOut("sync") {
		w.syncThrough(false)
	}
	w.apply()
	w.stop()
	w.start()
}
