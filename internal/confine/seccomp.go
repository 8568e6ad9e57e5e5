package confine

import (
	"fmt"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// The filter is a deny list: an allow list would break users' tools with each new kernel.
var (
	// Calls that reach state which no namespace separates, or large parts of the kernel that no build
	// needs. ptrace stays, for debuggers.
	forbidden = []uint32{
		unix.SYS_ADD_KEY, unix.SYS_KEYCTL, unix.SYS_REQUEST_KEY,
		unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_SYSLOG,
		unix.SYS_OPEN_BY_HANDLE_AT, unix.SYS_FANOTIFY_INIT, unix.SYS_QUOTACTL, unix.SYS_QUOTACTL_FD,
		unix.SYS_INIT_MODULE, unix.SYS_FINIT_MODULE, unix.SYS_DELETE_MODULE,
		unix.SYS_KEXEC_LOAD, unix.SYS_KEXEC_FILE_LOAD, unix.SYS_SWAPON, unix.SYS_SWAPOFF, unix.SYS_ACCT,
	}
	// io_uring would do the forbidden things unfiltered. Runtimes fall back when it seems absent.
	absent = []uint32{unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER}
	// Other families either ignore network namespaces, as AF_VSOCK does, or load odd modules.
	families = []uint32{unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK}
	// These type into a terminal.
	forbiddenIoctls = []uint32{unix.TIOCSTI, unix.TIOCLINUX}

	architectures = map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}
)

const (
	newNamespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
		unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP
	x32Bit = 0x40000000

	// Offsets into struct seccomp_data. An argument's low half comes first on both architectures.
	offsetNumber, offsetArch, offsetArgs = 0, 4, 16
)

type program = []bpf.Instruction

func load(offset uint32) program { return program{bpf.LoadAbsolute{Off: offset, Size: 4}} }

func fail(errno unix.Errno) program {
	return program{bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(errno)}}
}

func allow() program { return program{bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}} }

// when tests the loaded word against each of the values, and runs the program then if any test passes. That program must end
// in a return.
func when(test bpf.JumpTest, values []uint32, then ...program) program {
	body := slices.Concat(then...)
	var p program
	for i, value := range values {
		jump := bpf.JumpIf{Cond: test, Val: value, SkipTrue: uint8(len(values) - 1 - i)}
		if i == len(values)-1 {
			jump.SkipFalse = uint8(len(body))
		}
		p = append(p, jump)
	}
	return append(p, body...)
}

func filter(arch uint32, nested bool) program {
	p := slices.Concat(
		// Another architecture's calls have other numbers, so all of them end the process.
		load(offsetArch), when(bpf.JumpNotEqual, []uint32{arch}, program{bpf.RetConstant{Val: unix.SECCOMP_RET_KILL_PROCESS}}),
		load(offsetNumber), when(bpf.JumpBitsSet, []uint32{x32Bit}, fail(unix.ENOSYS)),
		when(bpf.JumpEqual, forbidden, fail(unix.EPERM)),
		when(bpf.JumpEqual, absent, fail(unix.ENOSYS)),
		when(bpf.JumpEqual, []uint32{unix.SYS_SOCKET, unix.SYS_SOCKETPAIR},
			load(offsetArgs), when(bpf.JumpEqual, families, allow()), fail(unix.EAFNOSUPPORT)),
		when(bpf.JumpEqual, []uint32{unix.SYS_IOCTL},
			load(offsetArgs+8), when(bpf.JumpEqual, forbiddenIoctls, fail(unix.EPERM)), allow()),
	)
	if !nested {
		p = slices.Concat(p,
			// clone3 keeps its flags in memory, which a filter cannot read. C libraries fall back to clone.
			when(bpf.JumpEqual, []uint32{unix.SYS_CLONE3}, fail(unix.ENOSYS)),
			when(bpf.JumpEqual, []uint32{unix.SYS_SETNS}, fail(unix.EPERM)),
			when(bpf.JumpEqual, []uint32{unix.SYS_CLONE, unix.SYS_UNSHARE},
				load(offsetArgs), when(bpf.JumpBitsSet, []uint32{newNamespaces}, fail(unix.EPERM)), allow()),
		)
	}
	return append(p, allow()...)
}

// applySeccomp restricts the calling thread.
func applySeccomp(nested bool) error {
	return install(func(arch uint32) program { return filter(arch, nested) })
}

func install(filter func(arch uint32) program) error {
	_, err := installWith(filter, 0)
	return err
}

// installWith installs a filter on the calling thread. It returns the filter's listener, if the flags ask for one.
func installWith(filter func(arch uint32) program, flags uintptr) (listener int, err error) {
	arch, ok := architectures[runtime.GOARCH]
	if !ok {
		return -1, fmt.Errorf("there is no filter for %s", runtime.GOARCH)
	}
	raw, err := bpf.Assemble(filter(arch))
	if err != nil {
		return -1, err
	}
	prog := unix.SockFprog{Len: uint16(len(raw)), Filter: (*unix.SockFilter)(unsafe.Pointer(&raw[0]))}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&prog)))
	if errno != 0 {
		return -1, errno
	}
	return int(fd), nil
}
