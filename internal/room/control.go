package room

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/gate"
	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/statefile"
	"github.com/agent-room/room/internal/wire"
)

// controlFile names the socket on which a supervisor takes other commands' requests. The socket is abstract, so it
// belongs to the host's network namespace and no mount can show it to a room. Each end checks the other's uid.
// MacOS has no abstract sockets, so there it is a file in the state, which Seatbelt denies.
const controlFile = state.StartDir + "/control"

// A request is the first message on the control socket. One field is set.
type request struct {
	Join      *joining `json:",omitempty"` // after the reply, the socket is that command's wire
	Attach    bool     `json:",omitempty"` // after the reply, it is the detached terminal's
	Sync      bool     `json:",omitempty"` // a second reply comes once a machine's files have
	Update    bool     `json:",omitempty"` // as Join, for the command that takes an update of the project
	Questions bool     `json:",omitempty"`
	Answer    *answer  `json:",omitempty"`
}

type answer struct {
	ID    int
	Allow bool
}

type reply struct {
	Refusal   string
	Command   wire.Command
	Walls     Walls
	Asks      bool
	Clipboard bool // the run may set it
	Questions []gate.Question
}

func peer(conn *net.UnixConn) (pid int, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	err = posix.ErrOtherUser
	_ = raw.Control(func(fd uintptr) { pid, err = posix.Peer(int(fd)) })
	return pid, err
}

func (r *Room) listenForControl() (listener *net.UnixListener, err error) {
	name := "@room/" + rand.Text()
	if posix.Mac {
		name = r.Path(controlFile + ".socket")
	}
	err = posix.ViaShortPath(name, func(short string) (err error) {
		listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: short})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("making the room's control socket: %w", err)
	}
	listener.SetUnlinkOnClose(false) // a file goes at the next start
	if err := os.WriteFile(r.Path(controlFile), []byte(name), 0o600); err != nil {
		listener.Close()
		return nil, err
	}
	return listener, nil
}

// serveControl answers one request.
func (r *run) serveControl(conn *net.UnixConn, s *supervisor, g *gate.Gate) {
	defer conn.Close()
	if _, err := peer(conn); err != nil {
		return
	}
	q, err := wire.Receive[request](conn, wire.FromHost)
	if err != nil {
		return
	}
	a := reply{Clipboard: r.setsClipboard()}
	switch {
	case q.Join != nil:
		defer s.joined.add(-1, q.Join.Input)
		if !s.joined.add(1, q.Join.Input) {
			return // the caller asks again, and then starts the room itself
		}
		a.Walls = r.plan.walls
		a.Command, err = r.admit(*q.Join, s.command)
	case q.Update:
		defer s.joined.add(-1, "")
		if !s.joined.add(1, "") {
			return
		}
		a.Command = r.updateCommand(s.command)
	case q.Attach && r.detached == nil:
		err = fmt.Errorf("%s is in the foreground of another terminal, and only a room started with -d can be attached to; join it with %s", r.Name, r.Room.Command("run"))
	case q.Answer != nil:
		g.Answer(q.Answer.ID, q.Answer.Allow)
	case q.Questions:
		a.Asks, a.Questions = r.Ask, g.Questions()
	}
	if err != nil {
		a.Refusal = err.Error()
	}
	switch {
	case wire.Send(conn, a) != nil || err != nil:
	case q.Sync && r.bringBack != nil:
		if err := r.bringBack(context.Background()); err != nil && !errors.Is(err, boundary.ErrFinished) {
			a.Refusal = err.Error()
		}
		_ = wire.Send(conn, a)
	case q.Join != nil || q.Update:
		splice(s.session, wire.Opening{}, conn)
	case q.Attach:
		r.viewers.Add(1)
		defer r.viewers.Add(-1)
		if session, err := wire.Guest(conn); err == nil {
			defer session.Close()
			_ = r.detached.Serve(session, s.order) // a viewer that fails has only left
		}
	}
}

var errNotRunning = errors.New("the room is not running")

// dialControl reaches the room's supervisor, and waits for one that is starting or ending.
func (r *Room) dialControl(ctx context.Context) (conn *net.UnixConn, pid int, err error) {
	for attempts := 500; ; attempts-- {
		if running, err := r.Running(ctx); err != nil || !running {
			return nil, 0, cmp.Or(err, errNotRunning)
		}
		if conn, pid, err = r.dialOnce(); err == nil {
			return conn, pid, nil
		} else if errors.Is(err, errNoControl) {
			return nil, 0, fmt.Errorf("%s was started by an earlier release of room; end its command, and start it again", r.Name)
		}
		if attempts == 0 {
			return nil, 0, fmt.Errorf("%s is running and does not answer (%v); run this in the network namespace that started it", r.Name, err) //nolint:errorlint // not a fault of the state folder
		}
		time.Sleep(10 * time.Millisecond)
	}
}

