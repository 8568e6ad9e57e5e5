package confine

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Renames intercepts the workload's renames with seccomp, and holds each until Rename.Continue. The kernel then checks and
// performs the workload's own call, so whoever serves them grants no right.
type Renames struct{ listener int }

// A Rename is a call that is being held. Its paths lead through /proc to what the caller means.
type Rename struct {
	Caller   string // the calling process's folder in /proc
	From, To string
	Exchange bool

	id       uint64
	listener int
}

// The kernel's struct seccomp_notif and struct seccomp_notif_resp.
type (
	notification struct {
		id         uint64
		pid, flags uint32
		number     int32
		arch       uint32
		address    uint64
		args       [6]uint64
	}
	response struct {
		id    uint64
		value int64
		errno int32
		flags uint32
	}
)

func renameFilter(arch uint32) program {
	return slices.Concat(
		load(offsetArch), when(bpf.JumpNotEqual, []uint32{arch}, allow()),
		load(offsetNumber), when(bpf.JumpEqual, renameCalls(), program{bpf.RetConstant{Val: unix.SECCOMP_RET_USER_NOTIF}}),
		allow(),
	)
}

// plainRename is the number of rename(2) on amd64. Arm64 has only renameat and renameat2.
const plainRename = 82

func renameCalls() []uint32 {
	if runtime.GOARCH == "amd64" {
		return []uint32{plainRename, unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2}
	}
	return []uint32{unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2}
}

// holdRenames intercepts the renames of the calling thread, and of all that it goes on to start.
func holdRenames() (*Renames, error) {
	if scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope"); len(scope) > 0 && scope[0] > '1' {
		return nil, errors.New("kernel.yama.ptrace_scope forbids reading a call's arguments")
	}
	// With the second flag, from Linux 5.19, only a fatal signal interrupts a call that Next has given.
	listener, err := installWith(renameFilter, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
	if errors.Is(err, unix.EINVAL) {
		listener, err = installWith(renameFilter, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
	}
	if err != nil {
		return nil, fmt.Errorf("seccomp gives no listener: %w", err)
	}
	// From Linux 6.6 the caller can hand its processor straight to the listener, and back.
	_ = unix.IoctlSetInt(listener, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	return &Renames{listener}, nil
}

// Next waits for a rename, on which the caller must then call Continue. A path that cannot be read is empty.
func (r *Renames) Next() (Rename, error) {
	var n notification
	for {
		n = notification{}
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(r.listener), unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&n)))
		if errno == 0 {
			break
		} else if errno != unix.EINTR && errno != unix.ENOENT { // ENOENT means that the caller has been killed.
			return Rename{}, errno
		}
	}
	call := Rename{Caller: n.caller(), id: n.id, listener: r.listener}
	if n.number == plainRename {
		call.From = n.path(unix.AT_FDCWD, n.args[0])
		call.To = n.path(unix.AT_FDCWD, n.args[1])
		return call, nil
	}
	call.From = n.path(int32(n.args[0]), n.args[1])
	call.To = n.path(int32(n.args[2]), n.args[3])
	call.Exchange = n.number == unix.SYS_RENAMEAT2 && n.args[4]&unix.RENAME_EXCHANGE != 0
	return call, nil
}

func (n *notification) caller() string { return "/proc/" + strconv.Itoa(int(n.pid)) }

// path reads a path from the caller's memory.
func (n *notification) path(dir int32, address uint64) string {
	var buffer [unix.PathMax]byte
	local := []unix.Iovec{{Base: &buffer[0], Len: unix.PathMax}}
	size, _ := unix.ProcessVMReadv(int(n.pid), local, []unix.RemoteIovec{{Base: uintptr(address), Len: unix.PathMax}}, 0)
	text, _, ended := bytes.Cut(buffer[:max(size, 0)], []byte{0})
	name := string(text)
	caller := n.caller()
	switch own, isOwn := strings.CutPrefix(name, "/proc/self/"); {
	case !ended || name == "":
		return ""
	case isOwn:
		return caller + "/" + own
	case name[0] == '/':
		return caller + "/root" + name
	case dir == unix.AT_FDCWD:
		return caller + "/cwd/" + name
	}
	return caller + "/fd/" + strconv.Itoa(int(dir)) + "/" + name
}

// Continue lets the call go on, unless its caller is gone.
func (r Rename) Continue() {
	answer := response{id: r.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
	for errno := unix.EINTR; errno == unix.EINTR; {
		_, _, errno = unix.Syscall(unix.SYS_IOCTL, uintptr(r.listener), unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&answer)))
	}
}
