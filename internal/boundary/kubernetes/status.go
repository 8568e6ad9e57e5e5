package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/agent-room/room/internal/text"
)

const (
	startPatience    = 10 * time.Minute // how long a pod may take to start
	obstaclePatience = 20 * time.Second // how long an obstacle may last with no sign that the cluster is at work on it
	newNodePatience  = 2 * time.Minute  // the same on a node that was added for the pod, whose network and certificate come late
)

const needsShell = "its image needs sh, sleep, head, chmod and mv, so give --carrier-image one that has them, such as busybox"

func (c cause) String() string {
	return fmt.Sprintf("%.500s", text.Line(strings.ReplaceAll(strings.Join(strings.Fields(cmp.Or(c.Message, c.Reason)), " "), "; ", ", ")))
}

var errGone = errors.New("the room's pod has ended")

// ended says why a pod's sidecar no longer runs. It gives nil if it does, or if that is not known.
func (p *podConn) ended(ctx context.Context) error {
	now, err := get[podObject](ctx, p.kubectl, "pods/"+p.name())
	why := now.Status.cause
	over := now.Status.Phase == "Failed" || now.Status.Phase == "Succeeded"
	for _, c := range now.Status.Containers {
		if c.Name == sidecarContainer && c.State.Terminated != nil {
			why = cmp.Or(why, *c.State.Terminated)
			over = true
		}
	}
	if isGone(err, p.name()) && p.kubectl.checkServer(ctx) == nil || now.Metadata.Deleted != "" {
		why = cause{Reason: "it was deleted"}
		over = true
	}
	if !over {
		return nil
	}
	return fmt.Errorf("%w (%v); its files are kept as of their last sync, so run it again", errGone, why)
}

// A startWait watches a pod while one of its containers starts.
type startWait struct {
	*podConn
	began, blocked time.Time
	told           cause
	copying        bool // The room's files are being copied, which may take any time.
}

// next pauses, and gives the reason why the container will not start, if there is one by now.
func (w *startWait) next(ctx context.Context, last error) error {
	const usual = 3 * time.Second
	waited := time.Since(w.began)
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(min(30*time.Millisecond+waited/8, 2*time.Second)):
	}
	if waited < usual {
		return nil
	} else if waited > startPatience && !w.copying {
		return fmt.Errorf("the pod has not started in %s (%w); see what holds it up with kubectl get events", text.Duration(startPatience), last)
	}
	now, err := get[podObject](ctx, w.kubectl, "pods/"+w.name())
	if err != nil && w.copying { // The link reports a cluster that cannot be reached.
		return nil
	} else if err != nil {
		return w.kubectl.explain("look at the pod", err)
	} else if err := now.Status.failure(); err != nil {
		return err
	}
	events, _ := get[list[event]](ctx, w.kubectl, "events?fieldSelector=involvedObject.uid%3D"+url.QueryEscape(w.Metadata.UID)) // The events only explain, so they may be missing.
	progress, err := now.Status.obstacle(events.Items, last)
	if progress != w.told && progress != (cause{}) && w.request.Pulling != nil {
		w.told = progress
		fmt.Fprintf(w.request.Pulling, "room: %v\n", progress)
	}
	patience := obstaclePatience
	if slices.ContainsFunc(events.Items, event.addsNode) {
		patience = newNodePatience
	}
	if err == nil || w.blocked.IsZero() {
		w.blocked = time.Now()
	} else if time.Since(w.blocked) > patience {
		return err
	}
	return nil
}

// failure returns an error if the pod has failed in a way that no waiting mends.
func (s podStatus) failure() error {
	for _, c := range s.Containers {
		switch waiting := c.State.Waiting; {
		case slices.Contains([]string{"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"}, waiting.Reason):
			return fmt.Errorf("the cluster cannot pull the image (%v); check its name, and that the namespace's default service account may pull it", waiting)
		case c.Name == sidecarContainer && c.State.Terminated != nil:
			return fmt.Errorf("the pod's first container has ended (%v); %s", c.State.Terminated, needsShell)
		case c.State.Terminated != nil && c.State.Terminated.Reason != "Completed", strings.HasSuffix(waiting.Reason, "Error"):
			return fmt.Errorf("the container %.80s cannot start (%v); check the image and each --mount, and with --runtime what docs/kubernetes.md says it needs", c.Name, cmp.Or(c.State.Terminated, &waiting))
		}
	}
	if s.Phase == "Failed" {
		return fmt.Errorf("the node has not run the pod (%v); try again, or give another --namespace or --runtime", s.cause)
	}
	return nil
}

func (e event) addsNode() bool { return e.Reason == "TriggeredScaleUp" || e.Reason == "Nominated" }

// obstacle returns as err what holds a pod up, or as progress what the cluster is doing for it. If kubectl exec has been
// tried, last is its failure.
func (s podStatus) obstacle(events []event, last error) (progress cause, err error) {
	for _, e := range events {
		if e.addsNode() {
			progress = e.cause
		}
		switch e.Reason {
		case "Pulling":
			progress = e.cause
			err = nil
		case "FailedCreatePodSandBox", "FailedMount":
			err = fmt.Errorf("the node cannot start the pod (%v); check --runtime, or ask whoever runs the cluster", e.cause)
		case "Created", "Pulled":
			err = nil
		case "Started":
			err = nil
			if last != nil {
				err = fmt.Errorf("the pod runs, and cannot be reached (%w); check that kubectl exec works in this cluster", last)
			}
		}
	}
	for _, c := range s.Conditions {
		if c.Type == "PodScheduled" && c.Reason == "Unschedulable" && !slices.ContainsFunc(events, event.addsNode) {
			err = fmt.Errorf("no node can take the pod (%v); ask for less with --memory and --cpus, or add a node", c.cause)
		}
	}
	return progress, err
}
