package confine

import (
	"errors"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

func TestOnlyTheRegistrationForQuickBarriersIsRefused(t *testing.T) {
	const query, global = 0, 1
	barrier := func(command uintptr) unix.Errno {
		_, _, errno := unix.Syscall(unix.SYS_MEMBARRIER, command, 0, 0)
		return errno
	}
	if errno := max(barrier(registerPrivateExpedited), barrier(global)); errno != 0 {
		t.Skip("this kernel has no such barriers:", errno)
	}
	runtime.LockOSThread() // never unlocked, so the thread ends with the test
	if err := errors.Join(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), RefuseQuickBarriers()); err != nil {
		t.Fatal(err)
	}
	for command, want := range map[uintptr]unix.Errno{query: 0, global: 0, registerPrivateExpedited: unix.EPERM} {
		if got := barrier(command); got != want {
			t.Errorf("command %d: got %v, want %v", command, got, want)
		}
	}
}
