// Package process is the boundary made of Linux namespaces around an empty root. It needs no other program.
//
// Start runs this program again as the setup stage, which holds capabilities in the new namespaces,
// builds the room, drops everything and executes the guest.
package process

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/cgroup"
	"github.com/agent-room/room/internal/wire"
)

// Boundary implements boundary.Boundary.
type Boundary struct{}

// plan is what the setup stage reads from its standard input.
type plan struct {
	boundary.Spec
	Program string
	System  []string
	// NoCgroups keeps nested sandboxes from mounting the cgroup that the room shares with host processes, or that limits it.
	NoCgroups bool
}

const namespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
	unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP

// Without these, an exec as an ordinary uid would lose what the new user namespace granted.
var setupCapabilities = []uintptr{
	unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_SETPCAP, unix.CAP_SYS_RESOURCE, unix.CAP_DAC_OVERRIDE,
}

// Check implements boundary.Boundary. What only an attempt can show, Start reports.
func (Boundary) Check(_ context.Context, spec boundary.Spec) error {
	if spec.Nested && os.Geteuid() == 0 {
		return errors.New("root cannot have --nested: a fresh /proc would let it change the host's kernel settings; drop the flag, or run room as an ordinary user")
	}
	_, err := findGroup(spec.Limits)
	return err
}

// findGroup plans a cgroup for the limits. An ordinary user's processes are limited by the confine stage too, so that needs none.
func findGroup(limits boundary.Limits) (*cgroup.Group, error) {
	group, err := cgroup.Find(cgroup.Limits(limits))
	if err != nil && limits.Pids > 0 && os.Geteuid() != 0 {
		limits.Pids = 0
		return cgroup.Find(cgroup.Limits(limits))
	}
	return group, err
}

// Remove implements boundary.Boundary. Nothing outlasts a run.
func (Boundary) Remove(context.Context, boundary.Spec) error { return nil }

// Start implements boundary.Boundary.
func (Boundary) Start(_ context.Context, spec boundary.Spec) (*boundary.Instance, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("finding room's own program: %w; check that /proc is mounted", err)
	}
	group, err := findGroup(spec.Limits)
	if err != nil {
		return nil, err
	}
	conn, guestEnd, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer guestEnd.Close()
	handover, setupEnd, err := socketPair()
	if err != nil {
		conn.Close()
		return nil, err
	}
	defer setupEnd.Close()
	listeners := takeOver(handover, len(spec.Listen))

	uid, gid := os.Geteuid(), os.Getegid()
	complaint := &head{}
	cmd := &exec.Cmd{
		Path:       program,
		Args:       []string{SetupName},
		Env:        []string{},
		Stderr:     complaint,
		ExtraFiles: []*os.File{guestEnd, setupEnd},
		SysProcAttr: &syscall.SysProcAttr{
			Cloneflags:  namespaces,
			UidMappings: []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}},
			AmbientCaps: setupCapabilities,
			Setsid:      true,
		},
	}
	// Setup holds a descriptor for each mount, and a process with threads waits 8 ms whenever its table of them grows.
	// Empty places make it grow before the exec.
	cmd.ExtraFiles = append(cmd.ExtraFiles, make([]*os.File, len(boundary.System())+len(spec.Mounts)+32)...)
	input, err := cmd.StdinPipe()
	if err != nil {
		conn.Close()
		return nil, err
	}
	ended, err := supervise(cmd)
	if err != nil {
		conn.Close()
		return nil, explainDenial(err)
	}
	stop := func() {
		_ = cmd.Process.Kill() // the end of PID 1 is the end of all in its namespace
		<-ended
		conn.Close()
		group.Remove()
	}
	if err := group.Enclose(cmd.Process.Pid); err != nil { // the stage does nothing until it has its plan
		stop()
		return nil, err
	}
	// If this fails the stage has ended, and Stop says why.
	_ = wire.Send(input, plan{Spec: spec, Program: program, System: boundary.System(), NoCgroups: spec.Nested && (group.Exists() || ownsCgroup())})
	input.Close()

	return &boundary.Instance{Wire: conn, Listeners: listeners, MemoryKills: group.MemoryKills, Stop: func() error {
		stop()
		line, _, _ := strings.Cut(string(complaint.text), "\n")
		if cause, ok := strings.CutPrefix(line, boundary.ErrNoOverlay.Error()); ok {
			return fmt.Errorf("%w%s", boundary.ErrNoOverlay, cause)
		} else if line != "" {
			return errors.New(line)
		}
		return nil
	}}, nil
}

// supervise starts cmd from a thread that lives as long as cmd does, because the parent-death signal
// follows the thread and not the process.
func supervise(cmd *exec.Cmd) (ended <-chan struct{}, err error) {
	started, done := make(chan error), make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // the status that matters is the command's, and comes over the wire
		}
	}()
	return done, <-started
}

func socketPair() (*net.UnixConn, *os.File, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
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
	h.text = append(h.text, p[:min(len(p), wire.FromGuest-len(h.text))]...)
	return len(p), nil
}
