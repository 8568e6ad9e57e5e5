package gate

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/wire"
)

// A client is a connection from the room.
type client struct {
	wire.Conn
	unread []byte // looked at, and still to be delivered
	origin origin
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

// greeting reads the client's TLS hello without consuming it. It returns nil if the client speaks something else.
func (c *client) greeting() (*tls.ClientHelloInfo, error) {
	_ = c.SetReadDeadline(time.Now().Add(greetingTimeout))
	var seen bytes.Buffer
	defer func() {
		c.unread = append(seen.Bytes(), c.unread...)
		_ = c.SetReadDeadline(time.Time{})
	}()
	input := io.TeeReader(io.LimitReader(c, maxHeaderBytes), &seen)

	const handshakeRecord = 0x16
	first := make([]byte, 1)
	if _, err := io.ReadFull(input, first); err != nil || first[0] != handshakeRecord {
		return nil, err
	}
	var hello *tls.ClientHelloInfo
	err := tls.Server(mute{c, io.MultiReader(bytes.NewReader(first), input)}, &tls.Config{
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
