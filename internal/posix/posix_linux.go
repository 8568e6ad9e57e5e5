package posix

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// Requests for a terminal's modes.
const (
	GetModes         = unix.TCGETS
	SetModes         = unix.TCSETS
	SetModesAndFlush = unix.TCSETSF
)

// Commands of fcntl for locks that belong to an open file, and not to a process.
const (
	SetLock = unix.F_OFD_SETLK
	GetLock = unix.F_OFD_GETLK
)

// OpenToHold opens a file of any kind only to keep hold of it. It follows no link.
const OpenToHold = unix.O_PATH | unix.O_NOFOLLOW

// FlushInput drops what has been typed at a terminal and not read.
func FlushInput(fd int) error { return unix.IoctlSetInt(fd, unix.TCFLSH, unix.TCIFLUSH) }

// Dup2 puts a descriptor in the place of another.
func Dup2(from, to int) error { return unix.Dup3(from, to, 0) }

// Peer gives the process at the other end of a Unix socket.
func Peer(fd int) (pid int, err error) {
	who, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil || int(who.Uid) != os.Geteuid() {
		return 0, ErrOtherUser
	}
	return int(who.Pid), nil
}

// PathOf names an open file.
func PathOf(fd int) (string, error) { return os.Readlink(fmt.Sprint("/proc/self/fd/", fd)) }

// RealPath resolves the links in a path.
func RealPath(path string) (string, error) { return filepath.EvalSymlinks(path) }

// PIDs lists the processes in view.
func PIDs() (pids []int) {
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		pid, _ := strconv.Atoi(filepath.Base(dir))
		pids = append(pids, pid)
	}
	return pids
}

// Describe reports false for a process that has ended.
func Describe(pid int) (Process, bool) {
	stat, _ := os.ReadFile(fmt.Sprint("/proc/", pid, "/stat"))
	p, state, group := Process{PID: pid}, "", 0
	_, err := fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &p.Parent, &group, &p.Session)
	return p, err == nil && state != "Z"
}

// Arguments gives a process's, each ended by a NUL.
func Arguments(pid int) ([]byte, error) { return os.ReadFile(fmt.Sprint("/proc/", pid, "/cmdline")) }

// Variables gives those that a process started with, each ended by a NUL.
func Variables(pid int) ([]byte, error) { return os.ReadFile(fmt.Sprint("/proc/", pid, "/environ")) }
