package supervisor

import (
	"fmt"
	"syscall"
	"time"

	"github.com/agent-room/room/internal/wire"
	"github.com/agent-room/room/internal/workspace/store"
)

// wait relays the command's streams, signals and job control until it has ended and its output is out. It returns the exit status.
func (s *session) wait() (uint8, error) {
	drained := s.console.Relay()
	if err := s.checkGuard(); err != nil { // the start may have taken a while
		return 0, err
	}
	heartbeats := s.heartbeats()
	if s.timeout > 0 {
		s.expired = time.After(s.timeout)
	}
	var (
		status    *uint8           // set once the guest says that the command has ended
		graceOver <-chan time.Time // set once the command has been told to end
		stopAsked bool             // SIGTSTP has come, and the command has not yet stopped
		continued bool             // the command's last stop has been answered with SIGCONT

		// If the time limit passes while only output is left, the rest of that is read ahead, within the grace period.
		readAhead     <-chan struct{}
		readAheadOver <-chan time.Time
		allRead       bool
	)
	for events := s.events; status == nil || drained != nil; {
		select {
		case <-drained:
			drained = nil
		case <-heartbeats:
			if err := s.guard(); err != nil {
				return 0, err
			}

		case <-s.expired:
			s.endsRoom = true
			s.timedOut = status == nil
			if status != nil {
				readAhead = s.console.ReadAhead()
				readAheadOver = time.After(grace)
			} else if graceOver == nil {
				graceOver = time.After(grace)
				s.forward(syscall.SIGTERM)
			}
		case <-readAhead:
			readAhead = nil
			allRead = true
		case <-readAheadOver: // output that never ends means that the guest lied about the command's end
			s.timedOut = !allRead
			s.guest.Close()
		case <-graceOver:
			s.endsRoom = true
			s.order(wire.Order{Signal: syscall.SIGKILL}) // the room may stay up for commands that joined it
			return statusOf(syscall.SIGKILL), nil

		case event, ok := <-events:
			switch {
			case !ok:
				return 0, ErrGuestGone
			case event.Failed != nil:
				return 0, withPlausibleStatus(event.Failed)
			case event.Exited != nil:
				status = event.Exited
				events = nil
			case event.Stopped != nil:
				var err error
				if continued, err = s.followStop(*event.Stopped, stopAsked); err != nil {
					return 0, err
				}
				stopAsked = false
			}

		case received := <-s.signals:
			sig := received.(syscall.Signal)
			ends := sig == syscall.SIGTERM || sig == syscall.SIGHUP
			if ends || sig == syscall.SIGINT || sig == syscall.SIGQUIT {
				s.interrupted = true
			}
			if sig == syscall.SIGTERM {
				s.endsRoom = true
			}
			if status != nil && (ends || sig == syscall.SIGINT) { // only a slow reader of the output is left
				return statusOf(sig), nil
			}
			if ends && graceOver == nil {
				graceOver = time.After(grace)
			}
			if sig == syscall.SIGTSTP {
				stopAsked = true
			}
			if sig == syscall.SIGCONT && continued && !stopAsked {
				s.resumeConsole() // a second SIGCONT could end the command's next stop
			} else {
				s.forward(sig)
			}
		}
	}
	if err := s.console.Err(); err != nil {
		return 0, fmt.Errorf("the command's output was lost: %v; send it somewhere else", err) //nolint:errorlint // not a fault of the state folder
	}
	return *status, nil
}

// followStop reacts to a command that job control has stopped, and reports whether it has continued the command.
// Asked says that this process passed SIGTSTP on to it.
func (s *session) followStop(stopped wire.Stopped, asked bool) (continued bool, err error) {
	switch {
	case s.timeout > 0 && !asked && !s.console.SuspendTyped():
		// A room that could suspend its supervisor could stop the clock, so the command is just continued.
	case s.console.Interactive() || asked:
		if err := s.suspend(stopped); err != nil {
			return false, err
		}
	default:
		return false, nil
	}
	s.forward(syscall.SIGCONT) // after a suspension too, since no signal comes if the kernel dropped this process's stop
	return true, nil
}

// suspend stops this process until the shell continues it. A room with a guard or a time limit is stopped as a whole,
// since nothing watches it meanwhile.
func (s *session) suspend(stopped wire.Stopped) error {
	if s.guard == nil && (s.timeout == 0 || s.joiner) {
		s.console.Suspend(stopped)
		return nil
	}
	s.order(wire.Order{ToAll: syscall.SIGSTOP})
	time.Sleep(store.HeartbeatInterval) // for the order to go out
	s.console.Suspend(stopped)
	if err := s.checkGuard(); err != nil {
		return err
	}
	s.order(wire.Order{ToAll: syscall.SIGCONT})
	return nil
}

// forward passes a signal on to the command, with whatever a shell or a terminal would do along with it.
func (s *session) forward(sig syscall.Signal) {
	switch sig {
	case syscall.SIGCONT:
		s.resumeConsole()
		s.order(wire.Order{Signal: sig})
	case syscall.SIGWINCH:
		s.order(wire.Order{Resize: new(s.console.Size())})
	case syscall.SIGTERM, syscall.SIGHUP:
		s.order(wire.Order{Signal: sig})
		if s.shell { // which ignores SIGTERM
			s.order(wire.Order{Signal: syscall.SIGHUP})
		}
		s.order(wire.Order{Signal: syscall.SIGCONT}) // as a shell does, for a stopped job
	default:
		s.order(wire.Order{Signal: sig})
	}
}

// resumeConsole takes the terminal again after this process was stopped. Its size may have changed meanwhile.
func (s *session) resumeConsole() {
	s.console.Resume()
	s.order(wire.Order{Resize: new(s.console.Size())})
}
