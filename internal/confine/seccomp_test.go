package confine

import (
	"encoding/binary"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

func TestFilter(t *testing.T) {
	const (
		arch    = unix.AUDIT_ARCH_X86_64
		allowed = unix.SECCOMP_RET_ALLOW
		errno   = unix.SECCOMP_RET_ERRNO
	)
	for name, c := range map[string]struct {
		arch, call, arg0, arg1 uint32
		nested, plain          uint32
	}{
		"read":                 {arch, unix.SYS_READ, 0, 0, allowed, allowed},
		"ptrace":               {arch, unix.SYS_PTRACE, 0, 0, allowed, allowed},
		"another architecture": {unix.AUDIT_ARCH_I386, unix.SYS_READ, 0, 0, unix.SECCOMP_RET_KILL_PROCESS, unix.SECCOMP_RET_KILL_PROCESS},
		"x32":                  {arch, x32Bit | unix.SYS_KEYCTL, 0, 0, errno | uint32(unix.ENOSYS), errno | uint32(unix.ENOSYS)},
		"first forbidden":      {arch, unix.SYS_ADD_KEY, 0, 0, errno | uint32(unix.EPERM), errno | uint32(unix.EPERM)},
		"last forbidden":       {arch, unix.SYS_ACCT, 0, 0, errno | uint32(unix.EPERM), errno | uint32(unix.EPERM)},
		"inet6":                {arch, unix.SYS_SOCKET, unix.AF_INET6, 0, allowed, allowed},
		"packet socket":        {arch, unix.SYS_SOCKET, unix.AF_PACKET, 0, errno | uint32(unix.EAFNOSUPPORT), errno | uint32(unix.EAFNOSUPPORT)},
		"TCGETS":               {arch, unix.SYS_IOCTL, 0, unix.TCGETS, allowed, allowed},
		"TIOCLINUX":            {arch, unix.SYS_IOCTL, 0, unix.TIOCLINUX, errno | uint32(unix.EPERM), errno | uint32(unix.EPERM)},
		"a thread":             {arch, unix.SYS_CLONE, unix.CLONE_VM | unix.CLONE_THREAD, 0, allowed, allowed},
		"unshare":              {arch, unix.SYS_UNSHARE, unix.CLONE_NEWUSER, 0, allowed, errno | uint32(unix.EPERM)},
		"clone3":               {arch, unix.SYS_CLONE3, 0, 0, allowed, errno | uint32(unix.ENOSYS)},
	} {
		data := make([]byte, 64)
		for offset, word := range map[int]uint32{offsetNumber: c.call, offsetArch: c.arch, offsetArgs: c.arg0, offsetArgs + 8: c.arg1} {
			binary.BigEndian.PutUint32(data[offset:], word) // this machine loads words as in a packet
		}
		for nested, want := range map[bool]uint32{true: c.nested, false: c.plain} {
			vm, err := bpf.NewVM(filter(arch, nested))
			if err != nil {
				t.Fatal(err)
			}
			if got, err := vm.Run(data); err != nil || uint32(got) != want {
				t.Errorf("%s, nested %v: got %#x (%v), want %#x", name, nested, got, err, want)
			}
		}
	}
}
