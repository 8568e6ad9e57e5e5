package vm

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/launch"
	"github.com/agent-room/room/internal/boundary/remote"
	"github.com/agent-room/room/internal/boundary/vm/inside"
	"github.com/agent-room/room/internal/mirror"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/wire"
)

// Waits are counted in heartbeats and not by the clock, so the time that room spends suspended is no part of them.
var patience = 120 // for any sign of life

const longestAnswer = 1800 // for a sync, however lively

func silence(beats int) error {
	return fmt.Errorf("it has not answered for %s", text.Duration(time.Duration(beats)*inside.Heartbeat))
}

// A machine is a monitor and its file sync.
type machine struct {
	plan    *plan
	monitor *launch.Child
	files   *remote.FileSync
	sockets []*net.UnixConn // the other ends of the monitor's descriptors, the channels first
	wire    net.Conn
	qmp     *qmp
	screen  *net.UnixListener
	console console
	printed chan struct{} // closed at the console's end

	syncer      *remote.Syncer
	reports     func() <-chan inside.Report
	heard       bool // the init has reported
	memoryKills int
	outcome     error       // of finish
	impatient   atomic.Bool // the user no longer waits for space

	failed context.Context // its cause is why the machine was ended, or context.Canceled if that is not known
	end    context.CancelCauseFunc
}

func newMachine(p *plan) *machine {
	m := &machine{plan: p, printed: make(chan struct{})}
	m.syncer = remote.NewSyncer(m, p.Warn)
	m.failed, m.end = context.WithCancelCause(context.Background())
	m.reports = sync.OnceValue(m.listen)
	// Not every monitor ends by itself then, and the init does not always get to say more.
	m.console.onPanic = func() { time.AfterFunc(inside.Heartbeat, func() { m.fail(nil) }) }
	return m
}

// fail ends the machine. The first cause stays.
func (m *machine) fail(cause error) {
	if m.end(cause); m.monitor != nil {
		_ = m.monitor.Kill() // it may have ended
	}
}

func (m *machine) isOwnFault(err error) bool { return errors.As(err, new(boundary.Fault)) }

// explain ends a machine that has failed, and says how. Without a cause, it looks for one.
func (m *machine) explain(cause error) error {
	m.fail(nil)
	stderr := m.monitor.Stderr()
	<-m.printed
	if earlier := context.Cause(m.failed); earlier != context.Canceled { //nolint:errorlint // only that very value means none
		return earlier
	}
	f := boundary.Fault{Cause: cause, Console: m.console.tail(), Fix: "its files are kept as of their last sync, so run it again"}
	if !m.heard {
		f.Fix = "check that the image's kernel suits a virtual machine, or make a new image with room image build"
	}
	switch {
	case len(f.Console) > 0 && strings.Contains(f.Console[len(f.Console)-1], kernelPanic):
		f.Cause = errors.New("the machine's kernel panicked")
	case cause != nil:
	case stderr == "":
		f.Cause = errors.New("the machine has stopped")
	case len(f.Console) == 0 && !strings.Contains(stderr, m.plan.vmm.program):
		return launch.Failure(stderr) // the jail's
	default:
		f.Cause = fmt.Errorf("the monitor has ended: %s", text.Line(strings.Join(strings.Fields(stderr), " ")))
	}
	return f
}

func (m *machine) listen() <-chan inside.Report {
	reports := make(chan inside.Report)
	go func() {
		defer close(reports)
		for {
			r, err := wire.Receive[inside.Report](m.sockets[inside.Control], wire.FromGuest)
			if err != nil {
				return
			}
			select {
			case reports <- r:
			case <-m.failed.Done():
				return
			}
		}
	}()
	return reports
}

// await waits for the init to be done. An error means that the machine has been ended.
func (m *machine) await(patience int) (inside.Report, error) {
	beats := time.NewTicker(inside.Heartbeat)
	defer beats.Stop()
	for silent, all, full := 0, 0, 0; ; {
		select {
		case r, ok := <-m.reports():
			if !ok {
				m.awaitEnd()
				return r, m.explain(nil)
			} else if silent, m.heard = 0, true; r.Done {
				return r, nil
			}
		case <-m.files.Ended:
			return inside.Report{}, m.failWithoutFileSync()
		case <-beats.C:
			if silent, all = silent+1, all+1; silent > 2 && m.resumeIfFull() {
				if full++; !m.awaitsSpace(full) {
					m.fail(m.SyncError(mirror.HostFull))
					return inside.Report{}, m.explain(nil)
				}
				silent = 2
			} else if silent > patience {
				return inside.Report{}, m.explain(fmt.Errorf("the machine hangs: %w", silence(patience)))
			} else if all > longestAnswer {
				return inside.Report{}, m.explain(errors.New("the machine has taken half an hour over its files"))
			}
		}
	}
}

// awaitEnd gives a monitor that is ending the time to say why.
func (m *machine) awaitEnd() {
	select {
	case <-m.monitor.Ended:
	case <-time.After(inside.Heartbeat):
	}
}

// failWithoutFileSync ends a machine whose work could no longer come back. The file sync also ends when the machine does.
func (m *machine) failWithoutFileSync() error {
	m.awaitEnd()
	select {
	case <-m.monitor.Ended:
		if !m.heard && m.files.Failure() != nil { // it has failed by itself, since it has no channel yet
			m.fail(m.files.Failure())
		}
	default:
		m.fail(m.files.EndedEarly("machine"))
	}
	return m.explain(nil)
}

// ask sends the init a message, and waits for its answer.
func ask[Message inside.Setup | inside.Request](m *machine, message Message) (inside.Report, error) {
	go func() { _ = wire.Send(m.sockets[inside.Control], message) }() // a guest that does not read has not answered
	return m.await(patience)
}

func (m *machine) populate(setup inside.Setup) error {
	m.wire = m.sockets[inside.Wire]
	m.files.Connect(m.sockets[inside.Files])
	r, err := ask(m, setup)
	switch {
	case err != nil:
		return err
	case r.DiskFull:
		return m.diskFull("the room's files do not fit")
	case r.Failure != "":
		select {
		case <-m.files.Ended:
			return m.failWithoutFileSync()
		case <-time.After(inside.Heartbeat / 4):
			return errors.New(text.Line(r.Failure))
		}
	}
	go m.syncUntilLost()
	return nil
}

func (m *machine) diskFull(consequence string) error {
	f := boundary.Fault{Cause: fmt.Errorf("the machine's disk of %s is full, so %s", text.Size(m.plan.diskSize()), consequence), Console: m.console.tail(), Fix: "give a larger --disk"}
	if m.plan.Lasting != "" {
		f.Fix = "remove something in the machine, or drop its disk with room reset and give a larger --disk"
	}
	return f
}

func (m *machine) stop() error {
	if m.screen != nil {
		m.screen.Close()
		os.Remove(filepath.Dir(m.plan.screen))
	}
	if m.fail(boundary.ErrFinished); m.monitor != nil {
		<-m.monitor.Ended
	}
	for _, socket := range m.sockets {
		socket.Close()
	}
	if m.files != nil {
		m.files.Stop()
	}
	m.plan.group.Remove()
	return m.outcome
}
