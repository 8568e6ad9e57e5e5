//go:build darwin || asmac

package terminal

import "golang.org/x/sys/unix"

// stop uses SIGSTOP, since Go cannot give SIGTSTP its default action back.
func stop(wholeJob bool) {
	switch session, _ := unix.Getsid(0); {
	case session == unix.Getpgrp(): // no shell has made a job of us, so none would continue us
	case wholeJob:
		_ = unix.Kill(0, unix.SIGSTOP)
	default:
		_ = unix.Kill(unix.Getpid(), unix.SIGSTOP)
	}
}
