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

// Check implements boundary.Boundary. It asks the cluster nothing.
func (Boundary) Check(_ context.Context, spec boundary.Spec) error {
	if _, err := Program(spec); err != nil {
		return err
	}
	switch {
	case spec.Image == "":
		return errors.New(boundary.NeedsImage + "; give --image one that the cluster can pull")
	case spec.Engine != "":
		return errors.New("the kubernetes boundary has no --engine; drop it, or use --boundary container")
	case slices.ContainsFunc(spec.Mounts, func(m boundary.Mount) bool { return len(m.Pinned) > 0 }):
		return errors.New("the kubernetes boundary works on copies, so edits cannot land in the project; use --workspace copy")
	}
	if i := slices.IndexFunc(spec.Mounts, func(m boundary.Mount) bool { return !utf8.ValidString(m.Target) }); i >= 0 {
		return fmt.Errorf("a pod can have no mount at %.200q, which is not UTF-8; rename it", spec.Mounts[i].Target)
	}
	return cmp.Or(CheckName(cmp.Or(spec.Pod.Namespace, "any")), CheckName(cmp.Or(spec.Runtime, "any")),
		boundary.CheckImage(spec.Image), boundary.CheckImage(cmp.Or(spec.Pod.CarrierImage, spec.Image)), engine.CheckStatic("/proc/self/exe"))
}

// Ahead implements boundary.Boundary.
func (b Boundary) Ahead(boundary.Spec) (boundary.Boundary, func()) { return b, func() {} }

// Start implements boundary.Boundary.
func (b Boundary) Start(ctx context.Context, spec boundary.Spec) (_ *boundary.Instance, err error) {
	if err := b.Check(ctx, spec); err != nil {
		return nil, err
	}
	r := &podRoom{Spec: spec, syncConfig: remote.NewConfig(spec.Mounts, cmp.Or(spec.Machine.Disk, remote.DefaultDisk))}
	if r.kubectl, err = currentCluster(ctx, spec); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = r.stop() // err says more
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
	arrival, err := r.populate(ctx, pod.Network{Isolated: obstacle == "", Address: r.Address})
	if err != nil {
		return nil, err
	}
	if err := r.checkLimits(arrival); err != nil {
		return nil, err
	}
	var notes []string
	if obstacle != "" { // no sooner, since some plug-ins wait for the pod's address to be in its status, and that for its containers
		if err := r.denyAll(ctx); err != nil {
			return nil, fmt.Errorf("the room can have no network namespace in this pod (%.200s), and %w", obstacle, err)
		}
		notes = append(notes, policyNote)
	}
	if err := r.begin(); err != nil {
		return nil, err
	}
	instance := &boundary.Instance{
		Wire: r.pod.streams[pod.Wire], Env: r.imageEnv(arrival.Env), OwnKernel: true, Notes: notes,
		Sync: r.sync, Finish: r.finish, Remarks: r.remarks, Stop: r.stop,
	}
	if spec.Limits.Memory > 0 {
		instance.MemoryKills = r.memoryKills
	}
	return instance, nil
}

const policyNote = boundary.ByPolicy + ", and was seen to hold against a canary pod; " +
	"it does not stop what the cluster allows all pods, such as their own node or its DNS, and the room can make no sandboxes"

// enclose makes a pod, and gives what keeps its room from having a network namespace, or "". A runtime's default seccomp
// profile seldom allows one, so the pod does without that profile if it has to and may.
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
		if obstacle = tried.Failure; err != nil || obstacle == "" {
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

// imageEnv leaves out what the cluster has added.
func (r *podRoom) imageEnv(env []string) []string {
	return slices.DeleteFunc(env, func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return strings.HasPrefix(name, "KUBERNETES_") || name == "HOSTNAME" || slices.ContainsFunc(r.pod.container(roomContainer).Env, func(v envVar) bool { return v.Name == name })
	})
}
