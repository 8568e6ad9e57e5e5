package launch

import (
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/wire"
)

// BeginStage is a setup stage's first step, on a locked thread. It reads the stage's plan, and makes the stage's mounts
// private.
func BeginStage[Plan any](name string) (p Plan, err error) {
	if os.Getpid() != 1 {
		return p, fmt.Errorf("%s is a part of room that only room can start", name)
	}
	// The guest also exits when the wire ends. This holds even if the guest has been taken over.
	if err := unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0); err != nil {
		return p, err
	}
	if p, err = wire.Receive[Plan](os.Stdin, wire.MaxHostMessage); err != nil {
		return p, err
	}
	// This is the first use of a capability, so it fails here if a security module withholds them.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return p, ExplainDenial(err)
	}
	return p, RaiseOOMScore()
}

// Namespaces are the flags that give a child new ones of every kind.
const Namespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
	unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP

// IdentityMap maps one id to itself in a user namespace.
func IdentityMap(id int) []syscall.SysProcIDMap {
	return []syscall.SysProcIDMap{{ContainerID: id, HostID: id, Size: 1}}
}
