package room

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/agent-room/room/internal/boundary/all"
	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/workspace/mode"
)

// boundaryOf is the one that a stack has unless another is named.
func boundaryOf(stack policy.Stack) string {
	if stack == policy.Stranger {
		return all.DefaultMachine
	}
	return all.Default
}

// checkStranger refuses the flags that are above that stack's ceiling. It comes first, so that no other mistake hides that.
func (p *plan) checkStranger(r *Room, flags Options) error {
	refuse := func(lacks, fix string) error {
		return fmt.Errorf("the %s stack %s; %s, or use a room with --stack %s", policy.Stranger, lacks, fix, policy.Daily)
	}
	switch name := cmp.Or(flags.Boundary, all.DefaultMachine); {
	case p.policy.Stack != policy.Stranger:
		return nil
	case all.Traits(name).Cluster:
		return refuse("needs a virtual machine, which a pod cannot be shown to be", "use --boundary "+strings.Join(all.Machines(), " or "))
	case all.Check(name) == nil && !all.Traits(name).Machine:
		return refuse("needs a virtual machine, and the "+name+" boundary runs on this one's kernel", "use --boundary "+strings.Join(all.Machines(), " or "))
	case mode.Name(flags.Workspace).Traits().InPlace:
		return refuse("has no direct workspace, since its changes wait for your review", "drop --workspace")
	case flags.Image == fromDevcontainer:
		return refuse("takes no configuration from the project, devcontainer.json included", "name a known image")
	}
	for _, text := range flags.Mounts {
		if m, _ := r.Where().parseMount(text); m.Writable { // any other mistake is named later
			return refuse(fmt.Sprintf("has no writable mount, which --mount %.200q is", text), "drop :rw")
		}
	}
	return nil
}

// withheldFromStranger says why that stack does not take a setting of the user's own file, or gives "".
func withheldFromStranger(s config.Setting) string {
	switch s.Key {
	case config.Allow, config.Env, config.Mount, config.Publish, config.HostPorts, config.Clipboard:
		return "the stranger stack gets only what the command line names"
	case config.Boundary:
		if !all.Traits(s.Value).Machine {
			return "the stranger stack needs a virtual machine"
		}
	case config.Workspace:
		if mode.Name(s.Value).Traits().InPlace {
			return "the stranger stack has no direct workspace"
		}
	}
	return ""
}