var errNoControl = errors.New("it has no control socket")

func (r *Room) dialOnce() (conn *net.UnixConn, pid int, err error) {
	name, err := os.ReadFile(r.Path(controlFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, 0, errNoControl
	}
	if err := posix.ViaShortPath(string(name), func(short string) (err error) {
		conn, err = net.DialUnix("unix", nil, &net.UnixAddr{Name: short})
		return err
	}); err != nil {
		return nil, 0, err
	}
	if pid, err = peer(conn); err != nil {
		conn.Close()
	}
	return conn, pid, err
}

// call sends one request. The caller closes the connection.
func (r *Room) call(ctx context.Context, q request) (*net.UnixConn, reply, error) {
	for {
		conn, _, err := r.dialControl(ctx)
		if err != nil {
			return nil, reply{}, err
		}
		a, err := r.ask(conn, q)
		if !errors.Is(err, errEnding) {
			return conn, a, err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// callLocked is call for one who has the lock on the state, and so cannot wait for a room that is ending.
func (r *Room) callLocked(q request) (*net.UnixConn, reply, error) {
	conn, _, err := r.dialOnce()
	if err != nil {
		return nil, reply{}, fmt.Errorf("%s does not answer (%v); it may be ending, so run this again, in the network namespace that started it", r.Name, err) //nolint:errorlint // not a fault of the state folder
	}
	a, err := r.ask(conn, q)
	return conn, a, err
}

var errEnding = errors.New("the room is just ending; run this again")

// ask sends a request and reads the reply. If that fails or is a refusal, it closes the connection.
func (r *Room) ask(conn *net.UnixConn, q request) (reply, error) {
	_ = conn.SetDeadline(time.Now().Add(5 * time.Second))
	_ = wire.Send(conn, q) // a failure shows in the read
	a, err := wire.Receive[reply](conn, wire.FromHost)
	if err == nil && a.Refusal == "" {
		return a, conn.SetDeadline(time.Time{})
	}
	conn.Close()
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return a, fmt.Errorf("%s does not answer; if it is suspended, continue it with fg, or end it with %s", r.Name, r.Command("stop"))
	case err != nil:
		return a, errEnding
	}
	return a, errors.New(a.Refusal)
}

// Questions lists the requests that wait for the user, and says whether the room is running and asks at all.
func (r *Room) Questions(ctx context.Context) (questions []gate.Question, running, asks bool, err error) {
	conn, a, err := r.call(ctx, request{Questions: true})
	if errors.Is(err, errNotRunning) {
		return nil, false, false, nil
	} else if err != nil {
		return nil, true, false, err
	}
	return a.Questions, true, a.Asks, conn.Close()
}

// Answer lets a waiting request through, or refuses it.
func (r *Room) Answer(ctx context.Context, id int, allow bool) error {
	conn, _, err := r.call(ctx, request{Answer: &answer{id, allow}})
	if errors.Is(err, errNotRunning) {
		return nil
	} else if err != nil {
		return err
	}
	return conn.Close()
}

// Stop ends the room's command as SIGTERM does, and waits until the room has ended. It reports whether it was running.
func (r *Room) Stop(ctx context.Context) (bool, error) {
	conn, pid, err := r.dialControl(ctx)
	if errors.Is(err, errNotRunning) {
		return false, r.explainAbsence(r.load())
	} else if err != nil {
		return false, err
	}
	conn.Close()
	if pid <= 0 {
		return false, fmt.Errorf("%s was started outside this container; stop it there", r.Name)
	}
	// Signals, because a supervisor that is suspended reads no request.
	if err := unix.Kill(pid, unix.SIGTERM); err != nil && !errors.Is(err, unix.ESRCH) {
		return false, err
	}
	_ = unix.Kill(pid, unix.SIGCONT)
	return true, r.awaitEnd(ctx, pid)
}

// awaitEnd waits until the supervisor with this process id has let go of the room.
func (r *Room) awaitEnd(ctx context.Context, pid int) error {
	return statefile.Retry(ctx, func() error {
		running, err := r.Running(ctx)
		if running && unix.Kill(pid, 0) == nil {
			return state.ErrBusy
		}
		return err
	})
}
