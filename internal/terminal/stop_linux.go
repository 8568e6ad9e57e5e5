//go:build !asmac

package terminal

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

func stop(wholeJob bool) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	// SIGTSTP and not SIGSTOP: where no shell could continue us, the kernel drops it. Go cannot give a
	// caught signal its default action back, hence the raw calls.
	const byDefault, ignore = 0, 1
	caught := setAction(sigaction{ignore})
	if wholeJob {
		_ = unix.Kill(0, unix.SIGTSTP)
	}
	setAction(sigaction{byDefault})
	_ = unix.Tgkill(unix.Getpid(), unix.Gettid(), unix.SIGTSTP)
	setAction(caught)
}

// sigaction is the kernel's structure: handler, flags, restorer and mask.
type sigaction [4]uint64

func setAction(action sigaction) (old sigaction) {
	const maskSize = 8
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(unix.SIGTSTP), uintptr(unsafe.Pointer(&action)), uintptr(unsafe.Pointer(&old)), maskSize, 0, 0)
	return old
}
