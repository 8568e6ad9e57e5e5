//go:build linux

package model

import (
	"maps"
	"slices"
	"strings"
)

// tokens is a set of lines. A token names its author, the step that wrote it, and its place in that step: room-07-02.
type tokens map[string]bool

func tokensOf(text string) tokens {
	found := tokens{}
	for line := range strings.Lines(text) {
		if !strings.ContainsAny(line[:1], "<|=>") { // a conflict's marker
			found[strings.TrimSpace(line)] = true
		}
	}
	return found
}

func (t tokens) add(more tokens) { maps.Copy(t, more) }

func (t tokens) minus(others ...tokens) tokens {
	rest := tokens{}
	for token := range t {
		if !slices.ContainsFunc(others, func(other tokens) bool { return other[token] }) {
			rest[token] = true
		}
	}
	return rest
}

func (t tokens) within(other tokens) tokens { return t.minus(t.minus(other)) }

func (t tokens) String() string { return strings.Join(slices.Sorted(maps.Keys(t)), " ") }

// A ledger records who did what to each token on purpose. Its checks hold whether or not the room's base is known.
type ledger struct {
	roomWrote, roomRemoved, userRemoved tokens

	unapplied   tokens // what the room wrote and still has, and the project has yet to get
	everApplied tokens
	roomMoved   tokens // what was in a file that the room renamed
	untracked   tokens // committed, and then moved to a file that git does not track, so that a commit may drop them
	doubled     tokens // in two places at once, as when a switch brings back a file that was moved; these prove nothing
}

func newLedger() ledger {
	return ledger{tokens{}, tokens{}, tokens{}, tokens{}, tokens{}, tokens{}, tokens{}, tokens{}}
}

// noteStrays records the tokens that a step has left untracked or doubled.
func (l ledger) noteStrays(s state) {
	committed, seen := tokens{}, tokens{}
	for _, c := range s.Log {
		committed.add(c.Files.tokens())
	}
	for path, content := range s.Files {
		here := tokensOf(content)
		if s.Index[path] == "" {
			l.untracked.add(here.within(committed))
		}
		l.doubled.add(here.within(seen))
		seen.add(here)
	}
}

func (w *world) wantNone(claim string, found tokens) {
	if found = found.minus(w.doubled); len(found) > 0 {
		w.fail(claim, "%s", found)
	}
}

// wantOnlyTheRoomsEdits checks that two trees differ in no token but those that the room wrote or removed, or that are excused.
func (w *world) wantOnlyTheRoomsEdits(where string, users, got tree, excused ...tokens) {
	had, has := users.tokens().minus(excused...), got.tokens().minus(excused...)
	w.wantNone("lines of the user's are missing from "+where, had.minus(has, w.roomWrote, w.roomRemoved))
	w.wantNone("lines that the project did not have are in "+where, has.minus(had, w.roomWrote, w.roomRemoved))
}

// wantNoReverts checks that the room's commits take nothing out of the user's unless somebody removed it, and that
// the next commit would not either.
func (w *world) wantNoReverts(where string, s state) {
	var users tokens
	for i, c := range s.Log {
		if !c.byRoom() {
			users = c.Files.tokens()
			continue
		}
		dropped := s.Log[i-1].Files.tokens().minus(c.Files.tokens(), w.roomWrote, w.roomRemoved, w.userRemoved, w.untracked)
		w.wantNone("a commit of the room's reverts the user's in "+where, dropped.within(users))
	}
	kept := s.Log.head().Files.tokens().within(users).minus(w.roomWrote, w.roomRemoved, w.userRemoved)
	w.wantNone("committed lines are missing from the files of "+where, kept.minus(s.Files.tokens()))
	w.wantNone("committed lines are missing from the index of "+where, kept.minus(s.Index.tokens(), w.untracked))
}

// noteRoomsEdit records what a script did in the room.
func (w *world) noteRoomsEdit(before, after tree) {
	written, removed := after.tokens().minus(before.tokens()), before.tokens().minus(after.tokens())
	w.roomWrote.add(written)
	w.roomRemoved.add(removed)
	for path, content := range after {
		if before[path] == "" {
			w.roomMoved.add(tokensOf(content).minus(written))
		}
	}
	if w.mode != "direct" {
		w.unapplied = w.unapplied.minus(removed)
		w.unapplied.add(written)
	}
}
