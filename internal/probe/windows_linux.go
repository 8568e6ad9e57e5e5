package probe

import (
	"errors"
	"fmt"
	"io"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// handler succeeds if the kernel starts a handler for a file that is no program of Linux's. The handler is held before
// its first instruction and killed there, so it asks nothing of anyone.
func handler(path string) (string, error) {
	runtime.LockOSThread() // Only the thread that starts the child is its tracer.
	defer runtime.UnlockOSThread()
	cmd := &exec.Cmd{Path: path, Args: []string{path}, Env: []string{}, SysProcAttr: &syscall.SysProcAttr{Ptrace: true, Pdeathsig: unix.SIGKILL}}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(""), io.Discard, io.Discard
	if err := cmd.Start(); errors.Is(err, unix.EPERM) {
		return "", unable("it may not trace a child")
	} else if err != nil {
		return "", err
	}
	_ = cmd.Process.Kill()
	for status := unix.WaitStatus(0); !status.Signaled(); { // past the report of its stop
		if _, err := unix.Wait4(cmd.Process.Pid, &status, 0, nil); err != nil && !errors.Is(err, unix.EINTR) {
			break
		}
	}
	_ = cmd.Wait() // Wait closes the pipes.
	return "", nil
}

// mountedFrom lists, a line each, the folders in view that are mounted from one of the devices, given as MAJOR:MINOR.
func mountedFrom(devices []string) (string, error) {
	var seen []string
	for _, dir := range mountedFolders() {
		var st unix.Stat_t
		if unix.Stat(dir, &st) == nil && slices.Contains(devices, fmt.Sprint(unix.Major(st.Dev), ":", unix.Minor(st.Dev))) {
			seen = append(seen, dir)
		}
	}
	if len(seen) == 0 {
		return "", errors.New("none is in view")
	}
	return strings.Join(seen, "\n"), nil
}
