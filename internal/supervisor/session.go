package supervisor

import (
	"context"
	"errors"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/agent-room/room/internal/wire"
	"github.com/agent-room/room/internal/workspace/store"
)

// grace is how long a command has after SIGTERM or SIGHUP before the room is killed.
const grace = 10 * time.Second

// statusTimedOut is the exit status after the time limit, as in timeout(1).
const statusTimedOut = 124

// statusOf returns the exit status of a command that a signal has ended.
func statusOf(sig syscall.Signal) uint8 { return 128 + uint8(sig) }

// signalBacklog is how many signals can wait to be passed on.
const signalBacklog = 16

// ErrGuestGone means that the wire ended before the command did.
var ErrGuestGone = errors.New("the room ended before its command did; its files are kept, so run it again")

// A Console is where a command's standard streams lead: a *terminal.Console or a *terminal.Detached.
type Console interface {
	Describe(*wire.Start)
	Connect(*wire.Session) error
	Relay() (drained <-chan struct{})
	ReadAhead() (whole <-chan struct{})
	Interactive() bool
	Size() wire.Size
	SuspendTyped() bool
	Suspend(wire.Stopped)
	LeavePipeline(isRead func(identity string) bool)
	Resume()
	Release()
	Err() error
}

// A session stands between one command in a room and its user.
type session struct {
	console     Console
	signals     chan os.Signal
	stopSignals func()
	timeout     time.Duration // 0 means none
	guard       func() error  // Config.Guard, or nil
	joiner      bool          // the command is not the room's first

	// These are set by start.
	guest  *wire.Session
	shell  bool            // the command is an interactive shell
	events chan wire.Event // from the guest; closed when the wire ends
	orders chan wire.Order // to the guest

	// These change while the command runs.
	expired     <-chan time.Time // fires at the time limit
	timedOut    bool
	interrupted bool // the command has been sent a signal that asks it to end
	endsRoom    bool // the user or the time limit has told the room to end, with all that has joined it
}

// newSession takes the caller's signals, until stopSignals is called.
func newSession(console Console, signals Signals, timeout time.Duration) *session {
	s := &session{
		console: console,
		signals: make(chan os.Signal, signalBacklog),
		timeout: timeout,
		events:  make(chan wire.Event),
		orders:  make(chan wire.Order, 64),
	}
	s.stopSignals = signals(s.signals)
	return s
}

// start sends a command to the guest at the other end of conn, and waits until the guest has executed it.
// The guest's side of this is guest.acceptStart. Whether or not start fails, the caller calls hangUp.
func (s *session) start(ctx context.Context, conn net.Conn, start wire.Start) (wire.Started, error) {
	guest, err := wire.Host(conn)
	if err != nil {
		return wire.Started{}, err
	}
	s.guest = guest
	s.shell = start.Command.Shell
	if s.connect(start) != nil {
		return wire.Started{}, ErrGuestGone
	}
	return s.awaitStart(ctx)
}

// hangUp closes the command's wire.
func (s *session) hangUp() {
	if s.guest != nil {
		s.guest.Close()
	}
}

// withTimeout returns the result as it is reported, which after the time limit is not the command's own.
func (s *session) withTimeout(result Result) Result {
	if s.timedOut {
		result.TimedOut = true
		result.Status = statusTimedOut
	}
	return result
}

// heartbeats returns a channel that says when to call the guard. Without a guard it never does.
func (s *session) heartbeats() <-chan time.Time {
	if s.guard == nil {
		return nil
	}
	return time.Tick(store.HeartbeatInterval)
}

// checkGuard calls the guard, if there is one.
func (s *session) checkGuard() error {
	if s.guard == nil {
		return nil
	}
	return s.guard()
}

// awaitStart waits for the guest to say that the command has begun. It already keeps to the time limit and the guard,
// because the command runs before the guest says so, and could keep the guest from ever saying it.
func (s *session) awaitStart(ctx context.Context) (wire.Started, error) {
	var overdue <-chan time.Time
	if s.timeout > 0 {
		overdue = time.After(max(s.timeout, s.timeout+grace)) // the sum may overflow
	}
	heartbeats := s.heartbeats()
	for {
		select {
		case <-ctx.Done():
			return wire.Started{}, context.Cause(ctx)
		case <-overdue:
			return wire.Started{}, &wire.Failure{Status: statusTimedOut, Message: "the room reached --timeout before it said that its command had begun; run it again, with more time"}
		case <-heartbeats:
			if err := s.guard(); err != nil {
				return wire.Started{}, err
			}
		case event := <-s.events:
			switch {
			case event.Failed != nil:
				return wire.Started{}, withPlausibleStatus(event.Failed)
			case event.Started == nil:
				return wire.Started{}, ErrGuestGone
			}
			return *event.Started, nil
		}
	}
}

// withPlausibleStatus limits a guest's failure to the exit statuses of a command that never ran.
func withPlausibleStatus(f *wire.Failure) error {
	if f.Status != wire.StatusNotFound && f.Status != wire.StatusNotExecutable {
		f.Status = wire.StatusFailed
	}
	return f
}

// connect opens the command's streams, sends start, and begins to relay orders and events.
func (s *session) connect(start wire.Start) error {
	control, err := s.guest.Open()
	if err != nil {
		return err
	}
	s.console.Describe(&start)
	if err := s.console.Connect(s.guest); err != nil {
		return err
	}
	// Writing has a goroutine of its own, so that a guest that does not read cannot keep signals from being handled.
	go func() {
		for err := wire.Send(control, start); err == nil; {
			select {
			case order := <-s.orders:
				err = wire.Send(control, order)
			case <-s.guest.Done():
				return
			}
		}
	}()
	go func() {
		defer close(s.events)
		for {
			event, err := wire.Receive[wire.Event](control, wire.MaxGuestMessage)
			if err != nil {
				return
			}
			select {
			case s.events <- event:
			case <-s.guest.Done():
				return
			}
		}
	}()
	return nil
}

// order queues a message for the guest. It never waits.
func (s *session) order(o wire.Order) {
	select {
	case s.orders <- o:
	default: // the guest has stopped reading
	}
}
