package container

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/posix"
)

// endGroup kills the rest of the reaper's process group, where a killed Podman may have left a child that waits for it.
func endGroup() {
	for _, pid := range posix.PIDs() {
		if group, _ := unix.Getpgid(pid); group == os.Getpid() && pid != group {
			_ = unix.Kill(pid, unix.SIGKILL) // The process may have ended already.
		}
	}
}

// endMonitor kills what is left of a container that Podman has removed. If Podman was killed before it had noted that the
// runtime was at work, conmon and the runtime wait for ever. Conmon is found by the container's random name.
func endMonitor(name string) {
	for _, pid := range posix.PIDs() {
		line, _ := posix.Arguments(pid)
		program, _, _ := bytes.Cut(line, []byte{0})
		if filepath.Base(string(program)) != "conmon" || !bytes.Contains(line, []byte("\x00-n\x00"+name+"\x00")) || unix.Kill(pid, unix.SIGSTOP) != nil {
			continue
		}
		// Conmon adopts its children's orphans, and reaps none while it is stopped, so no pid is reused.
		for attempts := 1000; attempts > 0 && killChildren(pid); attempts-- {
			time.Sleep(time.Millisecond)
		}
		_ = unix.Kill(pid, unix.SIGKILL)
	}
}

// killChildren kills a process's children, and reports whether any was still alive.
func killChildren(parent int) (alive bool) {
	for _, pid := range posix.PIDs() {
		stat, _ := os.ReadFile(fmt.Sprint("/proc/", pid, "/stat"))
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		if len(fields) > 1 && fields[0] != "Z" && fields[1] == strconv.Itoa(parent) {
			alive = unix.Kill(pid, unix.SIGKILL) == nil || alive
		}
	}
	return alive
}
