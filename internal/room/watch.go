package room

import (
	"fmt"
	"syscall"
	"time"

	"github.com/agent-room/room/internal/wire"
	"github.com/agent-room/room/internal/workspace"
)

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
