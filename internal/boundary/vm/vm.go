// Package vm is the two boundaries that give a room a kernel of its own.
package vm

import (
	"context"
	"errors"

	"github.com/agent-room/room/internal/boundary"
)

// Boundary implements boundary.Boundary.
type Boundary struct {
	Full bool // a whole PC with root inside, and not a microVM
}

// VMMs lists the names that Machine.VMM takes, the default first. Only that one has been run for real.
func VMMs() []string { return []string{"qemu", "firecracker", "cloud-hypervisor", "crosvm"} }

// Program finds the monitor that a Spec would run.
func Program(boundary.Spec) (string, error) { return "", errors.ErrUnsupported }

// Accelerated says why a machine would be emulated here, or gives nil if it would have KVM.
func Accelerated() error { return errors.ErrUnsupported }

// Check implements boundary.Boundary.
func (Boundary) Check(context.Context, boundary.Spec) error { return errors.ErrUnsupported }

// Start implements boundary.Boundary.
func (Boundary) Start(context.Context, boundary.Spec) (*boundary.Instance, error) {
	return nil, errors.ErrUnsupported
}

// Remove implements boundary.Boundary. All that lasts is in Machine.Lasting, which is the caller's.
func (Boundary) Remove(context.Context, boundary.Spec) error { return nil }
