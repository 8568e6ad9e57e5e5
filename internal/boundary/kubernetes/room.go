package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/kubernetes/pod"
	"github.com/agent-room/room/internal/boundary/launch"
	"github.com/agent-room/room/internal/boundary/remote"
	"github.com/agent-room/room/internal/mirror"
	"github.com/agent-room/room/internal/text"
)

const (
	syncEvery     = 2 * time.Second
	longestAnswer = 30 * time.Minute
)

// A room is a pod and its file sync.
type podRoom struct {
	boundary.Spec
	kubectl    kubectl
	syncConfig remote.Config
	files      *remote.FileSync
	pod        *podConn
	reaper     io.WriteCloser

	copied   time.Time // the pod has every change that the host made before
	began    time.Time // the same, if commands may have run
	finished atomic.Bool
	outcome  error // of finish
	isBack   bool  // the pod has no work that the host lacks
}

func (r *podRoom) startFileSync() (err error) {
	if err := cmp.Or(os.RemoveAll(r.Dir), os.MkdirAll(r.Dir, 0o700)); err != nil {
		return err
	}
	defer os.RemoveAll(r.Dir)
	r.files, err = remote.Start(r.Spec, r.syncConfig)
	return err
}

// connectFileSync ends the link if the file sync fails, since no work could then come back.
func (r *podRoom) connectFileSync() error {
	ours, theirs, err := launch.SocketPair()
	if err != nil {
		return err
	}
	defer theirs.Close()
	channel, err := net.FileConn(theirs)
	if err != nil {
		return errors.Join(err, ours.Close())
	}
	r.files.Connect(channel.(*net.UnixConn))
	p := r.pod
	context.AfterFunc(p.lost, func() { ours.Close() })
	go func() { _, _ = io.Copy(ours, p.streams[pod.Files]) }()
	go func() {
		_, _ = io.Copy(p.streams[pod.Files], ours)
		p.lose(cmp.Or(r.files.Failure(), errors.New("the process that brings the pod's files back has ended; they are kept as of their last sync, so run it again")))
	}()
	return nil
}

// furnish sends the files, and waits for the room's container.
func (r *podRoom) populate(ctx context.Context, network pod.Network) (pod.Report, error) {
	r.copied = time.Now().Add(-20 * time.Millisecond) // files get their times from a coarse clock
	if err := r.connectFileSync(); err != nil {
		return pod.Report{}, err
	}
	watching, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		w, err := startWait{podConn: r.pod, began: time.Now(), copying: true}, error(nil)
		for err == nil {
			err = w.next(watching, nil)
		}
		if watching.Err() == nil {
			r.pod.lose(err)
		}
	}()
	arrival, err := r.pod.ask(ctx, pod.Request{Populate: &network})
	if err == nil && arrival.Failure != "" {
		err = fmt.Errorf("the pod could not be made a room: %s; check the node's disk, and each --mount", arrival.Failure)
	}
	return arrival, err
}

// begin comes before any command. From now on the pod may have the only copy of some work.
func (r *podRoom) begin() (err error) {
	r.began = r.copied
	if err := r.save(r.pod.name(), r.began); err != nil {
		return err
	}
	// The sidecar cannot tell a killed room from a lost connection, so this tells it.
	reaper := r.kubectl.command(context.Background(), r.pod.execArgs(pod.Program, pod.Name, string(pod.End))...)
	reaper.Path, reaper.Args = "/bin/sh", append([]string{"room:keeper", "-c", `read x || exec "$@"`, "sh"}, reaper.Args...)
	if r.reaper, err = reaper.StdinPipe(); err == nil {
		err = reaper.Start()
	}
	if err == nil {
		go func() { _ = reaper.Wait() }()
		go r.keepInSync()
	}
	return err
}

