package container

import (
	"fmt"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/boundary/rootmount"
	"github.com/agent-room/room/internal/failure"
	"github.com/agent-room/room/internal/overlay"
	"github.com/agent-room/room/internal/wire"
)

// RunMountHelper runs the mount helper, in the folder of its container. It returns only if Podman could not be executed.
func RunMountHelper() int {
	runtime.LockOSThread() // This thread alone gets the new mount namespace, and the exec ends the others.
	failure.Print(os.Stderr, stageMounts())
	return wire.StatusFailed
}

func stageMounts() error {
	file, err := os.Open(configFile)
	if err != nil {
		return fmt.Errorf("%s is a part of room that only room can start", MountHelperName)
	}
	c, err := wire.Receive[reaperConfig](file, wire.MaxHostMessage)
	file.Close()
	if err != nil {
		return err
	}
	// In a namespace of their own, the mounts end with the container, however that ends.
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return fmt.Errorf("making a mount namespace for the container: %w", err)
	}
	const dir = "." + stageDir
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	if err := rootmount.Tmpfs(dir); err != nil {
		return err
	}
	for _, m := range c.Staged {
		if err := rootmount.Attach(dir, m); err != nil {
			return err
		}
		overlay.ReleaseAfter(dir+m.Target, anchorSocket)
		// Pins hold from anywhere in the room's namespace. The copy that bears them has none of the project's covers, so it is covered whole.
		if len(m.Pinned) > 0 {
			if err := rootmount.Tmpfs(dir + m.Target); err != nil {
				return err
			}
			if err := rootmount.SetReadOnly(dir + m.Target); err != nil {
				return err
			}
		}
	}
	if err := rootmount.MakeMountPoints(c.Mounts); err != nil { // The mount points in overlays can be made only now.
		return err
	}
	if !c.Stdio {
		if err := moveWire(); err != nil {
			return err
		}
	}
	return syscall.Exec(c.Run[0], c.Run, os.Environ())
}

// moveWire puts the wire, which podman unshare passes on only as a standard stream, where the guest wants it.
func moveWire() error {
	null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	spare, err := unix.FcntlInt(0, unix.F_DUPFD_CLOEXEC, wire.FD+1)
	if err != nil {
		return err
	}
	for fd := range 2 {
		if err := unix.Dup3(null, fd, 0); err != nil {
			return err
		}
	}
	return unix.Dup3(spare, wire.FD, 0)
}
