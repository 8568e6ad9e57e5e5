package guest

import (
	"errors"
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/wire"
)

// startCommand starts the command in a process group of its own. The guest leads the session, because the kernel drops
// Ctrl-Z for a session's leader.
func startCommand(command wire.Command, streams *stdio, fork forkExec) (pid int, err error) {
	defer streams.closePipes()
	attr := &syscall.SysProcAttr{Setpgid: true}
	if streams.controlling {
		attr.Foreground = true
		attr.Ctty = int(streams.tty.Fd())
	}
	files := []uintptr{streams.files[0].Fd(), streams.files[1].Fd(), streams.files[2].Fd()}
	return execute(command, syscall.ProcAttr{Files: files, Sys: attr}, fork)
}

// wait reaps every child, orphans included, until the command ends, and gives its status as a shell would.
func wait(command int, stopped func()) (uint8, error) {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WUNTRACED, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return 0, fmt.Errorf("waiting for the command: %w", err)
		case pid != command:
		case status.Stopped(), status.Continued(): // On macOS, Go reports a stop by SIGSTOP as Continued.
			stopped()
		case status.Signaled():
			return 128 + uint8(status.Signal()), nil
		default:
			return uint8(status.ExitStatus()), nil
		}
	}
}
