package launch

import (
	"fmt"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// DropBoundingSet leaves this process its capabilities, but ensures that nothing that it executes gets any, even as uid 0.
func DropBoundingSet() error {
	const noRoot, noRootLocked = 1 << 0, 1 << 1
	_, _, errno := syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_SET_SECUREBITS, noRoot|noRootLocked, 0)
	for capability := uintptr(0); errno == 0; capability++ {
		if _, _, errno = syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, capability, 0); errno == unix.EINVAL && capability > unix.CAP_SYS_ADMIN {
			return nil // The loop has passed this kernel's last capability.
		}
	}
	return fmt.Errorf("dropping capabilities: %w", errno)
}

// KeepCapabilities drops from every thread the capabilities that are not in mask. Those that it keeps do not survive an
// exec.
func KeepCapabilities(mask uint32) error {
	header := &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	sets := &[2]unix.CapUserData{{Effective: mask, Permitted: mask}}
	if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_CAPSET, uintptr(unsafe.Pointer(header)), uintptr(unsafe.Pointer(sets)), 0); errno != 0 {
		return fmt.Errorf("dropping capabilities: %w", errno)
	}
	return nil
}
