package store

import (
	"cmp"
	"io/fs"
	"slices"
	"time"

	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/xmaps"
)

// AppliesFile holds the records of the last KeptApplies applies, for undo.
const (
	AppliesFile = "applies"
	KeptApplies = 10
)

// An ApplyRecord is what one apply did. It is written before the project is touched.
type ApplyRecord struct {
	Time    time.Time
	From    string // the commit that the room stayed at
	Steps   []*Effect
	Moves   []RefMove
	Made    map[string]bool        // folders that the project did not have
	Folders map[string]fs.FileMode // those that it had, and may have lost
	// Begun means that the steps are only a plan so far. Partial means that not all were carried out,
	// so the next apply belongs with this one.
	Begun, Partial bool
	Undoing        bool // a direct room's undo has begun to take it back
}

// An Effect is what an apply or undo does to one path of the project and to its base.
type Effect struct {
	Path          string
	Before, After content.Digest // the project's file
	Perm          fs.FileMode    // its permissions before
	NewPerm       fs.FileMode    // those for a file that it does not have; zero for the usual ones
	Old, New      Entry          // the base before and after an apply
	MovedTo       string         // where the user has moved the file; another effect changes it there
}

// Idle reports whether the project's file stays as it is.
func (e *Effect) Idle() bool { return e.Before == e.After }

// ReadApplies returns the records of the last applies, oldest first.
func (w *Workspace) ReadApplies() (applies []ApplyRecord, err error) {
	_, err = ReadGob(w, AppliesFile, &applies)
	return applies, err
}

// A RefMove points one of the project's refs at a commit of the room's.
type RefMove struct {
	At       string // which repository
	Ref      string
	Old, New string // "" where there is no such ref
	Current  bool   // the ref is what is checked out, so the index moves too
	Index    []IndexEdit

	Room                     string   // the room's name for New
	LastBefore, AgreedBefore string   // Last and Agreed of the GitState before the move, for undo
	RoomBefore               string   // its RoomBase then, which Room still is if the move takes none of the room's first commits
	Picked                   []string // the room's commits after Room whose changes New has too
}

// NoteDone records that a move has been made.
func (m RefMove) NoteDone(r Repo) {
	for _, commit := range m.Picked {
		xmaps.Ensure(&r.Picked)
		r.Picked[commit] = m.New
	}
	if m.Current {
		r.NoteDelivered(cmp.Or(m.Room, m.New), m.New)
	} else {
		xmaps.Mark(&r.Delivered, m.New)
	}
}

// An IndexEdit changes one path of the index.
type IndexEdit struct {
	Path     string
	Old, New IndexEntry
}

// An IndexEntry is what a git index has at one path.
type IndexEntry struct {
	Blob   string // "MODE ID", or "" for none
	Sparse bool   // it is outside a sparse checkout
}

// WithoutIdle gives the steps that change something in the project.
func WithoutIdle[S interface{ Idle() bool }](steps []S) []S {
	return slices.DeleteFunc(slices.Clone(steps), S.Idle)
}
