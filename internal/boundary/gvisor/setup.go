package gvisor

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"net/netip"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/boundary/engine"
	"github.com/agent-room/room/internal/boundary/launch"
	"github.com/agent-room/room/internal/boundary/rootmount"
	"github.com/agent-room/room/internal/confine"
	"github.com/agent-room/room/internal/wire"
)

// SetupName is the name under which this program is the setup stage.
const SetupName = "room:gvisor"

// The stage covers this folder, in its own namespace. Runsc's sockets need a short path.
const (
	stageDir = "/dev/shm"
	rootDir  = stageDir + rootmount.Root
)

// GVisor's kernel moves its streams to descriptor 256 and up, and waits some 10 ms while its table of them grows. A child's
// table is as large as its parent's highest descriptor needs, so runsc is left this one, the plan's spent pipe.
const highFD = launch.SpareFDs

// staged is the stage's last word on its standard error. What follows is runsc's, and later the guest's.
const staged = "room: staged\n"

// plan is what the setup stage reads from its standard input.
type setupPlan struct {
	rootmount.Plan
	Address netip.Addr
	Runsc   string
	Path    string // for a runsc that is a script
	Bundle  bundle
}

// RunSetup runs the setup stage. It returns only if runsc could not be executed.
func RunSetup() int {
	runtime.LockOSThread() // the parent-death signal belongs to a thread
	fmt.Fprintln(os.Stderr, setup())
	return wire.StatusFailed
}

func setup() error {
	p, err := launch.BeginStage[setupPlan](SetupName)
	if err != nil {
		return err
	}
	if err := unix.CloseRange(wire.FD+1, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return fmt.Errorf("cannot apply close_range: %w; use Linux 5.13 or later, outside any sandbox that blocks it", err)
	}
	if err := launch.RaiseLoopback(p.Address); err != nil {
		return err
	}
	if err := p.Stage(stageDir, "/proc", "/sys", "/dev/shm", "/tmp", "/var/tmp"); err != nil {
		return err
	}
	config, err := json.Marshal(p.Bundle)
	if err := cmp.Or(err, os.WriteFile(stageDir+"/config.json", config, 0o600), writeMappers(), os.Chdir("/")); err != nil {
		return err
	}
	// Both are only for speed. Runsc starts itself three times in a row, and each registers for barriers that only its KVM platform uses.
	_, _ = unix.Dup3(0, highFD, 0), confine.RefuseQuickBarriers()
	args := []string{"runsc", "--root=" + stageDir + "/state"}
	for _, flag := range engine.RunscFlags(p.Mounts) {
		args = append(args, "--"+flag)
	}
	// GVisor's network is then a copy of this stage's: loopback alone, with the room's address.
	args = append(args, "--network=sandbox", "run", "--bundle", stageDir, "--pass-fd", fmt.Sprint(wire.FD, ":", wire.FD), "room")
	fmt.Fprint(os.Stderr, staged)
	return fmt.Errorf("cannot start %s: %w; %s", p.Runsc, syscall.Exec(p.Runsc, args, []string{"PATH=" + stageDir + ":" + p.Path, "GOMAXPROCS=1"}), install)
}

// writeMappers stands in for the setuid programs with which runsc maps ids. It maps only the user's own, which takes no privilege.
func writeMappers() error {
	write := func(kind string) error {
		return os.WriteFile(stageDir+"/new"+kind+"map", []byte("#!/bin/sh\necho \"$2 $3 $4\" > \"/proc/$1/"+kind+"_map\"\n"), 0o700)
	}
	return cmp.Or(write("uid"), write("gid"))
}
