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

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/launch"
	"github.com/agent-room/room/internal/boundary/rootmount"
	"github.com/agent-room/room/internal/wire"
)

// Boundary implements boundary.Boundary.
type Boundary struct {
	stage func() (*launch.Stage, error) // if set, it gives one that was started ahead
}

// plan is what the setup stage reads from its standard input.
type setupPlan struct {
	rootmount.Plan
	Hostname string
	Address  netip.Addr
	Listen   []netip.AddrPort
	Nested   bool
	Sysctls  []string
	WSL      bool
}

// The setup stage hands its listeners to the host over this descriptor, which it closes before the guest starts.
const handoverFD = wire.FD + 1

var setupStage = launch.Setup{Name: SetupName, Sockets: 2, Capabilities: []uintptr{
	unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_SETPCAP, unix.CAP_SYS_RESOURCE, unix.CAP_DAC_OVERRIDE,
}}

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

// Ahead implements boundary.Boundary.
func (Boundary) Ahead(boundary.Spec) (boundary.Boundary, func()) {
	take, drop := launch.Prewarm(setupStage.Start)
	return Boundary{take}, drop
}

// Start implements boundary.Boundary.
func (b Boundary) Start(_ context.Context, spec boundary.Spec) (*boundary.Instance, error) {
	program, errProgram := launch.Self()
	group, errGroup := launch.FindGroup(spec.Limits)
	if err := cmp.Or(errProgram, errGroup); err != nil {
		return nil, err
	}
	p := setupPlan{Plan: rootmount.Plan{Mounts: spec.Mounts, Program: program, System: boundary.System()},
		Hostname: spec.Hostname, Address: spec.Address, Listen: spec.Listen, Nested: spec.Nested, WSL: underWSL()}
	if b.stage == nil {
		b.stage = setupStage.Start
	}
	stage, err := b.stage()
	if err != nil {
		return nil, err
	}
	stop := func() error {
		defer group.Remove()
		return launch.Failure(stage.End())
	}
	if err := group.Enclose(stage.Pid); err != nil {
		_ = stop()
		return nil, err
	}
	p.Sysctls = launch.Sysctls(spec, group)
	launch.SendPlan(stage, p)
	handover, listeners := stage.Sockets[handoverFD-wire.FD], make(chan *net.TCPListener, len(spec.Listen))
	go func() {
		defer handover.Close()
		launch.ReceiveListeners(handover, len(spec.Listen), listeners)
	}()
	return &boundary.Instance{Wire: stage.Sockets[0], Listeners: listeners, MemoryKills: group.MemoryKills, Stop: stop}, nil
}
