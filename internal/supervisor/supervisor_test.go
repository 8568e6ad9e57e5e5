package supervisor

import (
	"context"
	"errors"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/gate"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/terminal"
	"github.com/agent-room/room/internal/wire"
)

func TestNoOtherFailureHidesThatAPodHasKeptWork(t *testing.T) {
	s := newSupervisor(t)
	for _, first := range []error{nil, ErrGuestGone, errors.New("another failure")} {
		for kills := range 2 {
			err := s.Abandon(&boundary.Instance{
				Finish: func(context.Context) error { return boundary.ErrKept }, Stop: func() error { return boundary.ErrKept },
				Remarks: func() []string { return nil }, MemoryKills: func() int { return kills },
			}, first)
			if !errors.Is(err, boundary.ErrKept) || strings.Count(err.Error(), boundary.ErrKept.Error()) != 1 {
				t.Errorf("after %v and %d kills: %v", first, kills, err)
			}
		}
	}
}

// The test is the guest, and sends what events it likes.
func TestPromise8OnlyACommandThatNeverBeganCanLackAnOverlay(t *testing.T) {
	refusal := wire.Event{Failed: &wire.Failure{Message: "no renames", NoOverlay: true}}
	for begun, events := range map[bool][]wire.Event{false: {refusal}, true: {{Started: &wire.Started{}}, refusal}} {
		near, far := net.Pipe()
		go playGuest(far, events)
		instance := &boundary.Instance{Wire: near, Stop: far.Close}
		result, err := newSupervisor(t).Run(t.Context(), instance, Commands{}, func(wire.Started) {})
		if err == nil || result.Begun != begun || errors.Is(err, boundary.ErrNoOverlay) == begun {
			t.Errorf("with begun %v: got %+v, %v", begun, result, err)
		}
	}
}

func playGuest(conn net.Conn, events []wire.Event) {
	host, err := wire.Guest(conn)
	if err != nil {
		return
	}
	control, err := host.Accept()
	if err != nil {
		return
	}
	if _, err := wire.Receive[wire.Start](control, wire.MaxHostMessage); err != nil {
		return
	}
	for _, event := range events {
		_ = wire.Send(control, event)
	}
}

// newSupervisor returns one for a detached room that has no rules and gets no signals.
func newSupervisor(t *testing.T) *Supervisor {
	r := state.Room{Name: state.Main, Folder: t.TempDir()}
	if err := os.Mkdir(r.Path(state.StartDir), 0o700); err != nil {
		t.Fatal(err)
	}
	g, err := gate.New(gate.Config{Policy: func() (policy.Policy, error) { return policy.Policy{}, nil }})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { g.Close() })
	noSignals := func(chan<- os.Signal) func() { return func() {} }
	s, err := New(Config{Room: r, Console: terminal.Open().Detached(), Signals: noSignals, Gate: g})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}
