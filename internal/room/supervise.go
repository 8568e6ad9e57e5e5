package room

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"slices"
	"sync"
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
	if s.connect(s.session, wire.Start{Network: network, Command: s.command}) != nil {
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

// outlastJoined keeps the room up until the commands that have joined it end. If the user or a limit ends the room, they
// get the warning and the time that the first one does.
func (s *supervisor) outlastJoined() error {
	var deadline <-chan time.Time
	if !s.ending {
		s.waiting()
	}
	for !s.joined.empty() {
		if s.ending && deadline == nil {
			s.joined.shut()
			s.order(wire.Order{ToAll: syscall.SIGTERM})
			s.order(wire.Order{ToAll: syscall.SIGCONT})
			deadline = time.After(grace)
		}
		select {
		case <-time.After(min(workspace.Heartbeat, 20*time.Millisecond)):
		case <-s.expired:
			s.timedOut, s.ending = true, true
		case <-deadline:
			return nil
		case <-s.session.Done():
			return nil
		case sig := <-s.signals:
			s.ending = s.ending || slices.Contains([]os.Signal{syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM}, sig)
		}
		if s.guard != nil {
			if err := s.guard(); err != nil {
				return err
			}
		}
	}
	return nil
}

// A headcount is of the commands that have joined.
type headcount struct {
	mu     sync.Mutex
	in     int
	closed bool
	inputs map[string]int // how many have each standard input, by its identity
}

func (h *headcount) reads(identity string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.inputs[identity] > 0
}

// add reports whether the room still takes commands.
func (h *headcount) add(n int, input string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.inputs == nil {
		h.inputs = map[string]int{}
	}
	if h.inputs[input] += n; h.inputs[input] == 0 {
		delete(h.inputs, input)
	}
	h.in += n
	return !h.closed
}

// shut takes no more.
func (h *headcount) shut() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
}

// empty reports whether none is in, and if so takes no more.
func (h *headcount) empty() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = h.closed || h.in == 0
	return h.in == 0
}

// failure keeps a guest to the statuses of a command that never ran.
func failure(f *wire.Failure) error {
	if f.Status != wire.StatusNotFound && f.Status != wire.StatusNotExecutable {
		f.Status = wire.StatusFailed
	}
	return f
}

// A supervisor stands between one command and the user.
type supervisor struct {
	console   console
	command   wire.Command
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
	guard     func() error // if any, it is called all the while, and its error ends the room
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

// watch relays job control until the command has ended and its output is out.
func (s *supervisor) watch(drained <-chan struct{}) (uint8, error) {
	var status *uint8
	var deadline, overstayed, beats <-chan time.Time
	if s.guard != nil {
		if err := s.guard(); err != nil { // the start may have taken a while
			return 0, err
		}
		beats = time.Tick(workspace.Heartbeat)
	}
	if s.timeout > 0 {
		s.expired = time.After(s.timeout)
	}
	var whole <-chan struct{}
	stopAsked, complete := false, false
	for events := s.events; status == nil || drained != nil; {
		select {
		case <-drained:
			drained = nil
		case <-beats:
			if err := s.guard(); err != nil {
				return 0, err
			}
		case <-s.expired:
			s.ending = true
			if s.timedOut = status == nil; s.timedOut && deadline == nil {
				deadline = time.After(grace)
				s.forward(syscall.SIGTERM)
			} else if status != nil {
				whole, overstayed = s.console.ReadAhead(), time.After(grace)
			}
		case <-whole:
			whole, complete = nil, true
		case <-overstayed: // that the command has ended is only the guest's word
			s.timedOut = !complete
			s.session.Close()
		case <-deadline:
			s.ending = true
			s.order(wire.Order{Signal: syscall.SIGKILL}) // the room may stay up for those that joined it
			return 128 + uint8(syscall.SIGKILL), nil
		case event, ok := <-events:
			switch {
			case !ok:
				return 0, errGuestGone
			case event.Failed != nil:
				return 0, failure(event.Failed)
			case event.Exited != nil:
				status, events = event.Exited, nil
			case event.Stopped != nil && s.timeout > 0 && !stopAsked && !s.console.SuspendTyped(): // or the room could stop the clock
				s.forward(syscall.SIGCONT)
			case event.Stopped != nil && (s.console.Interactive() || stopAsked):
				stopAsked = false
				if err := s.suspend(*event.Stopped); err != nil {
					return 0, err
				}
				s.forward(syscall.SIGCONT) // no signal comes if the kernel dropped our stop
			}
		case received := <-s.signals:
			sig := received.(syscall.Signal)
			ends := sig == syscall.SIGTERM || sig == syscall.SIGHUP
			s.ending = s.ending || sig == syscall.SIGTERM
			if status != nil && (ends || sig == syscall.SIGINT) { // only a slow reader of the output is left
				return 128 + uint8(sig), nil
			}
			if ends && deadline == nil {
				deadline = time.After(grace)
			}
			stopAsked = stopAsked || sig == syscall.SIGTSTP
			s.forward(sig)
		}
	}
	if err := s.console.Err(); err != nil {
		return 0, fmt.Errorf("the command's output was lost: %v; send it somewhere else", err) //nolint:errorlint // not a fault of the state folder
	}
	return *status, nil
}

// suspend stops this process until the shell continues it. A room with a guard or a time limit stops as a whole, since nothing watches it meanwhile.
func (s *supervisor) suspend(stopped wire.Stopped) error {
	if s.guard == nil && (s.timeout == 0 || s.hasJoined) {
		s.console.Suspend(stopped)
		return nil
	}
	s.order(wire.Order{ToAll: syscall.SIGSTOP})
	time.Sleep(workspace.Heartbeat) // for the order to go out
	s.console.Suspend(stopped)
	if s.guard != nil {
		if err := s.guard(); err != nil {
			return err
		}
	}
	s.order(wire.Order{ToAll: syscall.SIGCONT})
	return nil
}

func (s *supervisor) forward(sig syscall.Signal) {
	switch sig {
	case syscall.SIGCONT:
		s.console.Resume()
		s.order(wire.Order{Resize: new(s.console.Size())})
		s.order(wire.Order{Signal: sig})
	case syscall.SIGWINCH:
		s.order(wire.Order{Resize: new(s.console.Size())})
	case syscall.SIGTERM, syscall.SIGHUP:
		s.order(wire.Order{Signal: sig})
		if s.command.Shell { // which ignores SIGTERM
			s.order(wire.Order{Signal: syscall.SIGHUP})
		}
		s.order(wire.Order{Signal: syscall.SIGCONT}) // as a shell does, for a stopped job
	default:
		s.order(wire.Order{Signal: sig})
	}
}
