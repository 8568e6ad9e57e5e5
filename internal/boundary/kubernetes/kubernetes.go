// Package kubernetes is the boundary that makes each room a pod, through the user's own kubectl. The gate and every
// secret stay here, and the room's files travel on the same kubectl exec as its wire.
package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/engine"
	"github.com/agent-room/room/internal/boundary/kubernetes/pod"
	"github.com/agent-room/room/internal/boundary/remote"
	"github.com/agent-room/room/internal/failure"
)

// Boundary implements boundary.Boundary.
type Boundary struct{}

// CheckName refuses what can be no namespace and no RuntimeClass.
func CheckName(name string) error {
	if ok, _ := regexp.MatchString(`^[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?$`, name); !ok {
		return fmt.Errorf("%.80q is no name in Kubernetes; write one with small letters, digits and dashes", name)
	}
	return nil
}

// Configure implements boundary.Boundary.
func (Boundary) Configure(o boundary.Options) (boundary.Options, error) {
	err := o.CheckOnly(boundary.FlagImage, boundary.FlagRuntime, boundary.FlagDisk, boundary.FlagNamespace, boundary.FlagCarrierImage)
	if err != nil {
		return o, err
	}
	if err := o.CheckCopies(); err != nil {
		return o, err
	}
	if o.ImageFromProject && o.CarrierImage == "" {
		return o, errors.New("a pod's first container has the cluster's network, so the project may not choose its image; add --carrier-image with one that you trust, such as busybox")
	}
	return o, nil
}

// Prepare implements boundary.Boundary. It asks the cluster nothing.
func (Boundary) Prepare(_ context.Context, config boundary.Config) (boundary.Pending, error) {
	if err := check(config.Preview()); err != nil {
		return nil, err
	}
	return boundary.NoPrewarm(config, start), nil
}

// Cleanup implements boundary.Boundary. A pod outlives a killed run, and may hold work that the host lacks.
func (Boundary) Cleanup(ctx context.Context, config boundary.Config, leftovers boundary.Leftovers) error {
	if leftovers == boundary.Recover {
		return recoverPods(ctx, config.Preview())
	}
	removePods(ctx, config.Preview())
	return nil
}

// Identify implements boundary.Identifier. A RuntimeClass is only a name, so it is told apart by its cluster and namespace.
func (Boundary) Identify(ctx context.Context, config boundary.Config) (boundary.Identity, error) {
	if config.Runtime == "" {
		return boundary.Identity{}, nil
	}
	cluster, err := describeCluster(ctx, config.Preview())
	return boundary.Identity{Program: cluster, Runtime: config.Runtime}, err
}

// check refuses what no cluster could run.
func check(request boundary.Request) error {
	// The configuration of kubectl names programs too, so neither may be in a room's reach.
	if _, err := newKubectl(request, cluster{Config: configFiles()}, moveConfig); err != nil {
		return err
	}
	if request.Image == "" {
		return fmt.Errorf("%w; give --image one that the cluster can pull", boundary.ErrNeedsImage)
	}
	if request.HasPins() {
		return errors.New("the kubernetes boundary works on copies, so edits cannot land in the project; use --workspace copy")
	}
	if i := slices.IndexFunc(request.Mounts, func(m boundary.Mount) bool { return !utf8.ValidString(m.Target) }); i >= 0 {
		return fmt.Errorf("a pod can have no mount at %.200q, which is not UTF-8; rename it", request.Mounts[i].Target)
	}
	return cmp.Or(CheckName(cmp.Or(request.Namespace, "any")), CheckName(cmp.Or(request.Runtime, "any")),
		boundary.CheckImage(request.Image), boundary.CheckImage(cmp.Or(request.CarrierImage, request.Image)), engine.CheckStatic("/proc/self/exe"))
}

