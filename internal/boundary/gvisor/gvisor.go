// Package gvisor is the boundary whose kernel is gVisor's, run by runsc without root.
//
// Start runs this program again as a setup stage, in namespaces like the process boundary's. It builds the room's files
// there and becomes runsc, so that all of gVisor ends with room. With an image, Podman runs runsc instead.
package gvisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/container"
	"github.com/agent-room/room/internal/boundary/engine"
	"github.com/agent-room/room/internal/boundary/launch"
	"github.com/agent-room/room/internal/boundary/rootmount"
	"github.com/agent-room/room/internal/cgroup"
)

// Boundary implements boundary.Boundary.
type Boundary struct {
	stage func() (*launch.Stage, error) // if set, it gives one that was started ahead
}

const install = "install a release of 2026 or later, as with CGO_ENABLED=0 go install gvisor.dev/gvisor/runsc@v0.0.0-20260224225140-573d5e7127a8"

// The stage itself needs the first three capabilities. Runsc needs the rest, for namespaces of its own.
var setupStage = launch.Setup{Name: SetupName, Sockets: 1, Capabilities: []uintptr{
	unix.CAP_SYS_ADMIN, unix.CAP_DAC_OVERRIDE, unix.CAP_NET_ADMIN, unix.CAP_SETUID, unix.CAP_SETGID, unix.CAP_SYS_CHROOT, unix.CAP_SYS_PTRACE, unix.CAP_SETPCAP,
}}

// Check implements boundary.Boundary.
func (Boundary) Check(ctx context.Context, spec boundary.Spec) error {
	if os.Geteuid() == 0 {
		return errors.New("the gvisor boundary is not for root, as whom runsc would then run; run room as an ordinary user, or use --boundary process")
	}
	runsc, err := engine.Find(spec, "runsc", install)
	if err := cmp.Or(boundary.Spec{Engine: spec.Engine, Runtime: spec.Runtime}.CheckNoEngine("gvisor"), err); err != nil {
		return err
	}
	if spec.Runtime = runsc; spec.Image != "" {
		return container.Boundary{}.Check(ctx, spec)
	}
	_, err = findGroup(spec.Limits)
	return err
}

// findGroup leaves processes to the guest, since a cgroup would count gVisor's own threads.
func findGroup(limits boundary.Limits) (*cgroup.Group, error) {
	return cgroup.Find(cgroup.Limits{Memory: limits.Memory, CPUs: limits.CPUs})
}

// Remove implements boundary.Boundary. Nothing outlasts a run.
func (Boundary) Remove(context.Context, boundary.Spec) error { return nil }

// Ahead implements boundary.Boundary.
func (b Boundary) Ahead(spec boundary.Spec) (_ boundary.Boundary, drop func()) {
	if drop = func() {}; spec.Image == "" {
		b.stage, drop = launch.Prewarm(setupStage.Start)
	}
	return b, drop
}

// Start implements boundary.Boundary.
func (b Boundary) Start(ctx context.Context, spec boundary.Spec) (instance *boundary.Instance, err error) {
	runsc, err := engine.Find(spec, "runsc", install)
	if err != nil {
		return nil, err
	}
	if spec.Image != "" {
		spec.Runtime = runsc
		instance, err = container.Boundary{}.Start(ctx, spec)
	} else {
		instance, err = b.start(ctx, spec, runsc)
	}
	if err != nil && tooOld(ctx, runsc) {
		return nil, fmt.Errorf("%s is too old; %s", runsc, install)
	}
	return instance, err
}

// tooOld goes by the flag with which runsc keeps a user's uid, since a build from source has no version.
func tooOld(ctx context.Context, runsc string) bool {
	cmd := exec.CommandContext(ctx, runsc, "gofer", "-help")
	cmd.Env = []string{}
	help, _ := cmd.CombinedOutput() // it fails either way
	return strings.Contains(string(help), "-bundle") && !strings.Contains(string(help), "-uid ")
}

func (b Boundary) start(ctx context.Context, spec boundary.Spec, runsc string) (instance *boundary.Instance, err error) {
	layout, errLayout := engine.NewLayout(spec)
	group, errGroup := findGroup(spec.Limits)
	if err := cmp.Or(errLayout, errGroup); err != nil {
		return nil, err
	}
	mounts := servedMounts(layout.Mounts)
	p := setupPlan{Plan: rootmount.Plan{Mounts: spec.Mounts, Program: layout.Program, System: boundary.System()}, Address: spec.Address, Runsc: runsc, Path: engine.Path(spec), Bundle: newBundle(spec.Hostname, mounts)}
	if b.stage == nil {
		b.stage = setupStage.Start
	}
	stage, err := b.stage()
	if err != nil {
		return nil, err
	}
	if err := group.Enclose(stage.Pid); err != nil {
		stage.End()
		group.Remove()
		return nil, err
	}
	launch.SendPlan(stage, p)
	run := engine.Run{Spec: spec, Child: stage.Child, Wire: stage.Sockets[0], Mounts: mounts, Group: group}
	run.Explain = func(complaint string) error { return explain(complaint, instance != nil) }
	// The end of PID 1 is the end of all in its namespace. One that has failed gets the time to say why.
	run.End = func() {
		if instance != nil {
			_ = stage.Kill()
		}
		time.AfterFunc(time.Second, func() { _ = stage.Kill() })
	}
	if instance, err = run.Handshake(ctx); err != nil {
		return nil, err
	}
	instance.OwnKernel = true
	return instance, nil
}

func explain(complaint string, guestBegan bool) error {
	complaint, isStaged := strings.CutPrefix(complaint, staged)
	complaint = strings.Join(slices.DeleteFunc(strings.Split(complaint, "\n"), isMembarrierWarning), "\n")
	line, _, _ := strings.Cut(complaint, "\n")
	if cause, ofRun := strings.CutPrefix(line, "running container: "); ofRun || line != "" && isStaged && !guestBegan {
		return errors.New("runsc: " + cause + "; check that runsc works here, or use another --boundary")
	}
	return launch.Failure(complaint)
}

// isMembarrierWarning knows the warning that runsc gives at each start, for what the setup stage refuses it.
func isMembarrierWarning(line string) bool { return strings.Contains(line, "] membarrier(") }
