package control

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/statefile"
	"github.com/agent-room/room/internal/wire"
)

var (
	// ErrNotRunning is the error for a room that has no supervisor.
	ErrNotRunning = errors.New("the room is not running")
	// ErrEnding is the error for a supervisor that has hung up without a reply.
	ErrEnding = errors.New("the room is just ending; run this again")

	errNoSocket = errors.New("it has no control socket")
)

const (
	retryPause   = 10 * time.Millisecond
	dialAttempts = 500
	replyTimeout = 5 * time.Second
)

// A Conn is a connection on which a supervisor has accepted a request. The caller closes it.
type Conn struct {
	*net.UnixConn
	Reply Reply
	PID   int // the supervisor's process id, or 0 if it is outside this process's container
}

// Send sends a request to a room's supervisor. It waits while the room is starting or ending, and fails with ErrNotRunning
// if it then has no supervisor. The caller must not hold the room's lock.
func Send(ctx context.Context, r state.Room, request Request) (*Conn, error) {
	for {
		conn, err := dial(ctx, r)
		if err != nil {
			return nil, err
		}
		switch err := conn.ask(r, request); {
		case err == nil:
			return conn, nil
		case !errors.Is(err, ErrEnding):
			return nil, err
		}
		time.Sleep(retryPause)
	}
}

// SendLocked is Send for a caller that holds the lock of a running room, and so cannot wait for it to end.
func SendLocked(r state.Room, request Request) (*Conn, error) {
	conn, err := dialOnce(r)
	if err != nil {
		return nil, fmt.Errorf("%s does not answer (%v); it may be ending, so run this again, in the network namespace that started it", r.Name, err) //nolint:errorlint // not a fault of the state folder
	}
	if err := conn.ask(r, request); err != nil {
		return nil, err
	}
	return conn, nil
}

// ask sends a request and reads the reply. If that fails or is a refusal, it closes the connection.
func (c *Conn) ask(r state.Room, request Request) (err error) {
	_ = c.SetDeadline(time.Now().Add(replyTimeout))
	_ = wire.Send(c, request) // a failure shows in the read
	c.Reply, err = wire.Receive[Reply](c, wire.MaxHostMessage)
	if err == nil && c.Reply.Refusal == "" {
		return c.SetDeadline(time.Time{})
	}
	c.Close()
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("%s does not answer; if it is suspended, continue it with fg, or end it with %s", r.Name, r.Command("stop"))
	case err != nil:
		return ErrEnding
	}
	return errors.New(c.Reply.Refusal)
}

// AwaitSync waits for the second reply to a Request with Sync, and closes the connection.
func (c *Conn) AwaitSync(ctx context.Context) error {
	defer c.Close()
	stop := context.AfterFunc(ctx, func() { c.Close() })
	defer stop()
	reply, err := wire.Receive[Reply](c, wire.MaxHostMessage)
	if err != nil {
		return ErrEnding
	} else if reply.Refusal != "" {
		return errors.New(reply.Refusal)
	}
	return nil
}

// dial connects to the room's supervisor, and waits for one that is starting or ending.
func dial(ctx context.Context, r state.Room) (*Conn, error) {
	for attempt := 0; ; attempt++ {
		running, err := r.Running(ctx)
		if err != nil {
			return nil, err
		} else if !running {
			return nil, ErrNotRunning
		}
		conn, err := dialOnce(r)
		switch {
		case err == nil:
			return conn, nil
		case errors.Is(err, errNoSocket):
			return nil, fmt.Errorf("%s was started by an earlier release of room; end its command, and start it again", r.Name)
		case attempt == dialAttempts:
			return nil, fmt.Errorf("%s is running and does not answer (%v); run this in the network namespace that started it", r.Name, err) //nolint:errorlint // not a fault of the state folder
		}
		time.Sleep(retryPause)
	}
}

func dialOnce(r state.Room) (*Conn, error) {
	name, err := os.ReadFile(r.Path(addressFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errNoSocket
	}
	var conn *net.UnixConn
	err = posix.ViaShortPath(string(name), func(short string) (err error) {
		conn, err = net.DialUnix("unix", nil, &net.UnixAddr{Name: short})
		return err
	})
	if err != nil {
		return nil, err
	}
	pid, err := peer(conn)
	if err != nil {
		conn.Close()
		return nil, err
	}
	return &Conn{UnixConn: conn, PID: pid}, nil
}

// Stop sends the room's supervisor SIGTERM, and waits until the room has ended. It fails with ErrNotRunning if there is none.
// Stopping is a signal and not a Request, because a supervisor that is suspended reads no request.
func Stop(ctx context.Context, r state.Room) error {
	conn, err := dial(ctx, r)
	if err != nil {
		return err
	}
	conn.Close()
	if conn.PID <= 0 {
		return fmt.Errorf("%s was started outside this container; stop it there", r.Name)
	}
	if err := unix.Kill(conn.PID, unix.SIGTERM); err != nil && !errors.Is(err, unix.ESRCH) {
		return err
	}
	_ = unix.Kill(conn.PID, unix.SIGCONT)
	return AwaitEnd(ctx, r, conn.PID)
}

// AwaitEnd waits until the supervisor with this process id has let go of the room.
func AwaitEnd(ctx context.Context, r state.Room, pid int) error {
	return statefile.Retry(ctx, func() error {
		running, err := r.Running(ctx)
		if running && unix.Kill(pid, 0) == nil {
			return state.ErrBusy
		}
		return err
	})
}
