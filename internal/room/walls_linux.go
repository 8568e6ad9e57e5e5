//go:build !asmac

package room

import (
	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/bwrap"
	"github.com/agent-room/room/internal/boundary/container"
	"github.com/agent-room/room/internal/boundary/gvisor"
	"github.com/agent-room/room/internal/boundary/kubernetes"
	"github.com/agent-room/room/internal/boundary/process"
	"github.com/agent-room/room/internal/boundary/vm"
)

const defaultBoundary = "process"

var boundaries = map[string]boundary.Boundary{
	defaultBoundary: process.Boundary{}, "bwrap": bwrap.Boundary{}, "container": container.Boundary{}, "gvisor": gvisor.Boundary{},
	microVM: vm.Boundary{}, fullVM: vm.Boundary{Full: true}, Kubernetes: kubernetes.Boundary{},
}

const foreignSystem = "macOS"

var foreignBoundaries = []string{seatbeltName}

var bwrapWorks, monitors, checkVMM, monitorProgram, machineHasAgent = bwrap.Works, vm.Monitors, vm.CheckVMM, vm.Program, vm.HasAgent
