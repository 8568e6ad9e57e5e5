package guest

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/confine"
	"github.com/agent-room/room/internal/wire"
)

// launch starts the command. The guest leads the session and the command gets a process group in it: the kernel drops
// Ctrl-Z for a session's leader.
func launch(command wire.Command, streams *stdio, fork confine.Fork) (pid int, err error) {
	defer streams.closePipes()
	attr := &syscall.SysProcAttr{Setpgid: true}
	if streams.controlling {
		attr.Foreground, attr.Ctty = true, int(streams.tty.Fd())
	}
	return execute(command, syscall.ProcAttr{Files: []uintptr{streams.files[0].Fd(), streams.files[1].Fd(), streams.files[2].Fd()}, Sys: attr}, fork)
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
		case status.Stopped():
			stopped()
		case status.Signaled():
			return 128 + uint8(status.Signal()), nil
		default:
			return uint8(status.ExitStatus()), nil
		}
	}
}

// killAll ends what the command left behind, so that its output ends and its files stop changing.
func killAll() {
	_ = unix.Kill(-1, unix.SIGKILL) // fails when there is nothing left
	for {
		if _, err := unix.Wait4(-1, nil, unix.WALL, nil); err != nil && !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

// limitProcesses is done in the guest, so that no process which the workload can reach is ever without the limit.
func limitProcesses(pids int) error {
	if pids == 0 {
		return nil
	}
	reserveThreads()
	if err := unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: uint64(pids), Max: uint64(pids)}); err != nil && !errors.Is(err, unix.EPERM) { // it is lower already
		return fmt.Errorf("cannot limit processes: %w; drop --pids", err)
	}
	return nil
}

// reserveThreads has the runtime make its threads now. It would crash for want of one in a room that is at its limit.
func reserveThreads() {
	const reserve = 10
	runtime.GOMAXPROCS(2)
	var all, done sync.WaitGroup
	all.Add(reserve)
	for range reserve {
		done.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			all.Done()
			all.Wait()
		})
	}
	done.Wait()
}
