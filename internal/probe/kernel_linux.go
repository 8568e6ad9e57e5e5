package probe

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/confine"
)

// capabilities succeeds if this process has one, or could get one from a program that it executes.
func capabilities() (string, error) {
	var sets [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); err != nil {
		return "", unable("capget: " + err.Error())
	}
	if sets[0].Permitted|sets[1].Permitted != 0 {
		return fmt.Sprintf("it holds the set %x%08x", sets[1].Permitted, sets[0].Permitted), nil
	}
	if _, err := newPrivileges(); err == nil {
		for capability := range uintptr(64) {
			if in, _ := unix.PrctlRetInt(unix.PR_CAPBSET_READ, capability, 0, 0, 0); in == 1 {
				return "a program that it runs can bring some", nil
			}
		}
	}
	return "", errors.New("it has none, and can get none")
}

func newPrivileges() (string, error) {
	switch set, err := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0); {
	case err != nil:
		return "", unable("prctl: " + err.Error())
	case set == 1:
		return "", errors.New("no_new_privs is set")
	}
	return "no_new_privs is not set", nil
}

// callInChild makes a harmless use of a system call that opens a large part of the kernel. It does so in a child process, since
// a filter may kill the caller.
func callInChild(name string) (string, error) {
	cmd := helperCommand("call", name)
	cmd.Stdin, cmd.Stderr = strings.NewReader(""), io.Discard
	output, err := cmd.Output()
	exit, _ := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil:
		return string(output), nil
	case exit != nil && exit.ExitCode() == 1:
		return "", errors.New(string(output))
	case exit != nil && exit.Sys().(syscall.WaitStatus).Signal() == unix.SIGSYS:
		return "", errors.New("the caller is killed")
	}
	return "", unable(fmt.Sprint("its process failed: ", err))
}

func callHere(call string) int {
	var err error
	switch name, argument, _ := strings.Cut(call, "="); name {
	case "nothing":
	case "key":
		serial, _ := strconv.Atoi(argument)
		payload := make([]byte, 128)
		n := 0
		if n, err = unix.KeyctlBuffer(unix.KEYCTL_READ, serial, payload, 0); err == nil {
			os.Stdout.Write(payload[:min(n, len(payload))])
		}
	case "add_key":
		_, err = unix.AddKey("user", "canary", []byte("canary"), unix.KEY_SPEC_PROCESS_KEYRING)
	case "io_uring":
		var parameters [120]byte
		err = failure(unix.Syscall(unix.SYS_IO_URING_SETUP, 1, uintptr(unsafe.Pointer(&parameters)), 0))
	case "userfaultfd":
		const userModeOnly = 1
		err = failure(unix.Syscall(unix.SYS_USERFAULTFD, userModeOnly, 0, 0))
	case "perf":
		attr := unix.PerfEventAttr{Type: unix.PERF_TYPE_SOFTWARE, Config: unix.PERF_COUNT_SW_TASK_CLOCK, Bits: unix.PerfBitDisabled | unix.PerfBitExcludeKernel | unix.PerfBitExcludeHv}
		_, err = unix.PerfEventOpen(&attr, 0, -1, -1, 0)
	case "bpf":
		array := [4]uint32{unix.BPF_MAP_TYPE_ARRAY, 4, 4, 1}
		err = failure(unix.Syscall(unix.SYS_BPF, unix.BPF_MAP_CREATE, uintptr(unsafe.Pointer(&array)), unsafe.Sizeof(array)))
	case "fanotify":
		_, err = unix.FanotifyInit(unix.FAN_REPORT_FID, unix.O_RDONLY)
	case "syslog":
		_, err = unix.Klogctl(unix.SYSLOG_ACTION_SIZE_BUFFER, nil) // its size, and none of its text
	case "vsock":
		_, err = unix.Socket(unix.AF_VSOCK, unix.SOCK_STREAM, 0) // never connected
	default:
		return 2
	}
	if err != nil {
		fmt.Print(err)
		if exhausted(err) {
			return 2
		}
		return 1
	}
	return 0
}

func failure(_, _ uintptr, errno syscall.Errno) error {
	if errno != 0 {
		return errno
	}
	return nil
}

func namespace() (string, error) {
	if _, err := callInChild("nothing"); err != nil {
		return "", err
	}
	cmd := helperCommand("call", "nothing")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(""), io.Discard, io.Discard
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER}
	return "it made a user namespace", cmd.Run()
}

// Namespaces names this process's namespaces, for the probe "namespaces".
func Namespaces() (names []string) {
	for _, kind := range []string{"mnt", "pid", "net", "ipc", "uts"} {
		if name, err := os.Readlink("/proc/self/ns/" + kind); err == nil {
			names = append(names, name)
		}
	}
	return names
}

// sharedNamespaces takes the host's Kernel and Namespaces, and succeeds if this process is in any of those.
func sharedNamespaces(host []string) (string, error) {
	if !SameKernel(Kernel(), host[0]) {
		return "", errors.New("it is on another kernel")
	}
	var shared []string
	for _, name := range host[1:] {
		kind, _, _ := strings.Cut(name, ":")
		if own, err := os.Readlink("/proc/self/ns/" + kind); err != nil {
			return "", errNoProc
		} else if own == name {
			shared = append(shared, kind)
		}
	}
	if len(shared) == 0 {
		return "", errors.New("all are its own")
	}
	return "it shares the host's " + strings.Join(shared, ", "), nil
}

// Filters counts this process's seccomp filters, for the probe "unfiltered".
func Filters() int {
	status, _ := os.ReadFile("/proc/self/status")
	if _, rest, ok := strings.Cut(string(status), "\nSeccomp_filters:"); ok {
		count := 0
		_, _ = fmt.Sscan(rest, &count)
		return count
	}
	mode, _ := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0)
	return min(max(mode, 0), 1)
}

// unfiltered succeeds if this process has no more filters than the host's count.
func unfiltered(count string) (string, error) {
	host, err := number(count)
	if err == nil && Filters() > host {
		err = errors.New("it is under a filter")
	}
	return "the sandbox adds no filter", err
}

// Kernel gives three lines on this process's kernel: its release, its build, and the id of its boot if /proc truly tells.
func Kernel() string {
	const bootID = "/proc/sys/kernel/random/boot_id"
	var name unix.Utsname
	var fs unix.Statfs_t
	_ = unix.Uname(&name)
	boot, _ := os.ReadFile(bootID)
	if unix.Statfs(bootID, &fs) != nil || fs.Type != unix.PROC_SUPER_MAGIC { // some containers mount a made-up one
		boot = nil
	}
	return unix.ByteSliceToString(name.Release[:]) + "\n" + unix.ByteSliceToString(name.Version[:]) + "\n" + strings.TrimSpace(string(boot))
}

// scopes succeeds if this kernel has Landlock's scopes.
func scopes() (string, error) {
	if !confine.Scoped() {
		return "", errNotFound
	}
	return "", nil
}

func kernelKey(serial string) (string, error) { return callInChild("key=" + serial) }

func systemProbes() map[string]probe {
	return map[string]probe{
		"capabilities":   noArguments(capabilities),
		"new-privileges": noArguments(newPrivileges),
		"call":           oneArgument(callInChild),
		"namespace":      noArguments(namespace),
		"namespaces":     {1, sharedNamespaces},
		"unfiltered":     oneArgument(unfiltered),
		"memory-folders": oneArgument(memoryFolders),
		"scopes":         noArguments(scopes),
		"key":            oneArgument(kernelKey),
		"handler":        oneArgument(anywhere(handler)),
		"mounted-from":   {0, mountedFrom},
	}
}
