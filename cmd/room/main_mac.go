//go:build darwin || asmac

// Command room gives a coding agent a room, not the whole house.
//
// The same program is each stage inside a room. Its name says which, or its first argument where the name cannot be set.
package main

import (
	"os"
	"slices"

	"github.com/agent-room/room/internal/boundary/container"
	"github.com/agent-room/room/internal/cli"
	"github.com/agent-room/room/internal/guest"
	"github.com/agent-room/room/internal/probe"
	"github.com/agent-room/room/internal/update"
	"github.com/agent-room/room/internal/wire"
)

func main() {
	switch args := append(slices.Clip(os.Args), "", ""); {
	case args[0] == container.ReaperName:
		os.Exit(container.RunReaper())
	case args[0] == guest.SessionLeaderName:
		os.Exit(guest.RunSessionLeader())
	case args[1] == wire.GuestName:
		os.Exit(guest.Main(args[2]))
	case args[1] == update.Name:
		os.Exit(update.Main())
	case args[1] == probe.Name:
		os.Exit(probe.Main(os.Args[2:]))
	}
	os.Exit(cli.Main(os.Args[1:]))
}
