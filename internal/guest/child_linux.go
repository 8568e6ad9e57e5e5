//go:build !asmac

package guest

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/wire"
)

// MainUnderInit is Main for a pod, where the guest is the only child of PID 1. That init ends every process once the guest
// has ended.
func MainUnderInit() int {
	return serveWire(wire.GuestName, os.Getppid() == 1 && unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == nil, serveRoom)
}

// underGuest reports whether this process is a child of the guest.
func underGuest() bool {
	if os.Getppid() == 1 {
		return true
	}
	line, _ := os.ReadFile(fmt.Sprint("/proc/", os.Getppid(), "/cmdline"))
	return strings.HasPrefix(string(line), wire.GuestName+"\x00")
}
