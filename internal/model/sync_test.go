//go:build linux

package model

// keepBothSides resolves conflicts as an agent might, and sees a rebase through to its end.
const keepBothSides = `unmark() { grep -rlE "^[<=>]{7}" --exclude-dir=.git | xargs -r sed -i -E "/^[<=>]{7}/d"; }
for try in $(seq 20); do
	[ -d .git/rebase-merge ] || break
	unmark; git diff --name-only --diff-filter=U | xargs -r git add -A --
	GIT_EDITOR=true git rebase --continue >&2 || true
done
[ ! -d .git/rebase-merge ]; unmark; [ -z "$(git ls-files -u)" ] || git reset -q`

// sync brings the room up to date, or gives that up at a conflict. A sync that ends well is often followed by an
// apply, which then has to land.
func (w *world) sync() {
	if w.room.exists && w.syncThrough(w.chance(0.25)) && w.chance(0.4) {
		w.apply()
	}
}

// syncThrough syncs and resolves until nothing conflicts, and reports whether the room is then on top of the project.
func (w *world) syncThrough(abort bool) bool {
	// Commits can conflict first, and then the user's uncommitted edits.
	for range 3 {
		before := w.room
		if w.syncOnce() {
			return true
		}
		if w.mode == "direct" {
			w.start()
			continue
		}
		w.cluttered = true
		conflicted, _, _ := w.runInside(":")
		w.wantRefusal(conflicted)
		if conflicted.Rebasing && abort {
			w.abortSync(before)
			return false
		}
		w.resolve()
	}
	w.fail("sync still conflicts after each conflict was resolved", "")
	return false
}

// syncOnce reports whether the sync was free of conflicts.
func (w *world) syncOnce() bool {
	if !w.room.known {
		return w.syncUnpredicted()
	}
	want, conflict := w.replay()
	switch {
	case conflict != "" && w.mode == "direct":
		w.outcomes.add("sync: sets commits aside")
		w.command("sync --json", 0, 1)
		w.wantProjectUnchanged("sync")
		found, _, _ := w.runInside(":")
		w.wantSetAside(found)
		w.follow(found)
		return true
	case conflict != "":
		w.outcomes.add("sync: " + conflict)
		if r := w.command("sync --json", 1); len(r.Conflicts) == 0 {
			w.fail("sync names no conflict", "%s%s", r.Stdout, r.Stderr)
		}
		w.room.known = false
	default:
		w.outcomes.add("sync: " + w.describeFollowing())
		w.command("sync --json", 0)
		want.Index = nil
		w.follow(want)
	}
	w.wantProjectUnchanged("sync")
	return conflict == ""
}

func (w *world) syncUnpredicted() bool {
	w.outcomes.add("sync: not predicted")
	r := w.command("sync --json", 0, 1)
	w.wantProjectUnchanged("sync")
	if r.Status != 0 {
		return false
	}
	found, _, r := w.runInside(":")
	if r.Stayed != "" {
		w.fail("a room stays right after a sync", "%s", r.Stayed)
	}
	w.learnBase(found)
	w.noteRun(found, found)
	return true
}

// wantRefusal checks that a conflict which is not resolved cannot land unasked.
func (w *world) wantRefusal(conflicted state) {
	switch {
	case conflicted.Rebasing:
		w.outcomes.add("apply: refused in a rebase")
		w.command("apply --yes", 1)
	case hasMarkers(conflicted.Files):
		w.outcomes.add("apply: refused with markers")
		w.command("apply", 1)
	}
	w.wantProjectUnchanged("an apply that is refused")
}

func (w *world) abortSync(before room) {
	w.outcomes.add("sync: aborted")
	_, after, _ := w.runInside("git rebase --abort")
	w.wantNone("an aborted sync has lost work", w.unapplied.minus(after.Files.tokens()))
	if before.known && w.mode == "copy" {
		w.wantPredicted("a room after an aborted sync", before.state, after)
		w.room = before
	}
	w.room.state = after
}

func (w *world) resolve() {
	_, after, _ := w.runInside(keepBothSides)
	w.wantNone("a conflict has lost work", w.unapplied.minus(after.Files.tokens()))
	// To keep both sides is to write lines again that the user has removed.
	w.roomWrote.add(after.Files.tokens().minus(w.project.Files.tokens()))
	w.room.state = after
	w.wantProjectUnchanged("resolving a conflict")
}
