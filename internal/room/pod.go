package room

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"syscall"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/all"
	"github.com/agent-room/room/internal/state"
)

const (
	podsDir    = "pods"
	refugesDir = "from-room" // beside the projects' folders, so that --rm takes nothing from it
)

// readPod comes after readLimits.
func (p *plan) readPod(_ *Room, o Options) error {
	for _, flag := range [][2]string{{"--namespace", o.Namespace}, {"--carrier-image", o.CarrierImage}} {
		if flag[1] != "" && !all.Traits(o.Boundary).Cluster {
			return fmt.Errorf("the %s boundary has no %s; drop it, or use --boundary kubernetes", o.Boundary, flag[0])
		}
	}
	if all.Traits(o.Boundary).Cluster && (o.Image == fromDevcontainer || p.projectsImage) && o.CarrierImage == "" {
		return errors.New("a pod's first container has the cluster's network, so the project may not choose its image; add --carrier-image with one that you trust, such as busybox")
	}
	p.pod = boundary.Pod{Namespace: o.Namespace, CarrierImage: o.CarrierImage, Timeout: p.timeout}
	return nil
}

// complete gives a Spec what only some boundaries take.
func (p *plan) complete(r *Room, spec boundary.Spec) boundary.Spec {
	spec.Machine, spec.Pod = p.machine, p.pod
	spec.Pod.Records, spec.Machine.Refuges = r.Path(podsDir), filepath.Join(r.State, refugesDir)
	return spec
}

// leftSpec is for what earlier runs have left behind.
func (r *Room) leftSpec() boundary.Spec {
	return (&plan{machine: boundary.Machine{Warn: r.host.Events.Warn, Disk: r.askedDisk}}).complete(r, Walls{}.around(r, r.spec()))
}

// recoverPods fetches the work in any pod that a run has left. It comes before all that reads or changes the room's files.
// It fails only if the disk is too full to note that those may change from now on.
func (r *Room) recoverPods(ctx context.Context, l *state.Lock) error {
	if r.triedPods || l.Running() {
		return nil
	}
	r.podsLeft = recoverPods(ctx, r.leftSpec())
	if errors.Is(r.podsLeft, syscall.ENOSPC) || errors.Is(r.podsLeft, syscall.EDQUOT) {
		return r.podsLeft
	}
	if r.triedPods = true; r.podsLeft != nil {
		r.host.Events.warn(r.podsLeft.Error())
	}
	return nil
}
