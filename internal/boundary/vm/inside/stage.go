package inside

import (
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/boundary/launch"
	"github.com/agent-room/room/internal/wire"
)

// StageName is the name under which this program makes the room in a machine, and goes on as its guest.
const StageName = "room:inside"

// A stage is the init's child, which becomes the guest. It is PID 1 of the room's processes, so they end with it, and the
// init can still sync.
type stage struct {
	pid   int
	conn  *net.UnixConn
	ended chan struct{}
}

func startStage(itsWire *os.File) (*stage, error) {
	defer itsWire.Close()
	conn, theirs, err := launch.SocketPair()
	if err != nil {
		return nil, err
	}
	s := &stage{conn: conn, ended: make(chan struct{})}
	s.pid, err = syscall.ForkExec(InitName, []string{StageName, wire.OverStdio}, &syscall.ProcAttr{
		Files: []uintptr{itsWire.Fd(), itsWire.Fd(), 2, wire.FD: theirs.Fd()},
		Sys:   &syscall.SysProcAttr{Setsid: true, Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS},
	})
	theirs.Close()
	if err != nil {
		return nil, err
	}
	go func() {
		defer close(s.ended)
		for {
			if _, err := unix.Wait4(s.pid, nil, 0, nil); !errors.Is(err, unix.EINTR) {
				return
			}
		}
	}()
	return s, s.await()
}

func (s *stage) await() error {
	r, err := wire.Receive[Report](s.conn, wire.MaxGuestMessage)
	if r.Failure != "" {
		return errors.New(r.Failure)
	}
	return err
}

func (s *stage) begin(setup Setup) error {
	defer s.conn.Close()
	return errors.Join(wire.Send(s.conn, setup), s.await())
}

func (s *stage) root() string { return fmt.Sprint("/proc/", s.pid, "/root") }

// exposeModprobe links the image's programs into the init's root, where the kernel looks for modprobe.
func (s *stage) exposeModprobe() (err error) {
	for _, dir := range []string{"/sbin", "/bin", "/lib", "/lib64", "/usr", "/etc"} {
		err = errors.Join(err, os.Symlink(s.root()+dir, dir))
	}
	return err
}

func (s *stage) gone() bool {
	select {
	case <-s.ended:
		return true
	default:
		return false
	}
}

func (s *stage) end() {
	if !s.gone() {
		_ = unix.Kill(s.pid, unix.SIGKILL) // The process may have ended already.
	}
	<-s.ended
}

// RunStage builds the room in a machine, and then runs the guest. It calls prepare before the machine's state is saved.
func RunStage(prepare func(), guest func() int) int {
	if os.Getpid() != 1 {
		fmt.Fprintln(os.Stderr, StageName, "is a part of room that only room can start")
		return wire.StatusFailed
	}
	parent := os.NewFile(wire.FD, "init")
	report := Report{Done: true}
	warmCodec(Setup{})
	warmCodec(wire.Start{})
	warmCodec(wire.Event{})
	err := makeRoom(func() (Setup, error) {
		prepare()
		_ = wire.Send(parent, report) // If this fails, so does the next read.
		return wire.Receive[Setup](parent, wire.MaxHostMessage)
	})
	if err != nil {
		report.Failure = wire.AsFailure(err).Message
	}
	if err = errors.Join(err, wire.Send(parent, report), parent.Close()); err != nil {
		return wire.StatusFailed
	}
	return guest()
}
