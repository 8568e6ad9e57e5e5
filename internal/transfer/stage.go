package transfer

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/state"
)

// Name is the stage that is a copy's end in a running room. It is as confined as any command, and starts in the project's top.
const Name = "room:copy"

// An Anchor is a folder of a room's that the host has set up, so that its own path needs no check for links.
type Anchor string

// The anchors.
const (
	Project Anchor = "."
	Home    Anchor = "~"
	Root    Anchor = "/"
)

// A RoomPath is the room's end of a copy.
type RoomPath struct {
	Anchor Anchor
	Name   string
}

// InRoom resolves a path in a room, as a shell would that the user had started there.
func InRoom(p state.Place, typed string) RoomPath {
	switch full := p.Absolute(typed); {
	case hostpath.Within(full, p.Project.Root):
		return RoomPath{Project, below(p.Project.Root, full)}
	case hostpath.Within(full, p.Home):
		return RoomPath{Home, below(p.Home, full)}
	default:
		return RoomPath{Root, below("/", full)}
	}
}

// SendArgs returns the arguments with which the stage writes the stream of the path to its output.
func (p RoomPath) SendArgs() []string { return []string{string(p.Anchor), p.Name} }

// UnpackArgs returns the arguments with which the stage unpacks its input below the path's anchor.
func (p RoomPath) UnpackArgs(to Destination) []string {
	return []string{string(p.Anchor), to.Name, to.Base, strconv.FormatBool(to.Folder)}
}

// Main runs the stage with the arguments that follow its name, and returns its exit status.
func Main(args []string) int {
	if err := serve(args); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

func serve(args []string) error {
	if len(args) != 2 && len(args) != 4 {
		return errors.New(Name + " is a part of room that only room can start")
	}
	anchor := args[0]
	if Anchor(anchor) == Home {
		anchor = os.Getenv("HOME")
	}
	top, err := safefs.Open(anchor)
	if err != nil {
		return err
	}
	defer top.Close()
	if len(args) == 4 {
		to := Destination{Name: args[1], Base: args[2], Folder: args[3] == "true"}
		return Unpack(context.Background(), bufio.NewReader(os.Stdin), Tree{Top: top}, to)
	}
	out := bufio.NewWriter(os.Stdout)
	if _, err := Send(out, Tree{Top: top}, args[1], nil); err != nil {
		return err
	}
	return out.Flush()
}
