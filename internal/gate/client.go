package gate

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/wire"
)

// A client is a connection from the room.
type client struct {
	wire.Conn
	unread  []byte // looked at, and still to be delivered
	origin  origin
	batch   batcher
	release func() // gives its place among the room's connections back
	// unanswered logs a refusal, if the client leaves without having asked for anything.
	unanswered atomic.Pointer[func()]
}

// An origin is what a connection has settled for all its requests.
type origin struct {
	policy.Target
	proxy   bool  // it came to the explicit proxy, so each request names its own target
	problem error // every request gets this answer
}

func (c *client) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

func (c *client) Close() error {
	if log := c.unanswered.Swap(nil); log != nil {
		(*log)()
	}
	c.release()
	return c.Conn.Close()
}

// peek waits for the first byte, and does not consume it.
func (c *client) peek() (byte, error) {
	if len(c.unread) == 0 {
		_ = c.SetReadDeadline(time.Now().Add(greetingTimeout))
		defer func() { _ = c.SetReadDeadline(time.Time{}) }()
		buffer := make([]byte, 2048)
		n, err := io.ReadAtLeast(c.Conn, buffer, 1)
		if err != nil {
			return 0, err
		}
		c.unread = buffer[:n]
	}
	return c.unread[0], nil
}

// greeting reads the client's TLS hello without consuming it. It returns nil if the client speaks something else.
func (c *client) greeting() (*tls.ClientHelloInfo, error) {
	const handshakeRecord = 0x16
	if first, err := c.peek(); err != nil || first != handshakeRecord {
		return nil, err
	}
	_ = c.SetReadDeadline(time.Now().Add(greetingTimeout))
	var seen bytes.Buffer
	defer func() {
		c.unread = append(seen.Bytes(), c.unread...)
		_ = c.SetReadDeadline(time.Time{})
	}()
	var hello *tls.ClientHelloInfo
	err := tls.Server(mute{c, io.TeeReader(io.LimitReader(c, maxHeaderBytes), &seen)}, &tls.Config{
		GetConfigForClient: func(h *tls.ClientHelloInfo) (*tls.Config, error) {
			hello = h
			return nil, errors.ErrUnsupported
		},
	}).Handshake()
	if hello == nil {
		return nil, err
	}
	return hello, nil
}

// mute lets crypto/tls parse a hello and not answer it.
type mute struct {
	net.Conn
	input io.Reader
}

func (m mute) Read(p []byte) (int, error) { return m.input.Read(p) }
func (mute) Write([]byte) (int, error)    { return 0, io.ErrClosedPipe }

type clientKey struct{}

func withOrigin(ctx context.Context, conn net.Conn) context.Context {
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn()
	}
	return context.WithValue(ctx, clientKey{}, conn)
}

func clientOf(ctx context.Context) *client { return ctx.Value(clientKey{}).(*client) }

// A handoff is the listener through which connections reach the HTTP server.
type handoff struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newHandoff() *handoff { return &handoff{conns: make(chan net.Conn), closed: make(chan struct{})} }

func (h *handoff) give(conn net.Conn) {
	select {
	case h.conns <- conn:
	case <-h.closed:
		conn.Close()
	}
}

func (h *handoff) Accept() (net.Conn, error) {
	select {
	case conn := <-h.conns:
		return conn, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

func (h *handoff) Close() error {
	h.once.Do(func() { close(h.closed) })
	return nil
}

func (*handoff) Addr() net.Addr { return net.TCPAddrFromAddrPort(Proxy) }
