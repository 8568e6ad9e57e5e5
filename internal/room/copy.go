package room

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/control"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/supervisor"
	"github.com/agent-room/room/internal/transfer"
	"github.com/agent-room/room/internal/wire"
	"github.com/agent-room/room/internal/workspace"
)

// A Copier copies files between the host and a room, which may be running.
type Copier struct{ Room *Room }

// Copied says what a copy has done.
type Copied struct {
	transfer.Summary
	Done     bool            `json:"copied"`
	CallOuts []transfer.Note `json:"call_outs"`
}

// In copies a file or folder of the host's into the room.
func (c Copier) In(ctx context.Context, source, destination string) (Copied, error) {
	r := c.Room
	from, err := c.openHostPath(source)
	if err != nil {
		return Copied{}, err
	}
	defer from.Close()
	if hostpath.Overlap(from.Full(from.Name), r.State) {
		return Copied{}, fmt.Errorf("%s overlaps room's state, which has your secrets and other rooms; name something else", source)
	}
	at := transfer.InRoom(r.Place, destination)
	to := transfer.Into(at.Name, source, destination)
	copied := Copied{Done: true, CallOuts: []transfer.Note{}}
	send := func(w io.Writer) (err error) {
		copied.Summary, err = transfer.Send(w, from.Tree, from.Name)
		return err
	}
	err = transfer.Pipe(send, func(stream io.Reader) error {
		return c.reach(ctx, at, at.UnpackArgs(to), stream, io.Discard, func(tree transfer.Tree) error {
			if at.Anchor == transfer.Home && r.Stack() == policy.Stranger {
				return fmt.Errorf("each start empties the home folder of %s; copy into its project, or start it first", r.Name)
			}
			return transfer.Unpack(ctx, stream, tree, to)
		})
	})
	return copied, err
}

// Out copies a file or folder of the room's to the host. If any file is called out, it places none unless agrees says so.
func (c Copier) Out(ctx context.Context, source, destination string, agrees func([]transfer.Note) bool) (Copied, error) {
	to, err := c.openHostPath(destination)
	if err != nil {
		return Copied{}, err
	}
	defer to.Close()
	at := transfer.InRoom(c.Room.Place, source)
	sending, stopSending := context.WithCancel(ctx)
	defer stopSending()
	send := func(w io.Writer) error {
		err := c.reach(sending, at, at.SendArgs(), strings.NewReader(""), w, func(tree transfer.Tree) error {
			_, err := transfer.Send(w, tree, at.Name)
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
	if err := c.Room.load(); err != nil {
		return transfer.HostPath{}, c.Room.explainAbsence(err)
	}
	return transfer.OpenHostPath(c.Room.Place, c.Room.WritableByRooms(c.Room.Rooms()), typed)
}

// callOuts lists the files of a delivery that need a confirmation: those whose names say so, and those that apply would call
// out at the same place.
func (c Copier) callOuts(ctx context.Context, to transfer.HostPath, d *transfer.Delivery) ([]transfer.Note, error) {
	notes, err := to.Risks(c.Room.Place, d)
	if err != nil {
		return nil, err
	}
	root := c.Room.Project.Root + "/"
	index := map[string]int{}
	var names []string
	for i, note := range notes {
		if name, inProject := strings.CutPrefix(note.Path, root); inProject {
			index[name] = i
			names = append(names, name)
		}
	}
	if len(names) > 0 {
		err = c.Room.withWorkspace(ctx, func(w *workspace.Workspace) error {
			found, err := w.CallOutsAt(ctx, names)
			for _, callOut := range found {
				notes[index[callOut.Path]].Reason = callOut.Reason
			}
			return err
		})
	}
	return append([]transfer.Note{}, slices.DeleteFunc(notes, func(n transfer.Note) bool { return n.Reason == "" })...), err
}

// reach is the room's end of a copy. A running room runs the stage with args, so that the copy has what a command there has.
// For any other, reach calls stopped with the tree that holds the path.
func (c Copier) reach(ctx context.Context, at transfer.RoomPath, args []string, in io.Reader, out io.Writer, stopped func(transfer.Tree) error) error {
	r := c.Room
	for {
		conn, err := control.Send(ctx, r.Room, control.Request{Copy: true})
		if err == nil {
			return c.runStage(ctx, conn, args, in, out)
		} else if !errors.Is(err, control.ErrNotRunning) {
			return err
		}
		started := false
		err = r.locked(ctx, func(l *state.Lock) error {
			if started = l.Running(); started {
				return nil
			}
			defer refreshView(ctx, r, l)
			return r.inWorkspace(ctx, l, func(w *workspace.Workspace) error { return c.inTree(ctx, w, at, stopped) })
		})
		if !started {
			return err
		}
	}
}

func (c Copier) runStage(ctx context.Context, conn *control.Conn, args []string, in io.Reader, out io.Writer) error {
	defer conn.Close()
	command := conn.Reply.Command
	if len(command.Args) == 0 {
		return otherRelease(c.Room.Room)
	}
	command.Args = append(command.Args, args...)
	err := supervisor.Exec(ctx, conn.UnixConn, wire.Start{Command: command}, in, out)
	if exit, ok := errors.AsType[supervisor.ExitError](err); ok && exit.Stderr != "" {
		return fmt.Errorf("in %s: %.400s", c.Room.Name, exit.Stderr)
	}
	return err
}

// inTree calls f with the tree of a stopped room that holds a path.
func (c Copier) inTree(ctx context.Context, w *workspace.Workspace, at transfer.RoomPath, f func(transfer.Tree) error) error {
	r := c.Room
	switch at.Anchor {
	case transfer.Project:
		return w.WithLayers(ctx, at.Name, func(top, below *safefs.Dir) error { return f(transfer.Tree{Top: top, Below: below}) })
	case transfer.Home:
		return inDir(r.Path(state.HomeDir), func(home *safefs.Dir) error { return f(transfer.Tree{Top: home}) })
	}
	return fmt.Errorf("%s is not running, so it has only its project and its home folder; name a path in those, or start it with %s", r.Name, r.Command("run", "-d"))
}
