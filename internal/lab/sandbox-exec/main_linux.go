// Command sandbox-exec stands in for macOS's in tests. It holds a command to what a profile says of files, TCP ports and
// signals, with bubblewrap and Landlock. As on macOS, each file stays at its own path, and the network is the host's.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/lab/sbpl"
)

const inner = "/run/sandbox-exec"

func main() {
	runtime.LockOSThread()
	p, command, err := sbpl.Parse(os.Args[1:])
	if err == nil && os.Args[0] == inner {
		err = restrict(p, command)
	} else if err == nil {
		err = enclose(p)
	}
	fmt.Fprintln(os.Stderr, "sandbox-exec:", err)
	os.Exit(65)
}

func enclose(p sbpl.Profile) error {
	args := []string{"--unshare-user", "--unshare-pid", "--unshare-ipc", "--proc", "/proc", "--dev", "/dev", "--ro-bind", os.Args[0], inner}
	sealed := []string{"--remount-ro", "/"}
	for _, path := range p.Paths {
		info, err := os.Lstat(path)
		inView := p.Allows("file-read-data", filepath.Dir(path)) && filepath.Dir(path) != "/"
		switch {
		case err != nil:
		case info.Mode()&os.ModeSymlink != 0:
			if target, _ := os.Readlink(path); !inView && p.Allows("file-read-metadata", path) {
				args = append(args, "--symlink", target, path)
			}
		case p.Allows("file-read-data", path) && p.Allows("file-write-data", path):
			args = append(args, "--bind", path, path)
		case p.Allows("file-read-data", path):
			args = append(args, "--ro-bind", path, path)
		case inView && info.IsDir():
			args, sealed = append(args, "--tmpfs", path), append(sealed, "--remount-ro", path)
		case inView:
			args = append(args, "--ro-bind", os.DevNull, path)
		}
	}
	cmd := exec.Command("/usr/bin/bwrap", slices.Concat(args, sealed, []string{inner}, os.Args[1:])...)
	cmd.Stderr, cmd.ExtraFiles = os.Stderr, []*os.File{os.NewFile(3, "wire")}
	if err := errors.Join(cmd.Start(), cmd.ExtraFiles[0].Close()); err != nil {
		return err
	}
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() > 128 { // the real one becomes the command
		_ = unix.Kill(os.Getpid(), unix.SIGKILL)
	}
	os.Exit(cmd.ProcessState.ExitCode())
	return nil
}

func restrict(p sbpl.Profile, command []string) error {
	attr := unix.LandlockRulesetAttr{Handled_access_net: unix.LANDLOCK_ACCESS_NET_BIND_TCP | unix.LANDLOCK_ACCESS_NET_CONNECT_TCP, Scoped: unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET}
	if !p.Allows("signal", "others") {
		attr.Scoped |= unix.LANDLOCK_SCOPE_SIGNAL
	}
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return errno
	}
	for _, address := range p.Ports {
		const netPort = 2
		port, _ := strconv.ParseUint(strings.TrimPrefix(address, "localhost:"), 10, 16)
		for operation, access := range map[string]uint64{"network-bind": unix.LANDLOCK_ACCESS_NET_BIND_TCP, "network-outbound": unix.LANDLOCK_ACCESS_NET_CONNECT_TCP} {
			if p.Allows(operation, address) {
				_, _, _ = unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, netPort, uintptr(unsafe.Pointer(&[2]uint64{access, port})), 0, 0, 0) // or it stays denied
			}
		}
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0); errno != 0 {
		return errno
	}
	if _, err := unix.Setsid(); err != nil {
		return err
	}
	return errors.Join(denyDatagrams(), unix.Exec(command[0], command, nil))
}

func denyDatagrams() error {
	const load, equal, number, second = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, 0, 24
	filter := []unix.SockFilter{
		{Code: load, K: number}, {Code: equal, K: unix.SYS_SOCKET, Jf: 4},
		{Code: load, K: second}, {Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: 0xf}, {Code: equal, K: unix.SOCK_DGRAM, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	return nil
}
