//go:build !asmac

package posix

import (
	"fmt"
	"math"

	"golang.org/x/sys/unix"
)

// Mac says whether this build is for macOS.
const Mac = false

// CloseOnExecFrom keeps a descriptor, and all above it, from the programs that this one starts.
func CloseOnExecFrom(first int) error {
	if err := unix.CloseRange(uint(first), math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return fmt.Errorf("cannot apply close_range: %w; use Linux 5.13 or later, outside any sandbox that blocks it", err)
	}
	return nil
}

// SocketPair makes a connection that no program inherits.
func SocketPair() ([2]int, error) {
	return unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
}

// Readable waits for a read not to block, for some milliseconds or, if those are negative, for good.
func Readable(fd, milliseconds int) (bool, error) {
	n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, milliseconds)
	return n > 0, err
}
