package pod

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"path"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/boundary/kubernetes/link"
	"github.com/agent-room/room/internal/mirror"
	"github.com/agent-room/room/internal/wire"
)

// emptyPatience replaces Patience while the sidecar has no files, since it then holds up the kubelet's work on its pod.
const emptyPatience = 2 * time.Minute

type sidecar struct {
	released chan struct{} // When this is closed, the Hook returns.
	release  func()
	working  sync.Mutex // It is held while a session is served.
	copy     *mirror.Copy

	mu       sync.Mutex
	session  Session
	link     *link.Link
	initConn *net.UnixConn
	ended    bool
}

// callSidecar runs Relay, Hook or End. It sends the role's first letter to the sidecar, and then relays its standard streams
// or waits for the answer.
func callSidecar(role Role) error {
	conn, err := net.Dial("unix", socket)
	for tries := 0; err != nil && tries < 2000; tries++ { // The sidecar is still starting.
		time.Sleep(5 * time.Millisecond)
		conn, err = net.Dial("unix", socket)
	}
	if err != nil {
		return err
	}
	if _, err := conn.Write([]byte{role[0]}); err != nil {
		return err
	}
	if role != Relay {
		_, err := conn.Read(make([]byte, 1))
		return err
	}
	go func() {
		_, _ = io.Copy(conn, os.Stdin)
		conn.Close()
	}()
	_, _ = io.Copy(os.Stdout, conn)
	return nil
}

// runSidecar serves the other roles until the pod is deleted. It ends the room's processes if the host stays silent.
func runSidecar() error {
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	c := &sidecar{released: make(chan struct{}), link: link.New()}
	c.release = sync.OnceFunc(func() { close(c.released) })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go c.answer(conn)
		}
	}()
	deleted := make(chan os.Signal, 1)
	signal.Notify(deleted, unix.SIGTERM)
	for beats := time.Tick(link.Beat); ; {
		select {
		case <-deleted:
			return nil
		case <-beats:
		}
		c.mu.Lock()
		silence := c.link.Silence()
		ended := c.ended
		empty := c.initConn == nil
		c.mu.Unlock()
		if empty && (ended || silence > emptyPatience) {
			return errors.New("the host has gone before the room started")
		} else if silence > Patience {
			c.end()
		}
	}
}

func (c *sidecar) answer(conn net.Conn) {
	defer conn.Close()
	var role [1]byte
	_, _ = conn.Read(role[:])
	switch role[0] {
	case Hook[0]:
		<-c.released
	case End[0]:
		c.end()
	case Relay[0]:
		var session Session
		if _, err := io.ReadFull(conn, session[:]); err == nil {
			_ = c.linkOf(session).Carry(conn, func() {}) // After a failure, the host connects again.
		}
		return
	}
	_, _ = conn.Write(role[:])
}

func (c *sidecar) linkOf(session Session) *link.Link {
	c.mu.Lock()
	defer c.mu.Unlock()
	if session != c.session {
		c.link.Close()
		c.session = session
		c.link = link.New()
		go c.serve(c.link)
	}
	return c.link
}

// end ends every process in the room and waits for that. It returns the guest's standard error.
func (c *sidecar) end() string {
	c.mu.Lock()
	c.ended = true
	initConn := c.initConn
	c.mu.Unlock()
	if initConn == nil {
		return ""
	}
	_ = initConn.CloseWrite()
	stderr, _ := io.ReadAll(initConn) // The init has bounded it.
	return string(stderr)
}

// serve answers the host's Requests over one link.
func (c *sidecar) serve(l *link.Link) {
	c.working.Lock()
	defer c.working.Unlock()
	defer c.end()
	session, err := wire.Guest(l)
	var streams [Streams]*wire.Stream
	for i := 0; i < Streams && err == nil; i++ {
		streams[i], err = session.Accept()
	}
	if err == nil && c.copy != nil {
		c.copy.Reconnect(streams[Files])
	}
	for err == nil {
		var q Request
		if q, err = wire.Receive[Request](streams[Control], wire.MaxHostMessage); err != nil {
			return
		}
		var r Report
		switch {
		case q.Try != nil:
			err = tryNetwork(*q.Try)
		case q.Echo:
			err = echo()
		case q.Reach != nil:
			r.Reached = reach(q.Reach)
		case q.Release:
			c.release()
		case q.Populate != nil:
			r, err = c.populate(*q.Populate, streams)
		case q.Sync != nil && c.copy != nil:
			if q.Sync.Last {
				r.Stderr = c.end()
			}
			err = c.copy.Sync(q.Sync.Last)
		}
		if err != nil {
			r.Failure = wire.AsFailure(err).Message
		}
		err = wire.Send(streams[Control], r)
	}
}

// populate fetches the room's files, lets the kubelet start the room's container, and connects its guest to the wire.
func (c *sidecar) populate(network Network, streams [Streams]*wire.Stream) (r Report, err error) {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: initSocket})
	if err != nil {
		return r, err
	}
	defer listener.Close()
	trees := path.Join(Dir, TreesDir)
	if err := os.Mkdir(trees, 0o755); err != nil {
		return r, err
	}
	if c.copy, err = fetch(streams[Files], trees); err != nil {
		return r, err
	}
	c.copy.SharedDisk = true
	c.release()
	initConn, errInit := listener.AcceptUnix()
	guest, errGuest := listener.AcceptUnix()
	if err := cmp.Or(errInit, errGuest); err != nil {
		return r, err
	}
	go wire.Splice(guest, streams[Wire])
	if err = wire.Send(initConn, network); err == nil {
		r, err = wire.Receive[Report](initConn, LargestReport)
	}
	if err != nil {
		return r, fmt.Errorf("the room's container has ended at its start: %w", err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.initConn = initConn
	if c.ended {
		initConn.Close()
	}
	return r, nil
}

func fetch(files io.ReadWriter, dir string) (*mirror.Copy, error) {
	c, err := mirror.NewCopy(files, dir)
	if err == nil {
		err = c.Fetch(-1, -1)
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}
