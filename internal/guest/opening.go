package guest

import (
	"net"
	"net/netip"

	"github.com/agent-room/room/internal/wire"
)

// serveOpenings does what each further stream that the host opens asks for.
func serveOpenings(session *wire.Session, joined *sessionLeaders) {
	for {
		stream, err := session.Accept()
		if err != nil {
			return
		}
		go func() {
			opening, err := wire.Receive[wire.Opening](stream, wire.MaxHostMessage)
			switch {
			case err != nil:
			case opening.Port != 0:
				err = serveLoopback(stream, opening.Port)
			case opening.Network != nil:
				err = wire.Send(stream, extendNetwork(session, *opening.Network))
				stream.Close()
			default:
				err = joined.serve(stream)
			}
			if err != nil {
				wire.Reset(stream)
			}
		}()
	}
}

func serveLoopback(stream *wire.Stream, port uint16) (err error) {
	for _, addr := range []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()} {
		var conn *net.TCPConn
		if conn, err = net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(netip.AddrPortFrom(addr, port))); err == nil {
			wire.Splice(stream, conn)
			break
		}
	}
	return err
}
