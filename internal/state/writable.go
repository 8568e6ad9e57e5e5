package state

import (
	"slices"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/hostpath"
)

// Writable returns what the room can write on the host, or once could. This is the one place where that set is built, from:
//   - Project.Writable, which has the project, and anything else that the command has learnt of;
//   - the path that the project had when the room was made;
//   - all that the record lists as ever mounted writable;
//   - the writable ones among the mounts of a run that is being planned.
func (r Room) Writable(record Record, mounts ...boundary.Mount) hostpath.Writable {
	own := []string{r.Project.Root, record.Project}
	return r.Project.Writable.With(slices.Concat(own, record.Writable, boundary.WritableSources(mounts))...)
}

// WritableByRooms returns what any room can write whose folder is in one of the projects' folders, together with Project.Writable.
// It is for a command that acts on several rooms, or on none.
func (p Place) WritableByRooms(projects ...string) hostpath.Writable {
	for _, project := range projects {
		folders, _ := Subfolders(project) // there may be none
		for _, folder := range folders {
			r := p.InFolder(folder)
			p.Project.Writable = r.Writable(r.Peek())
		}
	}
	return p.Project.Writable
}
