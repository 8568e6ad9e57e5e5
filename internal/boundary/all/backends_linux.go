//go:build !asmac && !aswindows

package all

import (
	"context"
	"errors"
	"fmt"
	"os"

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
func ExplainDenial(ctx context.Context, config boundary.Config, err error) error {
	if config.Boundary == Default && errors.Is(err, boundary.ErrNoNamespaces) && bwrap.Works(ctx, config.Host) {
		return fmt.Errorf("%w; or use --boundary bwrap, which works here", err)
	}
	return err
}

// ImageHasAgent reports whether a Config's image is known to have been built with an agent. Only a machine's can be.
func ImageHasAgent(config boundary.Config, agent string) bool {
	machine, ok := backEnds[config.Boundary].(vm.Boundary)
	return ok && machine.ImageHasAgent(config, agent)
}

// UserIDs returns the ids that stand for the user in a room behind a boundary.
func UserIDs(name string) (uid, gid int) {
	if name == kubernetesName {
		return kubernetes.IDs()
	}
	return os.Geteuid(), os.Getegid()
}
