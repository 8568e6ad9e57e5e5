//go:build darwin || asmac

package room

import (
	"context"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/container"
	"github.com/agent-room/room/internal/boundary/seatbelt"
)

const defaultBoundary = seatbeltName

var boundaries = map[string]boundary.Boundary{defaultBoundary: seatbelt.Boundary{}, "container": container.Boundary{}}

const foreignSystem = "Linux"

var foreignBoundaries = []string{"process", "bwrap", "gvisor", microVM, fullVM, Kubernetes}

func bwrapWorks(context.Context, boundary.Spec) bool { return false }

func monitors() []string { return []string{"qemu"} }

func checkVMM(string) error { return CheckSystem(microVM) }

func monitorProgram(boundary.Spec) (string, error) { return "", CheckSystem(microVM) }

func machineHasAgent(boundary.Spec, string) bool { return false }
