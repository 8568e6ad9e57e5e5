// Package launch is what the boundaries on this machine share to start a guest: a child that ends with room, its
// sockets, its namespaces and its cgroup.
package launch

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/failure"
	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/wire"
)

// Self returns the path of this program.
func Self() (string, error) {
	program, err := os.Executable()
	if err == nil && posix.Mac { // On macOS, that is the path by which the program was started.
		if program, err = posix.RealPath(program); err != nil {
			return "", fmt.Errorf("finding room's own program: %w; install it again", err)
		}
	}
	if err != nil {
		return "", fmt.Errorf("finding room's own program: %w; check that /proc is mounted", err)
	}
	return program, nil
}

// A Child is a stage or an engine that has been started, in a session of its own.
type Child struct {
	*os.Process
	Ended <-chan struct{}

	stderr head
}

// Start starts cmd from a thread that lives as long as cmd does, because the parent-death signal
// follows the thread and not the process.
func Start(cmd *exec.Cmd) (*Child, error) { return start(cmd, func(int) {}) }

// StartEngine is Start for a program whose own children may be left waiting if it is killed. Those are then killed too.
func StartEngine(cmd *exec.Cmd) (*Child, error) { return start(cmd, endOrphans) }

func start(cmd *exec.Cmd, watch func(pid int)) (*Child, error) {
	// What the user's shell left open must not get as far as the guest, whose /proc/self/fd a command's path can lead through.
	_ = posix.CloseOnExecFrom(wire.FD) // If this fails, the guest refuses to start.
	started := make(chan error)
	done := make(chan struct{})
	c := &Child{Ended: done}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.Stderr = &c.stderr
	cmd.WaitDelay = time.Second
	cmd.SysProcAttr.Setsid = true
	go func() {
		defer close(done)
		runtime.LockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			watch(cmd.Process.Pid)
			_ = cmd.Wait() // The status that matters is the user's command's, which comes over the wire.
		}
	}()
	err := <-started
	c.Process = cmd.Process
	return c, err
}

// Stderr waits for the child to end, and returns the start of its standard error.
func (c *Child) Stderr() string {
	<-c.Ended
	return string(c.stderr.text)
}

// Failure turns the first line of a stage's standard error back into an error, or returns nil if that line is empty.
func Failure(stderr string) error {
	line, _, _ := strings.Cut(stderr, "\n")
	if reason, ok := strings.CutPrefix(line, boundary.ErrNoOverlay.Error()+": "); ok {
		return boundary.ParseOverlayError(reason)
	}
	if rest, ok := strings.CutPrefix(line, boundary.ErrNoNamespaces.Error()); ok {
		return fmt.Errorf("%w%s", boundary.ErrNoNamespaces, rest)
	}
	if line == "" {
		return nil
	}
	return failure.FromOutput(errors.New(line), stderr)
}

// SocketPair returns the two ends of a new connection: one for this process, and one to pass to a child.
func SocketPair() (*net.UnixConn, *os.File, error) {
	pair, err := posix.SocketPair()
	if err != nil {
		return nil, nil, fmt.Errorf("making the wire: %w", err)
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "wire"), os.NewFile(uintptr(pair[1]), "wire")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		theirs.Close()
		return nil, nil, err
	}
	return conn.(*net.UnixConn), theirs, nil
}

// head keeps the start of what is written to it.
type head struct{ text []byte }

func (h *head) Write(p []byte) (int, error) {
	h.text = append(h.text, p[:min(len(p), wire.MaxGuestMessage-len(h.text))]...)
	return len(p), nil
}
