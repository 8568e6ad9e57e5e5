package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/kubernetes/pod"
	"github.com/agent-room/room/internal/boundary/launch"
	"github.com/agent-room/room/internal/boundary/remote"
	"github.com/agent-room/room/internal/mirror"
	"github.com/agent-room/room/internal/text"
)

// longestSync is how long one sync may take, on top of the time for which the link may be down.
const longestSync = 30 * time.Minute

var errSyncTooLong = errors.New("the pod has taken too long over its files; they are kept as of their last sync")

// RequestSync implements remote.Guest.
func (p *podConn) RequestSync(last bool) (remote.Report, error) {
	ctx, cancel := context.WithTimeoutCause(context.Background(), pod.Patience+longestSync, errSyncTooLong)
	defer cancel()
	report, err := p.ask(ctx, pod.Request{Sync: &pod.SyncRequest{Last: last}})
	return remote.Report{Failure: mirror.Failure(report.Failure), Stderr: report.Stderr}, err
}

// SyncError implements remote.Guest.
func (*podConn) SyncError(failure mirror.Failure) error {
	if failure.IsConflict() {
		return fmt.Errorf("the pod's changes have come back, but %w", failure)
	}
	return remote.NotBack("pod", failure)
}

// SyncWarning implements remote.Guest.
func (p *podConn) SyncWarning(failure mirror.Failure) string { return p.SyncError(failure).Error() }

// whileReachable returns the context in which a caller waits for a sync. It ends when ctx does, or when the link has been
// down for a while, and its cause is the error for that caller.
func (p *podConn) whileReachable(ctx context.Context) (_ context.Context, release func()) {
	waiting, cancel := context.WithCancelCause(context.Background())
	go func() {
		for beats := time.Tick(time.Second); waiting.Err() == nil; {
			select {
			case <-waiting.Done():
			case <-ctx.Done():
				cancel(remote.NotBack("pod", context.Cause(ctx)))
			case <-beats:
				if p.link.Silence() > 2*deadAfter {
					cancel(errUnreachable)
				}
			}
		}
	}()
	return waiting, func() { cancel(nil) }
}

func (r *podRoom) sync(ctx context.Context) error {
	ctx, release := r.pod.whileReachable(ctx)
	defer release()
	return r.syncer.Sync(ctx)
}

func (r *podRoom) lastSync(ctx context.Context) (remote.Report, error) {
	ctx, release := r.pod.whileReachable(ctx)
	defer release()
	return r.syncer.Finish(ctx)
}

// finish syncs for the last time and ends the link. If the pod may still hold work that could be fetched, the error
// wraps boundary.ErrKept, and stop leaves the pod for a later command.
func (r *podRoom) finish(ctx context.Context) error {
	report, err := r.lastSync(ctx)
	r.isBack = err == nil || errors.Is(err, errGone) || errors.Is(err, errBroken) || isConflict(err)
	if !r.isBack {
		err = fmt.Errorf("%w; the pod %s %w", err, r.pod.name(), boundary.ErrKept)
	}
	r.pod.lose(net.ErrClosed)
	r.outcome = cmp.Or(err, launch.Failure(fmt.Sprintf("%.500s", text.Block(report.Stderr))))
	return err
}

func isConflict(err error) bool {
	failure, _ := errors.AsType[mirror.Failure](err)
	return failure.IsConflict()
}
