// Package cp copies a file or folder between the host and a room, and has what comes out confirmed as an apply would.
package cp

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/room"
	"github.com/agent-room/room/internal/transfer"
)

// A Copier copies files between the host and a room, which may be running.
type Copier struct {
	room  *room.Room
	files room.Files
}

// For returns the Copier of a room, and fails if there is no such room.
func For(r *room.Room) (Copier, error) {
	files, err := room.FilesOf(r)
	return Copier{r, files}, err
}

// Copied says what a copy has done.
type Copied struct {
	transfer.Summary
	Done     bool            `json:"copied"`
	CallOuts []transfer.Note `json:"call_outs"`
}

// In copies a file or folder of the host's into the room.
func (c Copier) In(ctx context.Context, source, destination string) (Copied, error) {
	r := c.room
	from, err := c.openHostPath(source)
	if err != nil {
		return Copied{}, err
	}
	defer from.Close()
	if hostpath.Overlap(from.Full(from.Name), r.State) {
		return Copied{}, fmt.Errorf("%s overlaps room's state, which has your secrets and other rooms; name something else", source)
	}
	filter, err := c.inbound(ctx, from)
	if err != nil {
		return Copied{}, err
	}
	at := transfer.InRoom(r.Place, destination)
	to := transfer.Into(at.Name, source, destination)
	copied := Copied{Done: true, CallOuts: []transfer.Note{}}
	send := func(w io.Writer) (err error) {
		copied.Summary, err = transfer.Send(w, from.Tree, from.Name, filter)
		return err
	}
	err = transfer.Pipe(send, func(stream io.Reader) error {
		return c.files.Reach(ctx, at, at.UnpackArgs(to), stream, io.Discard, func(tree transfer.Tree) error {
			if at.Anchor == transfer.Home && r.Stack() == policy.Stranger {
				return fmt.Errorf("each start empties the home folder of %s; copy into its project, or start it first", r.Name)
			}
			return transfer.Unpack(ctx, stream, tree, to)
		})
	})
	return copied, err
}

// inbound returns the filter that keeps the project's private files from coming in with a folder, or nil if it can have none.
func (c Copier) inbound(ctx context.Context, from transfer.HostPath) (transfer.Filter, error) {
	root, source := c.room.Project.Root, from.Full(from.Name)
	if from.Name != "." || !hostpath.Overlap(source, root) { // only a folder is its tree's top
		return nil, nil
	}
	folder, inProject := strings.CutPrefix(source, root+"/")
	if !inProject {
		folder = "."
	}
	private, err := c.files.PrivateBelow(ctx, folder)
	return func(name string, _ fs.FileMode) string {
		if name, inProject := strings.CutPrefix(from.Full(name), root+"/"); inProject && private[name] {
			return "it is kept from the room unless you name it"
		}
		return ""
	}, err
}

// Out copies a file or folder of the room's to the host. If any file is called out, it places none unless agrees says so.
func (c Copier) Out(ctx context.Context, source, destination string, agrees func([]transfer.Note) bool) (Copied, error) {
	to, err := c.openHostPath(destination)
	if err != nil {
		return Copied{}, err
	}
	defer to.Close()
	at := transfer.InRoom(c.room.Place, source)
	sending, stopSending := context.WithCancel(ctx)
	defer stopSending()
	send := func(w io.Writer) error {
		err := c.files.Reach(sending, at, at.SendArgs(), strings.NewReader(""), w, func(tree transfer.Tree) error {
			_, err := transfer.Send(w, tree, at.Name, nil)
			return err
		})
		if sending.Err() != nil { // the receiver has the reason
			return context.Cause(ctx)
		}
		return err
	}
	var delivery *transfer.Delivery
	err = transfer.Pipe(send, func(stream io.Reader) (err error) {
		defer stopSending()
		delivery, err = transfer.Receive(ctx, stream, to.Tree, transfer.Into(to.Name, source, destination), transfer.Outbound)
		return err
	})
	if err != nil {
		return Copied{}, err
	}
	defer delivery.Close()
	copied := Copied{Summary: delivery.Summary}
	if copied.CallOuts, err = c.callOuts(ctx, to, delivery); err != nil {
		return Copied{}, err
	}
	if copied.Done = len(copied.CallOuts) == 0 || agrees(copied.CallOuts); copied.Done {
		err = delivery.Place()
	}
	return copied, err
}

func (c Copier) openHostPath(typed string) (transfer.HostPath, error) {
	return transfer.OpenHostPath(c.room.Place, c.room.WritableByRooms(c.room.Rooms()), typed)
}

// callOuts lists the files of a delivery that need a confirmation: those whose names say so, and those that apply would call
// out at the same place.
func (c Copier) callOuts(ctx context.Context, to transfer.HostPath, d *transfer.Delivery) ([]transfer.Note, error) {
	notes, err := to.Risks(c.room.Place, d)
	if err != nil {
		return nil, err
	}
	root := c.room.Project.Root + "/"
	index := map[string]int{}
	var names []string
	for i, note := range notes {
		if name, inProject := strings.CutPrefix(note.Path, root); inProject {
			index[name] = i
			names = append(names, name)
		}
	}
	if len(names) > 0 {
		found, err := c.files.CallOutsAt(ctx, names)
		if err != nil {
			return nil, err
		}
		for _, callOut := range found {
			notes[index[callOut.Path]].Reason = callOut.Reason
		}
	}
	return append([]transfer.Note{}, slices.DeleteFunc(notes, func(n transfer.Note) bool { return n.Reason == "" })...), nil
}
