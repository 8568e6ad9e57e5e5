// Package mode names the ways in which a room can have its project, and says what sets each apart.
//
// Other packages store and print a Name, and decide by its Traits. They never compare a name with a constant.
package mode

import (
	"fmt"
	"slices"
)

// A Name is a value of --workspace. It is stored in room.json.
type Name string

// The modes.
const (
	Copy    Name = "copy"    // the room works in a copy of the project
	Overlay Name = "overlay" // the room works in an upper layer over the project
	Direct  Name = "direct"  // the room works in the project itself

	// Default is the mode of a room that asks for none.
	Default = Copy
)

// Traits are the properties of a mode that other code may depend on. The zero value describes a private copy.
type Traits struct {
	// SharesFiles means that the project's own folder is mounted into the room. That needs the mounts of Linux
	// and a filesystem where each file has one name, and the room cannot be at another commit than the project.
	SharesFiles bool
	// EditsProject means that the room's edits land in the project at once, before any review.
	EditsProject bool
	// Sparse means that the room's tree holds only what the room has touched. Any other file shows through from
	// the project, so the room cannot run without an overlay mount.
	Sparse bool
}

// Traits returns the traits of a mode. A name that Parse refuses, such as the empty one, has the zero value.
func (n Name) Traits() Traits {
	switch n {
	case Overlay:
		return Traits{SharesFiles: true, Sparse: true}
	case Direct:
		return Traits{SharesFiles: true, EditsProject: true}
	}
	return Traits{}
}

// OfFork returns the mode of a fork of a room in mode n. Two rooms cannot both edit the project in place, so the
// fork of one that does is a copy.
func (n Name) OfFork() Name {
	if n.Traits().EditsProject {
		return Copy
	}
	return n
}

// Names lists the modes, the default first.
func Names() []string { return []string{string(Copy), string(Overlay), string(Direct)} }

// Parse returns the mode that text names.
func Parse(text string) (Name, error) {
	if !slices.Contains(Names(), text) {
		return "", fmt.Errorf("there is no workspace %.80q; use copy, overlay or direct", text)
	}
	return Name(text), nil
}
