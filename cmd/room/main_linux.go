//go:build !asmac && !aswindows

// Command room gives a coding agent a room, not the whole house.
//
// The same program is each stage inside a room; the name that it is started under says which.
package main

import (
	"os"

	"github.com/agent-room/room/internal/boundary/container"
	"github.com/agent-room/room/internal/boundary/engine"
	"github.com/agent-room/room/internal/boundary/gvisor"
	"github.com/agent-room/room/internal/boundary/kubernetes/pod"
	"github.com/agent-room/room/internal/boundary/process"
	"github.com/agent-room/room/internal/boundary/remote"
	"github.com/agent-room/room/internal/boundary/vm/inside"
	"github.com/agent-room/room/internal/cli"
	"github.com/agent-room/room/internal/gate"
	"github.com/agent-room/room/internal/guest"
	"github.com/agent-room/room/internal/probe"
	"github.com/agent-room/room/internal/update"
	"github.com/agent-room/room/internal/wire"
)

func main() {
	if len(os.Args) == 3 && os.Args[1] == pod.Name { // Kubernetes can give a program no other name than its path
		os.Exit(pod.Main(pod.Role(os.Args[2]), guest.MainUnderInit))
	}
	switch os.Args[0] {
	case process.SetupName:
		os.Exit(process.RunSetup())
	case process.JailName:
		os.Exit(process.RunJail())
	case remote.StageName:
		os.Exit(remote.RunFileSync())
	case inside.InitName:
		os.Exit(inside.RunInit())
	case inside.StageName:
		os.Exit(inside.RunStage(func() { guest.Prepare(gate.LeastNetwork()) }, guest.Main))
	case gvisor.SetupName:
		os.Exit(gvisor.RunSetup())
	case container.ReaperName:
		os.Exit(container.RunReaper())
	case container.MountHelperName:
		os.Exit(container.RunMountHelper())
	case engine.EntryName:
		if os.Getpid() == 1 { // in a room, that path is also how anything else runs this program
			go guest.CatchSignals()
			os.Exit(engine.RunEntry(guest.Main))
		}
	case wire.GuestName:
		os.Exit(guest.Main())
	case guest.SessionLeaderName:
		os.Exit(guest.RunSessionLeader())
	}
	if len(os.Args) > 1 && os.Args[1] == probe.Name {
		os.Exit(probe.Main(os.Args[2:]))
	}
	if len(os.Args) == 2 && os.Args[1] == update.Name {
		os.Exit(update.Main())
	}
	os.Exit(cli.Main(os.Args[1:]))
}
