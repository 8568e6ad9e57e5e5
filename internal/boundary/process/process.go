// Package process is the boundary made of Linux namespaces around an empty root. It needs no other program.
//
// Start runs this program again as the setup stage, which holds capabilities in the new namespaces,
// builds the room, drops everything and executes the guest.
package process

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/launch"
	"github.com/agent-room/room/internal/boundary/tree"
	"github.com/agent-room/room/internal/wire"
)

// Boundary implements boundary.Boundary.
type Boundary struct{}

// plan is what the setup stage reads from its standard input.
type plan struct {
	tree.Plan
	Hostname string
	Address  netip.Addr
	Listen   []netip.AddrPort
	Nested   bool
	Settings []string
	WSL      bool
}

// The setup stage hands its listeners to the host over this descriptor, which it closes before the guest starts.
const handoverFD = wire.FD + 1

const namespaces = launch.Namespaces

// Without these, an exec as an ordinary uid would lose what the new user namespace granted.
var setupCapabilities = []uintptr{
	unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_SETPCAP, unix.CAP_SYS_RESOURCE, unix.CAP_DAC_OVERRIDE,
}

// apart puts a stage in new namespaces, with the user's own ids.
func apart() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{
		Cloneflags:  namespaces,
		UidMappings: launch.Keep(os.Geteuid()),
		GidMappings: launch.Keep(os.Getegid()),
		AmbientCaps: setupCapabilities,
	}
}

// Check implements boundary.Boundary. What only an attempt can show, Start reports.
func (Boundary) Check(_ context.Context, spec boundary.Spec) error {
	if spec.Nested && os.Geteuid() == 0 {
		return errors.New("root cannot have --nested: a fresh /proc would let it change the host's kernel settings; drop the flag, or run room as an ordinary user")
	}
	_, err := launch.FindGroup(spec.Limits)
	return cmp.Or(spec.CheckNoEngine("process"), err)
}

// Remove implements boundary.Boundary. Nothing outlasts a run.
func (Boundary) Remove(context.Context, boundary.Spec) error { return nil }

// Start implements boundary.Boundary.
func (Boundary) Start(_ context.Context, spec boundary.Spec) (*boundary.Instance, error) {
	program, err := launch.Self()
	if err != nil {
		return nil, err
	}
	group, err := launch.FindGroup(spec.Limits)
	if err != nil {
		return nil, err
	}
	conn, guestEnd, err := launch.SocketPair()
	if err != nil {
		return nil, err
	}
	defer guestEnd.Close()
	handover, setupEnd, err := launch.SocketPair()
	if err != nil {
		conn.Close()
		return nil, err
	}
	defer setupEnd.Close()
	listeners := make(chan *net.TCPListener, len(spec.Listen))
	go func() {
		defer handover.Close()
		launch.TakeOver(handover, len(spec.Listen), listeners)
	}()

	p := plan{Plan: tree.Plan{Mounts: spec.Mounts, Program: program, System: boundary.System()},
		Hostname: spec.Hostname, Address: spec.Address, Listen: spec.Listen, Nested: spec.Nested, WSL: underWSL()}
	cmd := &exec.Cmd{
		Path: program, Args: []string{SetupName}, ExtraFiles: []*os.File{guestEnd, setupEnd},
		Env:         []string{"GOMAXPROCS=1"}, // it does one thing at a time, and starts sooner with fewer threads
		SysProcAttr: apart(),
	}
	cmd.ExtraFiles = append(cmd.ExtraFiles, make([]*os.File, p.Places())...)
	input, err := cmd.StdinPipe()
	if err != nil {
		conn.Close()
		return nil, err
	}
	child, err := launch.Start(cmd)
	if err != nil {
		conn.Close()
		return nil, launch.ExplainDenial(err)
	}
	stop := func() error {
		_ = child.Kill() // the end of PID 1 is the end of all in its namespace
		complaint := child.Complaint()
		conn.Close()
		group.Remove()
		return launch.Failure(complaint)
	}
	if err := group.Enclose(child.Pid); err != nil { // the stage does nothing until it has its plan
		_ = stop()
		return nil, err
	}
	p.Settings = launch.Settings(spec, group)
	_ = wire.Send(input, p) // if this fails the stage has ended, and Stop says why
	input.Close()
	return &boundary.Instance{Wire: conn, Listeners: listeners, MemoryKills: group.MemoryKills, Stop: stop}, nil
}