// start makes the pod, copies the room's files into it, and starts the guest there.
func start(ctx context.Context, request boundary.Request) (_ *boundary.Instance, err error) {
	if err := check(request); err != nil {
		return nil, err
	}
	r := &podRoom{Request: request, syncConfig: remote.NewConfig(request.Mounts, cmp.Or(request.Disk, remote.DefaultDisk))}
	if r.kubectl, err = currentCluster(ctx, request); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = r.stop() // The first error says more.
			err = cmp.Or(context.Cause(ctx), err)
		}
	}()
	if err := r.startFileSync(); err != nil {
		return nil, err
	}
	obstacle, err := r.createPod(ctx)
	if err != nil {
		return nil, err
	}
	if obstacle != "" && r.Limits.Pids > 0 && r.Runtime == "" {
		return nil, errors.New("--pids cannot be enforced: with no user namespace, it would count all that has your uid on the node; drop it, or " + otherWay)
	}
	report, err := r.populate(ctx, pod.Network{Isolated: obstacle == "", Address: r.Address})
	if err != nil {
		return nil, err
	}
	if err := r.checkLimits(report); err != nil {
		return nil, err
	}
	var notes []boundary.Note
	if obstacle != "" { // This comes after populate: some network plug-ins wait for the pod's address, which waits for its containers.
		if err := r.denyAll(ctx); err != nil {
			return nil, fmt.Errorf("the room can have no network namespace in this pod (%.200s), and %w", obstacle, err)
		}
		notes = append(notes, boundary.Note{Code: failure.ByPolicy, Text: policyNote})
	}
	if err := r.begin(); err != nil {
		return nil, err
	}
	instance := &boundary.Instance{
		Wire:      r.pod.streams[pod.Wire],
		Env:       r.imageEnv(report.Env),
		OwnKernel: true,
		Notes:     notes,
		Sync:      r.sync,
		Finish:    r.finish,
		Remarks:   r.files.Remarks,
		Stop:      r.stop,
	}
	if request.Limits.Memory > 0 {
		instance.MemoryKills = r.memoryKills
	}
	return instance, nil
}

const policyNote = "a NetworkPolicy is this room's wall, and was seen to hold against a canary pod; " +
	"it does not stop what the cluster allows all pods, such as their own node or its DNS, and the room can make no sandboxes"

// createPod makes a pod and connects to it. It returns what keeps the room from having a network namespace there, or "". A
// runtime's default seccomp profile seldom allows one, so the pod does without that profile if it has to and may.
func (r *podRoom) createPod(ctx context.Context) (obstacle string, err error) {
	const restricted, relaxed = true, false
	tries := []bool{relaxed, restricted}
	if r.Runtime != "" {
		tries = []bool{restricted, relaxed, restricted}
	}
	for _, isRestricted := range tries {
		if r.pod != nil {
			r.drop(r.pod)
		}
		r.pod, err = r.create(ctx, r.manifest(isRestricted))
		if errors.Is(err, errNotAdmitted) && !isRestricted {
			continue
		} else if err != nil {
			return "", err
		}
		if err := r.pod.connect(ctx); err != nil {
			return "", err
		}
		tried, err := r.pod.ask(ctx, pod.Request{Try: &pod.Network{Isolated: true, Address: r.Address}})
		obstacle = tried.Failure
		if err != nil || obstacle == "" {
			return "", err
		}
	}
	return obstacle, nil
}

// checkLimits refuses a limit that the node has ignored. Another runtime enforces it out of the pod's sight.
func (r *podRoom) checkLimits(found pod.Report) error {
	const page = 64 << 10
	flag := ""
	switch {
	case r.Runtime != "":
	case r.Limits.Memory > 0 && (found.Memory <= 0 || found.Memory > r.Limits.Memory+page):
		flag = "--memory"
	case r.Limits.CPUs > 0 && (found.CPUs <= 0 || found.CPUs > r.Limits.CPUs+0.01):
		flag = "--cpus"
	}
	if flag != "" {
		return fmt.Errorf("%s cannot be enforced: the node has not put the pod in a cgroup with that limit; drop it, or use other nodes", flag)
	}
	return nil
}

// imageEnv returns the image's own variables: those of the container, less what the cluster has added.
func (r *podRoom) imageEnv(env []string) []string {
	return slices.DeleteFunc(env, func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		injected := slices.ContainsFunc(r.pod.container(roomContainer).Env, func(v envVar) bool { return v.Name == name })
		return injected || strings.HasPrefix(name, "KUBERNETES_") || name == "HOSTNAME"
	})
}
