package room

import (
	"errors"
	"net"
	"net/netip"
	"time"

	"github.com/agent-room/room/internal/gate"
	"github.com/agent-room/room/internal/wire"
)

// serveDials hands the gate each stream that the guest opens.
func serveDials(session *wire.Session, g *gate.Gate) {
	for {
		stream, err := session.Accept()
		if err != nil {
			return
		}
		go func() {
			if dial, err := wire.Receive[wire.Dial](stream, wire.FromGuest); err == nil {
				g.Serve(stream, dial.To)
			} else {
				stream.Close()
			}
		}()
	}
}

// serveListeners hands the gate each connection to a listener that the boundary has handed over, until the wire ends.
func serveListeners(session *wire.Session, listeners <-chan *net.TCPListener, g *gate.Gate) {
	for listener := range listeners {
		go func() {
			<-session.Done()
			listener.Close()
		}()
		go func() {
			for to := listener.Addr().(*net.TCPAddr).AddrPort(); ; {
				switch conn, err := listener.AcceptTCP(); {
				case err == nil:
					go g.Serve(conn, netip.AddrPortFrom(to.Addr().Unmap(), to.Port()))
				case errors.Is(err, net.ErrClosed):
					return
				default:
					time.Sleep(10 * time.Millisecond) // out of descriptors, until a connection ends
				}
			}
		}()
	}
}
