package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/agent-room/room/internal/boundary/kubernetes/pod"
)

const (
	policyPatience = 10 * time.Second // how long a NetworkPolicy may take to come into force
	blockedTries   = 3                // how many tries in a row have to fail before the canary counts as blocked
)

const otherWay = "give a --namespace whose pods may have the seccomp profile Unconfined, or a --runtime such as gVisor"

func (p *podConn) selector() selector { return selector{Labels: map[string]string{podLabel: p.name()}} }

// addPolicy makes a NetworkPolicy that the pod owns, so that it is deleted with the pod.
func (p *podConn) addPolicy(ctx context.Context, name string, spec policySpec) error {
	_, err := post(ctx, p.kubectl, "networkpolicies", policyObject{
		typeOf{"networking.k8s.io/v1", "NetworkPolicy"},
		metadata{Name: name, Labels: p.Metadata.Labels, Owners: []owner{{p.typeOf, p.name(), p.Metadata.UID}}}, spec,
	})
	if err != nil {
		return p.kubectl.explain("make a NetworkPolicy", err)
	}
	return nil
}

// denyAll cuts the room's pod off with a NetworkPolicy, and proves that it holds. The pod first has to reach a canary by an
// exception, and then must not reach it without one.
func (r *podRoom) denyAll(ctx context.Context) error {
	policies, err := get[list[policyObject]](ctx, r.kubectl, "networkpolicies")
	if err != nil {
		return r.kubectl.explain("read the NetworkPolicies", err)
	}
	for _, other := range policies.Items { // Policies add up, so another may allow everything but the canary.
		if other.Spec.Pods.selects(r.pod.Metadata.Labels) && len(other.Spec.Egress)+len(other.Spec.Ingress) > 0 {
			return fmt.Errorf("the NetworkPolicy %.200s would let its traffic through; have that leave out pods labelled app.kubernetes.io/managed-by=room, or %s", other.Metadata.Name, otherWay)
		}
	}
	if err := r.pod.addPolicy(ctx, r.pod.name(), policySpec{Pods: r.pod.selector(), Types: []string{"Ingress", "Egress"}}); err != nil {
		return err
	}
	canary, err := r.create(ctx, sidecarPod(r.Request, "room-canary", 2*startPatience))
	if err != nil {
		return err
	}
	defer r.drop(canary)
	exception := canary.name() + "-exception"
	fromRoom := policySpec{Pods: canary.selector(), Types: []string{"Ingress"}, Ingress: []rule{{From: []peer{{r.pod.selector()}}}}}
	if err := canary.addPolicy(ctx, canary.name(), fromRoom); err != nil {
		return err
	}
	toCanary := policySpec{Pods: r.pod.selector(), Types: []string{"Egress"}, Egress: []rule{{To: []peer{{canary.selector()}}}}}
	if err := canary.addPolicy(ctx, exception, toCanary); err != nil {
		return err
	}
	addrs, err := canary.echo(ctx)
	if err != nil {
		return err
	}
	if err := r.pod.awaitReach(ctx, addrs, 2*len(addrs), 1, "a canary pod is out of its reach even when allowed, so no NetworkPolicy can be shown to work"); err != nil {
		return err
	}
	if err := r.kubectl.remove("networkpolicies", exception); err != nil {
		return r.kubectl.explain("remove a NetworkPolicy", err)
	}
	if err := r.pod.awaitReach(ctx, addrs, 0, blockedTries, "this cluster does not enforce NetworkPolicy: it reached a canary pod through one that denies all"); err != nil {
		return err
	}
	if _, err := canary.ask(ctx, pod.Request{}); err != nil { // The canary must still be alive, or its silence has proved nothing.
		return fmt.Errorf("its canary was lost: %w", err)
	}
	return nil
}

// echo starts a canary, and gives its addresses as the cluster has them.
func (p *podConn) echo(ctx context.Context) (addrs []netip.Addr, err error) {
	if err := p.connect(ctx); err != nil {
		return nil, err
	}
	if r, err := p.ask(ctx, pod.Request{Echo: true}); err != nil {
		return nil, err
	} else if r.Failure != "" {
		return nil, fmt.Errorf("its canary cannot listen: %s; %s", r.Failure, otherWay)
	}
	for began := time.Now(); len(addrs) == 0; time.Sleep(100 * time.Millisecond) {
		now, err := get[podObject](ctx, p.kubectl, "pods/"+p.name())
		if err != nil {
			return nil, p.kubectl.explain("look at the canary pod", err)
		} else if time.Since(began) > time.Minute {
			return nil, errors.New("its canary has no address; " + otherWay)
		}
		for _, ip := range now.Status.IPs {
			if addr, err := netip.ParseAddr(ip.IP); err == nil {
				addrs = append(addrs, addr)
			}
		}
	}
	return addrs, nil
}

// awaitReach waits until exactly want tries reach the canary, so many times in a row. If that takes too long, it fails with
// the message otherwise.
func (p *podConn) awaitReach(ctx context.Context, addrs []netip.Addr, want, times int, otherwise string) error {
	for began, inARow := time.Now(), 0; inARow < times; time.Sleep(50 * time.Millisecond) {
		r, err := p.ask(ctx, pod.Request{Reach: addrs})
		switch {
		case err != nil:
			return err
		case r.Reached == want:
			inARow++
		case time.Since(began) > policyPatience:
			return errors.New(otherwise + "; " + otherWay)
		default:
			inARow = 0
		}
	}
	return nil
}
