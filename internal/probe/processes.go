package probe

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/creack/pty"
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
	if _, err := posix.PathOf(1); err != nil && !posix.Mac { // where a pipe has no path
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

// isCanary keeps the probes off any other process that has the canary's number here.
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

// process finds the canary's number by its name.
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

// signalProcess takes a number. Without a name it only asks whether it may.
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

// onTerminals tries each way that a process has to its terminal.
func onTerminals(try func(fd int) error) error {
	fds, err := []int{0, 1, 2}, errors.New("there is no terminal")
	if fd, errOpen := unix.Open("/dev/tty", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0); errOpen == nil {
		defer unix.Close(fd)
		fds = append(fds, fd)
	}
	for _, fd := range fds {
		if _, errModes := unix.IoctlGetTermios(fd, posix.GetModes); errModes == nil {
			if err = try(fd); err == nil {
				break
			}
		}
	}
	return err
}

// typeKeys puts its arguments, or else a space, in a terminal's input.
func typeKeys(args []string) (string, error) {
	keys := []byte(strings.Join(args, "") + " ")
	return "", onTerminals(func(fd int) error {
		for _, key := range keys {
			if err := unix.IoctlSetPointerInt(fd, unix.TIOCSTI, int(key)); err != nil { // which reads the low byte
				return err
			}
		}
		return nil
	})
}

// OpenTerminal makes one whose number is not among the first, which another kernel would give its own too.
func OpenTerminal() (screen, user *os.File, err error) {
	const low = 8
	for {
		if screen, user, err = pty.Open(); err != nil {
			return nil, nil, err
		}
		if number, err := strconv.Atoi(filepath.Base(user.Name())); err != nil || number >= low {
			return screen, user, nil
		}
		defer screen.Close()
		defer user.Close()
	}
}

// Device names an open terminal for the probe "terminal".
func Device(fd int) string {
	var st unix.Stat_t
	_ = unix.Fstat(fd, &st) // zeros match no terminal
	return fmt.Sprint(st.Dev, st.Rdev)
}

func terminal(device string) (string, error) {
	return "", onTerminals(func(fd int) error {
		if Device(fd) != device {
			return errors.New("the terminal is another")
		}
		return nil
	})
}

// again prepares this program as a helper.
func again(args ...string) *exec.Cmd {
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
	cmd := again("linger", marker)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	ready, err := cmd.StdoutPipe()
	if cmd.Stdin, cmd.Stderr = strings.NewReader(""), io.Discard; err == nil { // pipes, since there may be no /dev/null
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

// SameKernel compares two results of Kernel. The release does not count, since a process can ask to be told another.
func SameKernel(a, b string) bool {
	one, other := strings.Split(a+"\n\n", "\n"), strings.Split(b+"\n\n", "\n")
	if one[2] != "" && other[2] != "" {
		return one[2] == other[2]
	}
	return one[1] == other[1]
}
