//go:build darwin || asmac

package posix

import (
	"fmt"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Mac says whether this build is for macOS.
const Mac = true

// CloseOnExecFrom keeps a descriptor, and all above it, from the programs that this one starts.
func CloseOnExecFrom(first int) error {
	var names []string
	dir, err := os.Open("/dev/fd")
	if err == nil {
		defer dir.Close()
		names, err = dir.Readdirnames(0)
	}
	if err != nil {
		return fmt.Errorf("cannot list the open files: %w; run room outside any sandbox that hides /dev/fd", err)
	}
	for _, name := range names {
		if fd, _ := strconv.Atoi(name); fd >= first {
			unix.CloseOnExec(fd)
		}
	}
	return nil
}

// SocketPair makes a connection that no program inherits.
func SocketPair() ([2]int, error) {
	const buffer = 256 << 10 // in place of 8 KiB
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	for i := 0; err == nil && i < len(pair); i++ {
		unix.CloseOnExec(pair[i])
		_ = unix.SetsockoptInt(pair[i], unix.SOL_SOCKET, unix.SO_SNDBUF, buffer) // or it is slower
	}
	return pair, err
}

// Readable waits for a read not to block, for some milliseconds or, if those are negative, for good. It selects, because
// macOS's poll does not work on devices.
func Readable(fd, milliseconds int) (bool, error) {
	if fd < 0 || fd >= unix.FD_SETSIZE {
		return false, unix.EBADF
	}
	var set unix.FdSet
	var timeout *unix.Timeval
	if set.Set(fd); milliseconds >= 0 {
		timeout = new(unix.NsecToTimeval(int64(milliseconds) * int64(time.Millisecond)))
	}
	n, err := unix.Select(fd+1, &set, nil, nil, timeout)
	return n > 0, err
}
