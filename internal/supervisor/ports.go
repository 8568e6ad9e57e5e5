package supervisor

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/wire"
)

// A Port is a port of the host's loopback that leads to a port of the room's.
type Port struct {
	Host, Room uint16
	Listeners  []*net.TCPListener // on Host
}

// Ports are the ports that a run has taken on the host.
type Ports []Port

// Listen takes a port of the host's loopback for a port of the room's. A host port of 0 means any free one.
// It takes the port on both loopback addresses, so that localhost cannot mean another program.
func Listen(host, room uint16) (Port, error) {
	port := Port{Host: host, Room: room}
	for _, addr := range []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()} {
		listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(addr, port.Host)))
		if err == nil {
			port.Host = listener.Addr().(*net.TCPAddr).AddrPort().Port()
			port.Listeners = append(port.Listeners, listener)
		} else if addr.Is4() || errors.Is(err, unix.EADDRINUSE) { // any other failure means that the host has no IPv6
			port.Close()
			cause, _ := errors.AsType[unix.Errno](err)
			return Port{}, fmt.Errorf("cannot publish on the host's port %d: %v; choose another with --publish HOSTPORT:%d, or any free one with 0:%[3]d", port.Host, cause, port.Room) //nolint:errorlint // not a fault of the state folder
		}
	}
	return port, nil
}

// Close gives the port back.
func (p Port) Close() {
	for _, listener := range p.Listeners {
		listener.Close()
	}
}

// Close gives all the ports back.
func (ports Ports) Close() {
	for _, port := range ports {
		port.Close()
	}
}

// serve starts to call handle with each connection to one of the ports, until they are closed.
func (ports Ports) serve(handle func(Port, *net.TCPConn)) {
	for _, port := range ports {
		for _, listener := range port.Listeners {
			go wire.AcceptAll(listener.AcceptTCP, func(conn *net.TCPConn) { handle(port, conn) })
		}
	}
}

// splice joins a connection of the host's to what an opening asks of the guest.
func splice(session *wire.Session, opening wire.Opening, conn wire.Conn) {
	stream, err := session.Open()
	if err != nil || wire.Send(stream, opening) != nil {
		wire.Reset(conn)
		return
	}
	wire.Splice(conn, stream)
}
