//go:build !asmac

package room

import (
	"github.com/agent-room/room/internal/boundary/kubernetes"
	"github.com/agent-room/room/internal/boundary/vm"
)

var (
	monitorProgram  = vm.Program
	machineHasAgent = vm.HasAgent
	recoverPods     = kubernetes.Recover
	podCluster      = kubernetes.Identity
	podIDs          = kubernetes.IDs
)
