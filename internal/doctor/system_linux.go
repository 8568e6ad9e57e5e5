//go:build !windows && !aswindows

package doctor

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

const cloning = "btrfs or XFS"

func mountTable() string { return read("/proc/self/mounts") }

func landlockABI() (int, error) {
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0, errno
	}
	return int(abi), nil
}

// sameMount reports whether a hard link can lead from one folder to the other. To make one would change the project's file.
func sameMount(a, b string) bool {
	var x, y unix.Statx_t
	return unix.Statx(unix.AT_FDCWD, a, 0, unix.STATX_MNT_ID, &x) == nil && unix.Statx(unix.AT_FDCWD, b, 0, unix.STATX_MNT_ID, &y) == nil &&
		x.Mnt_id == y.Mnt_id && x.Dev_major == y.Dev_major && x.Dev_minor == y.Dev_minor
}

// nest does what an agent's own sandbox does.
func nest() error {
	args := probeCommand("mount")
	cmd := exec.Command(args[0], args[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: 0, HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: 0, HostID: os.Getegid(), Size: 1}},
	}
	if err := run(cmd); err != nil {
		return fmt.Errorf("a sandbox in the room cannot have namespaces and mounts of its own: %w; turn the agent's own sandbox off, or use another --boundary", err)
	}
	return nil
}

func mountProc() error {
	if os.Getpid() != 1 {
		return errors.New("this probe runs only in namespaces of its own; use room doctor")
	}
	return os.NewSyscallError("mounting /proc", unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""))
}
