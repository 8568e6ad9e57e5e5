package control

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"

	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/wire"
)

// A Server is the supervisor's end of the protocol.
type Server struct{ listener *net.UnixListener }

// Listen makes a room's control socket, and notes its name in the room's folder.
func Listen(r state.Room) (*Server, error) {
	name := "@room/" + rand.Text()
	if posix.Mac {
		name = r.Path(addressFile + ".socket")
	}
	var listener *net.UnixListener
	err := posix.ViaShortPath(name, func(short string) (err error) {
		listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: short})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("making the room's control socket: %w", err)
	}
	listener.SetUnlinkOnClose(false) // a socket that is a file is removed by the next start
	if err := os.WriteFile(r.Path(addressFile), []byte(name), 0o600); err != nil {
		listener.Close()
		return nil, err
	}
	return &Server{listener}, nil
}

// Serve calls handle with each request, concurrently, until Close. The connection is closed when handle returns.
// If handle has sent no reply by then, the client takes that to mean that the room is ending.
func (s *Server) Serve(handle func(Call)) {
	wire.AcceptAll(s.listener.AcceptUnix, func(conn *net.UnixConn) {
		defer conn.Close()
		if _, err := peer(conn); err != nil {
			return
		}
		if request, err := wire.Receive[Request](conn, wire.MaxHostMessage); err == nil {
			handle(Call{request, conn})
		}
	})
}

// Close stops taking requests. Those that are under way go on.
func (s *Server) Close() { s.listener.Close() }

// A Call is a request and the connection that it came on.
type Call struct {
	Request
	Conn *net.UnixConn
}

// Reply sends a reply, and reports whether the client was still there to take it.
func (c Call) Reply(reply Reply) bool { return wire.Send(c.Conn, reply) == nil }

// Refuse sends a reply that the client returns as an error with the words of err.
func (c Call) Refuse(err error) { c.Reply(Reply{Refusal: err.Error()}) }
