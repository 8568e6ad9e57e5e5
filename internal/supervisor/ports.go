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

// A ListenError says why a port of the host's cannot be taken. It does not wrap its cause, which is no fault of the state folder.
type ListenError struct {
	Host, Room uint16
	Cause      unix.Errno
}

func (e ListenError) Error() string {
	return fmt.Sprintf("cannot publish on the host's port %d: %v; choose another with HOSTPORT:%d, or any free one with 0:%[3]d", e.Host, e.Cause, e.Room)
}

// Listen takes a port of the host's loopback for a port of the room's. A host port of 0 means any free one.
// It takes the port on both loopback addresses, so that localhost cannot mean another program.
func Listen(host, room uint16) (Port, error) {
	port := Port{Host: host, Room: room}
	for _, addr := range localhost() {
		listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(addr, port.Host)))
		if err == nil {
			port.Host = listener.Addr().(*net.TCPAddr).AddrPort().Port()
			port.Listeners = append(port.Listeners, listener)
		} else if addr.Is4() || errors.Is(err, unix.EADDRINUSE) { // any other failure means that the host has no IPv6
			port.Close()
			cause, _ := errors.AsType[unix.Errno](err)
			return Port{}, ListenError{Host: port.Host, Room: room, Cause: cause}
		}
	}
	return port, nil
}

func localhost() []netip.Addr {
	return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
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
