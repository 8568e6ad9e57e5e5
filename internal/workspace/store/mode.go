package store

import (
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/scan"
)

// A Mode is the part of a workspace that differs between copy, overlay and direct. Shared code calls a Mode where the
// modes do different work, and reads their traits where it only needs a fact.
//
// Mode holds what the lowest layer needs. A higher layer declares its own interface,
// such as space.ProjectWeigher, and finds it by a type assertion.
type Mode interface {
	// Below returns the folder that shows through where the tree has nothing, or nil if the tree is whole.
	Below() *safefs.Dir
	// Claims reports whether a path counts as a change although the room ignores it.
	Claims(name string) bool
	// NoteBase is called when the host has given a path of the tree its base.
	NoteBase(name string)
	// ForgetBase is called when the host has taken a path out of the tree and the manifest.
	ForgetBase(name string)
	// NeededContents lists what the store must keep for the mode, besides the bases.
	NeededContents() []content.Digest
	// Unlisted returns what runs have done in the project that no diff shows.
	Unlisted() Unlisted
}

// An Unlisted describes what a room has done in the project that is not among its changes.
type Unlisted struct {
	Notes    []scan.Skip // on single paths, from the last run
	Ignored  int         // how many ignored paths the last run has made, changed or removed
	CallOuts []scan.Skip // from all runs since the last apply
}

// A BaseMode is the Mode of a tree that holds all of the room's files. Each mode embeds it and overrides what differs.
type BaseMode struct{ *Workspace }

// Below returns the link layer if any dependency folder is in it.
func (w BaseMode) Below() *safefs.Dir {
	if len(w.Lent) > 0 {
		return w.Lower
	}
	return nil
}

// Claims claims no ignored path.
func (BaseMode) Claims(string) bool { return false }

// NoteBase does nothing.
func (BaseMode) NoteBase(string) {}

// ForgetBase does nothing.
func (BaseMode) ForgetBase(string) {}

// NeededContents needs nothing besides the bases.
func (BaseMode) NeededContents() []content.Digest { return nil }

// Unlisted returns nothing, since the runs cannot touch the project.
func (BaseMode) Unlisted() Unlisted { return Unlisted{} }
