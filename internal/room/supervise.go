package room

import (
	"context"
	"errors"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/agent-room/room/internal/wire"
	"github.com/agent-room/room/internal/workspace"
)

// grace is how long a command has after SIGTERM or SIGHUP before the room is killed.
const grace = 10 * time.Second

const statusTimedOut = 124

var errGuestGone = errors.New("the room ended before its command did; its files are kept, so run it again")

// A console is where a command's standard streams lead: this process's own, or a detached terminal.
type console interface {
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

// A supervisor stands between one command and the user.
type supervisor struct {
	console   console
	command   wire.Command
	overlay   *wire.Overlay // if the project is one
	hasJoined bool          // its command is not the room's first
	timeout   time.Duration // 0 for none
	expired   <-chan time.Time
	timedOut  bool
	ending    bool // the room has been told to end, with all that has joined it
	joined    headcount
	waiting   func() // called if the room outlasts its command
	session   *wire.Session
	signals   chan os.Signal
	events    chan wire.Event // closed when the wire ends
	orders    chan wire.Order
	guard     func() error         // if any, it is called all the while, and its error ends the room
	rescue    func() *wire.Command // if any, it gives a command to run after all others
	remarks   []string             // on what that has done
}

// newSupervisor takes this process's signals, until close.
func newSupervisor(c console, command wire.Command) *supervisor {
	s := &supervisor{console: c, command: command, signals: make(chan os.Signal, 16), events: make(chan wire.Event), orders: make(chan wire.Order, 64)}
	// For good: a closed output is then an error of one write, also in the summary after the run.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signal.Notify(s.signals, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2,
		syscall.SIGTSTP, syscall.SIGCONT, syscall.SIGWINCH)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(s.signals, syscall.SIGHUP)
	}
	return s
}

func (s *supervisor) close() { signal.Stop(s.signals) }

// attend runs the command at the other end of a wire, and returns its exit status.
func (s *supervisor) attend(ctx context.Context, conn net.Conn, network wire.Network, started func(wire.Started)) (status uint8, err error) {
	if s.session, err = wire.Host(conn); err != nil {
		return 0, err
	}
	defer s.session.Close()
	if s.connect(s.session, wire.Start{Network: network, Command: s.command, Overlay: s.overlay}) != nil {
		return 0, errGuestGone
	}
	event, err := s.awaitStart(ctx)
	if err != nil {
		return 0, err
	}
	started(event)
	defer s.console.Release()
	if status, err = s.watch(s.console.Relay()); err == nil && !s.joined.empty() {
		s.console.Release()
		s.console.LeavePipeline(s.joined.reads)
		err = s.outlastJoined()
	}
	if err == nil && s.rescue != nil {
		s.remarks, err = s.rescueWorkTrees(s.rescue())
	}
	if s.timedOut {
		status = statusTimedOut
	}
	return status, err
}

// awaitStart keeps to the time limit and the guard, since the command runs before the guest says so, and may keep it from that.
func (s *supervisor) awaitStart(ctx context.Context) (wire.Started, error) {
	var overdue, beats <-chan time.Time
	if s.timeout > 0 {
		overdue = time.After(max(s.timeout, s.timeout+grace)) // the sum may overflow
	}
	if s.guard != nil {
		beats = time.Tick(workspace.Heartbeat)
	}
	for {
		select {
		case <-ctx.Done():
			return wire.Started{}, context.Cause(ctx)
		case <-overdue:
			return wire.Started{}, &wire.Failure{Status: statusTimedOut, Message: "the room reached --timeout before it said that its command had begun; run it again, with more time"}
		case <-beats:
			if err := s.guard(); err != nil {
				return wire.Started{}, err
			}
		case event := <-s.events:
			switch {
			case event.Failed != nil:
				return wire.Started{}, failure(event.Failed)
			case event.Started == nil:
				return wire.Started{}, errGuestGone
			}
			return *event.Started, nil
		}
	}
}

// failure keeps a guest to the statuses of a command that never ran.
func failure(f *wire.Failure) error {
	if f.Status != wire.StatusNotFound && f.Status != wire.StatusNotExecutable {
		f.Status = wire.StatusFailed
	}
	return f
}

func (s *supervisor) connect(session *wire.Session, start wire.Start) error {
	control, err := session.Open()
	if err != nil {
		return err
	}
	s.console.Describe(&start)
	if err := s.console.Connect(session); err != nil {
		return err
	}
	// Writing has a goroutine of its own, so that a guest that does not read cannot keep us from signals.
	go func() {
		for err := wire.Send(control, start); err == nil; {
			select {
			case order := <-s.orders:
				err = wire.Send(control, order)
			case <-session.Done():
				return
			}
		}
	}()
	go func() {
		defer close(s.events)
		for {
			event, err := wire.Receive[wire.Event](control, wire.FromGuest)
			if err != nil {
				return
			}
			select {
			case s.events <- event:
			case <-session.Done():
				return
			}
		}
	}()
	return nil
}

func (s *supervisor) order(o wire.Order) {
	select {
	case s.orders <- o:
	default: // the guest has stopped reading
	}
}
