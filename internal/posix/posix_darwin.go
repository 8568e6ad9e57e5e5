package posix

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Requests for a terminal's modes.
const (
	GetModes         = unix.TIOCGETA
	SetModes         = unix.TIOCSETA
	SetModesAndFlush = unix.TIOCSETAF
)

// Commands of fcntl for locks that belong to an open file, and not to a process: F_OFD_SETLK and F_OFD_GETLK.
const (
	SetLock = 90
	GetLock = 92
)

// OpenToHold opens a file only to keep hold of it. It follows no link.
const OpenToHold = unix.O_EVTONLY | unix.O_SYMLINK | unix.O_NONBLOCK

// FlushInput drops what has been typed at a terminal and not read.
func FlushInput(fd int) error { return unix.IoctlSetPointerInt(fd, unix.TIOCFLUSH, unix.TCIFLUSH) }

// Dup2 puts a descriptor in the place of another.
func Dup2(from, to int) error { return unix.Dup2(from, to) }

// Peer gives the process at the other end of a Unix socket.
func Peer(fd int) (pid int, err error) {
	who, err := unix.GetsockoptXucred(fd, unix.SOL_LOCAL, unix.LOCAL_PEERCRED)
	if err != nil || int(who.Uid) != os.Geteuid() {
		return 0, ErrOtherUser
	}
	return unix.GetsockoptInt(fd, unix.SOL_LOCAL, unix.LOCAL_PEERPID)
}

// PathOf names an open file.
func PathOf(fd int) (string, error) {
	var pinned runtime.Pinner // which also keeps it off the stack, where it could move
	path := new([unix.PathMax]byte)
	pinned.Pin(path)
	defer pinned.Unpin()
	_, err := unix.FcntlInt(uintptr(fd), unix.F_GETPATH, int(uintptr(unsafe.Pointer(path))))
	return unix.ByteSliceToString(path[:]), err
}

// RealPath resolves the links in a path, and spells it as the kernel does: in the case that is on disk, and not through
// /System/Volumes/Data. Seatbelt goes by that spelling, and so must any check that one path is within another.
func RealPath(path string) (string, error) {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return "", err
	}
	if fd, err := unix.Open(path, unix.O_EVTONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err == nil {
		defer unix.Close(fd)
		return PathOf(fd)
	} else if path == "/" {
		return path, nil
	}
	// A file is not opened: it may be a device, and the kernel may give another of its hard links.
	dir, err := RealPath(filepath.Dir(path))
	name := filepath.Base(path)
	entries, _ := os.ReadDir(dir) // else the name stays as it was typed
	for _, entry := range entries {
		if entry.Name() == filepath.Base(path) {
			return filepath.Join(dir, entry.Name()), err
		} else if strings.EqualFold(entry.Name(), name) {
			name = entry.Name()
		}
	}
	return filepath.Join(dir, name), err
}

// PIDs lists the processes. A room is denied the kernel's list, and tries each number.
func PIDs() (pids []int) {
	const highest = 99999
	all, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	for i := range all {
		pids = append(pids, int(all[i].Proc.P_pid))
	}
	for pid := 1; (err != nil || len(all) == 0) && pid <= highest; pid++ {
		if _, err := unix.Getsid(pid); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

// Describe reports false for a process that has ended. A parent that cannot be learned is 0.
func Describe(pid int) (Process, bool) {
	session, err := unix.Getsid(pid) // which finds no zombie
	p := Process{PID: pid, Session: session}
	if info, err := unix.SysctlKinfoProc("kern.proc.pid", pid); err == nil {
		p.Parent = int(info.Eproc.Ppid)
	}
	return p, err == nil && pid > 0
}

// Arguments gives a process's, each ended by a NUL.
func Arguments(pid int) ([]byte, error) {
	data, err := unix.SysctlRaw("kern.procargs2", pid)
	arguments, _ := splitProcArgs(data)
	return arguments, err
}

// Variables gives those that a process started with, each ended by a NUL.
func Variables(pid int) ([]byte, error) {
	data, err := unix.SysctlRaw("kern.procargs2", pid)
	_, variables := splitProcArgs(data)
	return variables, err
}
