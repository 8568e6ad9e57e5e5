package gvisor

import (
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
	"github.com/agent-room/room/internal/failure"
	"github.com/agent-room/room/internal/wire"
)

// SetupName is the name under which this program is the setup stage.
const SetupName = "room:gvisor"

// The setup stage covers stageDir in its own namespace, and builds the root there. Runsc's sockets need a short path.
const (
	stageDir = "/dev/shm"
	rootDir  = stageDir + rootmount.Root
)

// highFD is a descriptor that runsc is left only to make its descriptor table large. GVisor's kernel moves its streams to
// 256 and up, and would wait some 10 ms for the table to grow.
const highFD = launch.SpareFDs

// staged is the last line that the setup stage writes to standard error. What follows is runsc's, and later the guest's.
const staged = "room: staged\n"

// A setupPlan is what the setup stage reads from its standard input.
type setupPlan struct {
	rootmount.Plan
	Address netip.Addr
	Runsc   string
	Path    string // PATH, for a runsc that is a script
	Bundle  bundle
}

// RunSetup runs the setup stage. It returns only if runsc could not be executed.
func RunSetup() int {
	runtime.LockOSThread() // the parent-death signal belongs to a thread
	failure.Print(os.Stderr, setup())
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
	if err != nil {
		return err
	}
	if err := os.WriteFile(stageDir+"/config.json", config, 0o600); err != nil {
		return err
	}
	if err := writeMappers(); err != nil {
		return err
	}
	if err := os.Chdir("/"); err != nil {
		return err
	}
	// The next two calls are only for speed. Runsc starts itself three times, and each registers for barriers that only its KVM platform uses.
	_ = unix.Dup3(0, highFD, 0)
	_ = confine.RefuseQuickBarriers()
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
	if err := write("uid"); err != nil {
		return err
	}
	return write("gid")
}
