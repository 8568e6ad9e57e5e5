package store

import (
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/xmaps"
)

// NotesFile holds the Notes.
const NotesFile = "notes"

// Notes is what the user has already seen or taken of the room's work.
type Notes struct {
	Looked   bool                      // there has been a diff
	Reviewed map[string]content.Digest // each change as a diff last showed it
	Commits  map[string]bool           // those that it listed
	Exported map[string]content.Digest // each change as it was last exported
	Commit   string                    // which holds them, if one does
	RoomTip  string                    // the room's own commit that it was made from
	Export   string                    // where that went: a path, or a branch's ref
	Taken    map[string]bool           // the snapshots that led to work which was applied, or with false exported
}

// ReadNotes returns the room's Notes, which are empty if none are stored.
func (w *Workspace) ReadNotes() (n Notes, err error) {
	_, err = ReadGob(w, NotesFile, &n)
	xmaps.Ensure(&n.Reviewed)
	xmaps.Ensure(&n.Exported)
	return n, err
}
