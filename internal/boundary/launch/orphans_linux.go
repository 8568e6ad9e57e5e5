package launch

import (
	"errors"

	"golang.org/x/sys/unix"
)

// endOrphans waits for a child to end, and if it was killed, kills the rest of its process group. The child is not reaped
// meanwhile, so the group's number cannot have gone to another.
func endOrphans(pid int) {
	const exited = 1 // CLD_EXITED
	var info unix.Siginfo
	err := error(unix.EINTR)
	for errors.Is(err, unix.EINTR) {
		err = unix.Waitid(unix.P_PID, pid, &info, unix.WEXITED|unix.WNOWAIT, nil)
	}
	if err == nil && info.Code != exited {
		_ = unix.Kill(-pid, unix.SIGKILL) // The group may be empty.
	}
}
