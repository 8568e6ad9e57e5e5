package engine

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/launch"
	"github.com/agent-room/room/internal/wire"
)

// EntryName is the name under which this program, as PID 1, is the entry stage. It is the program's path, because not every
// engine can choose another name.
const EntryName = boundary.Program

// RunEntry runs the entry stage, and then the guest. The stage has no capability to shed, so no exec is needed between them.
func RunEntry(guest func() int) int {
	runtime.LockOSThread()
	if err := enter(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return wire.StatusFailed
	}
	return guest()
}

func enter() error {
	// This signal comes even if the guest is taken over. It is set for each thread, and the engine set it on another.
	if err := unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0); err != nil {
		return err
	}
	host := descriptors{wire.FD, wire.FD}
	if slices.Contains(os.Args, wire.OverStdio) {
		host = descriptors{0, 1}
	}
	o, err := wire.Receive[entryConfig](host, wire.MaxHostMessage)
	if err != nil {
		return err
	}
	err = inspect(o.Mounts)
	if err == nil {
		err = inspectSources(o.Files)
	}
	if err == nil && o.Native { // Under another kernel, the engine has set the score.
		err = launch.RaiseOOMScore()
	}
	if err != nil {
		return errors.Join(err, wire.Send(host, entryReport{Failure: err.Error(), Writable: errors.Is(err, ErrWritable)}))
	}
	if err := wire.Send(host, entryReport{Kernel: kernel()}); err != nil {
		return err
	}
	if o.Native {
		if err := sendFiles(o.Sysctls); err != nil {
			return err
		}
	}
	if _, err := io.ReadFull(host, make([]byte, 1)); err != nil {
		return err
	}
	if o.Native {
		return launch.SendListeners(wire.FD, o.Listen)
	}
	return nil
}

// sendFiles sends the host the descriptors that entryReport lists.
func sendFiles(sysctls []string) error {
	pair, errPair := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	socket, errSocket := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err := errors.Join(errPair, errSocket); err != nil {
		return err
	}
	fds := []int{pair[0], socket}
	for _, name := range sysctls {
		fd, err := unix.Open("/proc/sys/"+name, unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			return fmt.Errorf("opening the room's own %s: %w", name, err)
		}
		fds = append(fds, fd)
	}
	for _, fd := range fds {
		if err := errors.Join(launch.SendFile(wire.FD, fd), unix.Close(fd)); err != nil {
			return err
		}
	}
	return unix.Close(pair[1])
}

// descriptors reads and writes raw descriptors, since an os.File would close them before the guest has them.
type descriptors struct{ in, out int }

func (d descriptors) Read(p []byte) (int, error) {
	for {
		switch n, err := unix.Read(d.in, p); {
		case n == 0:
			return 0, io.EOF
		case err == nil || !await(d.in, unix.POLLIN, err):
			return max(n, 0), err
		}
	}
}

func (d descriptors) Write(p []byte) (written int, err error) {
	for written < len(p) {
		n, err := unix.Write(d.out, p[written:])
		written += max(n, 0)
		if err != nil && !await(d.out, unix.POLLOUT, err) {
			return written, err
		}
	}
	return written, nil
}

// await reports whether a call that failed with err is worth another try, and waits until the descriptor is ready for it.
func await(fd int, event int16, err error) bool {
	if !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINTR) {
		return false
	}
	_, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: event}}, -1)
	return true
}
