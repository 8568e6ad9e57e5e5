package state

import (
	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/hostpath"
)

// Writable returns what the room can write on the host, or once could: its project, wherever that was when the room was made,
// all that its record lists as ever mounted writable, and the writable ones among the mounts of a run that is being planned.
// It is the one place where that set is built.
func (r Room) Writable(record Record, mounts ...boundary.Mount) hostpath.Writable {
	return hostpath.NewWritable(r.Project.Root, record.Project).With(record.Writable...).With(boundary.WritableSources(mounts)...)
}
