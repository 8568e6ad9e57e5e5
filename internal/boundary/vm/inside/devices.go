package inside

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

func loadModules(files []string) error {
	for _, name := range files {
		file, err := os.Open(name)
		if err != nil {
			return err
		}
		err = unix.FinitModule(int(file.Fd()), "", 0)
		file.Close()
		os.Remove(name)
		if err != nil && !errors.Is(err, unix.EEXIST) && !errors.Is(err, unix.ENODEV) { // ENODEV means that the module is for another processor.
			return fmt.Errorf("loading %s: %w", name, err)
		}
	}
	return nil
}

// await waits until count devices match a pattern, and returns them. Drivers find their devices in the background.
func await(pattern string, count int) ([]string, error) {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		if found, _ := filepath.Glob(pattern); len(found) >= count {
			return found, nil
		}
	}
	return nil, fmt.Errorf("the kernel has not found %d of %s", count, pattern)
}

func (t Transport) open() (channels [Channels]*os.File, err error) {
	if t == Vsock {
		return acceptChannels()
	}
	names, err := await(map[Transport]string{Ports: "/dev/vport*p[1-3]", Consoles: "/dev/hvc[0-2]"}[t], Channels)
	for i, name := range names {
		fd, err := unix.Open(name, unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
		if err == nil && t == Consoles {
			err = unix.IoctlSetTermios(fd, unix.TCSETS, &unix.Termios{Cflag: unix.CS8 | unix.CREAD | unix.CLOCAL, Cc: [19]uint8{unix.VMIN: 1}})
		} else if err == nil {
			err = awaitHost(fd)
			if err == nil {
				err = unix.SetNonblock(fd, true) // With slack timers, a read that blocks would hold up every other goroutine.
			}
		}
		if err != nil {
			return channels, fmt.Errorf("opening %s: %w", name, err)
		}
		channels[i] = os.NewFile(uintptr(fd), name)
	}
	return channels, err
}

// awaitHost waits until a port is connected. Before that, a read gives the end of the stream.
func awaitHost(fd int) error {
	for ; ; time.Sleep(time.Millisecond) {
		port := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}
		if _, err := unix.Poll(port, 0); err == nil && port[0].Revents&unix.POLLHUP == 0 {
			return nil
		} else if err != nil && !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// acceptChannels takes the host's connections, and then listens no more.
func acceptChannels() (channels [Channels]*os.File, err error) {
	listener, err := unix.Socket(unix.AF_VSOCK, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return channels, fmt.Errorf("making a vsock: %w", err)
	}
	defer unix.Close(listener)
	if err := unix.Bind(listener, &unix.SockaddrVM{CID: unix.VMADDR_CID_ANY, Port: VsockPort}); err != nil {
		return channels, fmt.Errorf("listening on a vsock: %w", err)
	}
	if err := unix.Listen(listener, Channels); err != nil {
		return channels, fmt.Errorf("listening on a vsock: %w", err)
	}
	for i := range channels {
		fd, _, err := unix.Accept4(listener, unix.SOCK_CLOEXEC)
		if err != nil {
			return channels, fmt.Errorf("accepting on a vsock: %w", err)
		}
		channels[i] = os.NewFile(uintptr(fd), "vsock")
	}
	return channels, nil
}
