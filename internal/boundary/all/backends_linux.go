//go:build !asmac && !aswindows

package all

import (
	"context"
	"errors"
	"fmt"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/bwrap"
	"github.com/agent-room/room/internal/boundary/container"
	"github.com/agent-room/room/internal/boundary/gvisor"
	"github.com/agent-room/room/internal/boundary/kubernetes"
	"github.com/agent-room/room/internal/boundary/process"
	"github.com/agent-room/room/internal/boundary/vm"
)

var backEnds = map[string]boundary.Boundary{
	processName:    process.Boundary{},
	bwrapName:      bwrap.Boundary{},
	containerName:  container.Boundary{},
	gvisorName:     gvisor.Boundary{},
	kubernetesName: kubernetes.Boundary{},
	microVMName:    vm.Boundary{},
	vmName:         vm.Boundary{Full: true},
}

// VMMs lists the names that --vmm takes, the default first.
func VMMs() []string { return vm.Monitors() }

// CheckVMM refuses a name that is not one of VMMs.
func CheckVMM(name string) error { return vm.CheckVMM(name) }

// CheckNamespace refuses what cannot be the name of a cluster's namespace.
func CheckNamespace(name string) error { return kubernetes.CheckName(name) }

// ExplainDenial adds bubblewrap as a way out, if a start behind Default was denied namespaces that bubblewrap can make.
func ExplainDenial(ctx context.Context, name string, spec boundary.Spec, err error) error {
	if name == Default && errors.Is(err, boundary.ErrNoNamespaces) && bwrap.Works(ctx, spec) {
		return fmt.Errorf("%w; or use --boundary bwrap, which works here", err)
	}
	return err
}
