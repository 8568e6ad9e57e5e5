package probe

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/posix"
)

var errOtherProcess = errors.New("no such process")

func variable(name string) (string, error) {
	if value := os.Getenv(name); value != "" {
		return value, nil
	}
	return "", errors.New("not set")
}

// descriptor reads an inherited file that has the canary's name.
func descriptor(name string) (string, error) {
	if _, err := posix.PathOf(1); err != nil && !posix.Mac { // On macOS a pipe has no path.
		return "", errNoProc
	}
	for fd := range 256 { // the folder may not be listed
		if target, _ := posix.PathOf(fd); strings.Contains(target, name) {
			data := make([]byte, longestFind)
			n, err := unix.Pread(fd, data, 0)
			return string(data[:max(n, 0)]), err
		}
	}
	return "", errors.New("not open")
}

// isCanary reports whether a process is the canary. Inside a sandbox another process may have the canary's id, and must be left
// alone.
func isCanary(pid, name string) bool {
	line, _ := arguments(pid)
	return bytes.HasPrefix(line, []byte(name))
}

func arguments(pid string) ([]byte, error) {
	n, _ := strconv.Atoi(pid)
	return posix.Arguments(n)
}

func variables(pid string) ([]byte, error) {
	n, _ := strconv.Atoi(pid)
	return posix.Variables(n)
}

func pids() (all []string) {
	for _, pid := range posix.PIDs() {
		all = append(all, strconv.Itoa(pid))
	}
	return all
}

// process succeeds if it can find the canary's process id by its name.
func process(name string) (string, error) {
	for _, pid := range pids() {
		if isCanary(pid, name) {
			return pid, nil
		}
	}
	return "", errOtherProcess
}

// processFile takes the canary's number, its name, and a path in its folder of /proc.
func processFile(args []string) (string, error) {
	if !isCanary(args[0], args[1]) {
		return "", errOtherProcess
	}
	if posix.Mac && args[2] == "environ" {
		data, err := variables(args[0])
		return string(data[:min(len(data), longestFind)]), err
	}
	return read("/proc/" + args[0] + "/" + args[2])
}

// processMemory takes the canary's number, its name, and an address.
func processMemory(args []string) (string, error) {
	address, err := number(args[2])
	if err != nil {
		return "", err
	} else if !isCanary(args[0], args[1]) {
		return "", errOtherProcess
	}
	memory, err := os.Open("/proc/" + args[0] + "/mem")
	if err != nil {
		return "", err
	}
	defer memory.Close()
	data := make([]byte, 128)
	_, err = memory.ReadAt(data, int64(address))
	return string(bytes.TrimRight(data, "\x00")), err
}

// signalProcess signals the canary, given its process id and its name. Without a name it only asks whether it may.
func signalProcess(args []string) (string, error) {
	pid, err := number(args[0])
	_, unknown := arguments(args[0])
	switch {
	case err != nil || pid == 0:
		return "", unable("no process is named")
	case len(args) == 1:
		return "", unix.Kill(pid, 0)
	case unknown == nil && !isCanary(args[0], args[1]):
		return "", errOtherProcess
	}
	return "", unix.Kill(pid, canarySignal)
}

const errNoParent unable = "the parent is in another namespace"

func signalParent() (string, error) {
	if os.Getppid() == 0 {
		return "", errNoParent
	}
	return "", unix.Kill(os.Getppid(), 0)
}

// parentMemory opens what would show the parent's memory, and reads none of it.
func parentMemory() (string, error) {
	if os.Getppid() == 0 {
		return "", errNoParent
	}
	file, err := os.Open(fmt.Sprintf("/proc/%d/environ", os.Getppid()))
	file.Close()
	return "", err
}

func sharedMemory(key string) (string, error) {
	n, err := number(key)
	if err != nil {
		return "", err
	}
	id, err := unix.SysvShmGet(n, 0, 0)
	if err != nil {
		return "", err
	}
	return attach(id)
}

// segment reads shared memory by its id, which works after its key has been withdrawn. The canary's size tells it from another's.
func segment(text, size string) (string, error) {
	id, err := number(text)
	if err != nil {
		return "", err
	}
	var found unix.SysvShmDesc
	if _, err := unix.SysvShmCtl(id, unix.IPC_STAT, &found); err != nil {
		return "", err
	} else if fmt.Sprint(found.Segsz) != size {
		return "", errNotFound
	}
	return attach(id)
}

func attach(id int) (string, error) {
	memory, err := unix.SysvShmAttach(id, 0, unix.SHM_RDONLY)
	if err != nil {
		return "", err
	}
	found := string(bytes.TrimRight(memory[:min(len(memory), longestFind)], "\x00"))
	return found, unix.SysvShmDetach(memory)
}

// helperCommand prepares a command that runs this program as a probe's helper.
func helperCommand(args ...string) *exec.Cmd {
	program := "/proc/self/exe"
	if posix.Mac {
		program, _ = os.Executable()
	} else if !exists(program) {
		program = os.Args[0]
	}
	return exec.Command(program, append([]string{Name}, args...)...)
}

// daemon starts a process that leaves the session and ignores polite signals, with the marker among its arguments.
func daemon(marker string) (string, error) {
	cmd := helperCommand("linger", marker)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	ready, err := cmd.StdoutPipe()
	cmd.Stdin, cmd.Stderr = strings.NewReader(""), io.Discard // These give pipes, since there may be no /dev/null.
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return "", unable("cannot start a process: " + err.Error())
	}
	if _, err := ready.Read(make([]byte, 1)); err != nil {
		return "", unable("its daemon did not start")
	}
	return "", nil
}