func (r *podRoom) request(last bool) (pod.Report, error) {
	ctx, cancel := context.WithTimeoutCause(context.Background(), pod.Patience+longestAnswer, errors.New("the pod has taken too long over its files; they are kept as of their last sync"))
	defer cancel()
	report, err := r.pod.ask(ctx, pod.Request{Sync: &pod.SyncRequest{Last: last}})
	if err == nil && strings.Contains(report.Failure, mirror.Clash) {
		err = fmt.Errorf("the pod's changes have come back, but %s", report.Failure)
	} else if err == nil && report.Failure != "" {
		err = fmt.Errorf("the pod's last changes have not come back: %s", report.Failure)
	}
	return report, err
}

// keepInSync spends at most a tenth of the time on that.
func (r *podRoom) keepInSync() {
	const mostWarnings = 5 // the guest chooses the words
	warned := map[string]bool{}
	for pause := syncEvery; ; {
		if time.Sleep(pause); r.finished.Load() || r.pod.lost.Err() != nil {
			return
		}
		began := time.Now()
		if report, err := r.request(false); report.Failure != "" && !warned[report.Failure] && len(warned) < mostWarnings {
			warned[report.Failure] = true
			r.pod.warn("%v", err)
		}
		pause = min(max(syncEvery, 10*time.Since(began)), 15*syncEvery)
	}
}

// attempt syncs. It does not wait for a link that is down, or past the context's end.
func (r *podRoom) attempt(ctx context.Context, last bool) (report pod.Report, err error) {
	type answer struct {
		pod.Report
		error
	}
	done := make(chan answer, 1)
	go func() {
		report, err := r.request(last)
		done <- answer{report, err}
	}()
	for beats := time.Tick(time.Second); ; {
		select {
		case a := <-done:
			return a.Report, a.error
		case <-ctx.Done():
			return report, fmt.Errorf("the pod's last changes have not come back: %w", context.Cause(ctx))
		case <-beats:
			if r.pod.link.Silence() > 2*deadAfter {
				return report, errUnreachable
			}
		}
	}
}

func (r *podRoom) sync(ctx context.Context) error {
	if r.finished.Load() {
		return boundary.ErrFinished
	}
	_, err := r.attempt(ctx, false)
	return err
}

func (r *podRoom) finish(ctx context.Context) error {
	r.finished.Store(true)
	report, err := r.attempt(ctx, true)
	if r.isBack = err == nil || errors.Is(err, errGone) || errors.Is(err, errBroken) || isClash(err); !r.isBack {
		err = fmt.Errorf("%w; the pod %s %w", err, r.pod.name(), boundary.ErrKept)
	}
	r.pod.lose(net.ErrClosed)
	r.outcome = cmp.Or(err, launch.Failure(fmt.Sprintf("%.500s", text.Block(report.Stderr))))
	return err
}

func isClash(err error) bool { return err != nil && strings.Contains(err.Error(), mirror.Clash) }

func (r *podRoom) remarks() []string { return r.files.Remarks() }

// memoryKills can see only the end of the whole container, which is how most nodes enforce the limit.
func (r *podRoom) memoryKills() int {
	now, _ := get[podObject](context.Background(), r.kubectl, "pods/"+r.pod.name()) // then none is known
	for _, c := range now.Status.Containers {
		if c.State.Terminated != nil && c.State.Terminated.Reason == "OOMKilled" {
			return 1
		}
	}
	return 0
}

// drop removes a pod. If that fails, its record stays for a later command.
func (r *podRoom) drop(p *podConn) {
	if p.remove() == nil {
		r.forget(p.name())
	}
}

func (r *podRoom) stop() error {
	if r.reaper != nil {
		if r.isBack {
			_, _ = r.reaper.Write([]byte("\n"))
		}
		r.reaper.Close()
	}
	if r.pod != nil && (r.isBack || r.reaper == nil) {
		if !r.began.IsZero() {
			_ = r.save(r.pod.name(), time.Time{}) // or a later command fetches what it has again
		}
		r.drop(r.pod)
		r.pod = nil
	} else if r.pod != nil {
		r.pod.lose(net.ErrClosed)
	}
	if r.files != nil {
		r.files.Stop()
	}
	return r.outcome
}
