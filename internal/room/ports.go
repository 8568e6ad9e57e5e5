package room

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/gate"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/wire"
)

// A Published is a port of the room's that the host's loopback leads to.
type Published struct {
	Host uint16 `json:"host"`
	Room uint16 `json:"room"`

	listeners []*net.TCPListener
}

func parsePort(text string) (uint16, bool) {
	port, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16)
	return uint16(port), err == nil
}

func (p *plan) readPorts(_ *Room, o Options) error {
	if p.policy.Stack == policy.Secret && len(o.Publish)+len(o.HostPorts) > 0 {
		return errors.New("the secret stack has no ports to or from the host, since the gate would not see their requests; drop --publish and --host-port, or use a room with --stack daily")
	}
	var reached []uint16
	for _, text := range o.HostPorts {
		port, ok := parsePort(text)
		if !ok || port == 0 {
			return fmt.Errorf("bad --host-port %.80q: write a port from 1 to 65535", text)
		}
		rule, err := policy.ParseRule(fmt.Sprint("tcp://localhost:", port))
		if err != nil {
			return err
		}
		p.policy.Allow, reached = append(p.policy.Allow, rule), append(reached, port)
	}
	for _, text := range o.Publish {
		outer, inner, both := strings.Cut(text, ":")
		if !both {
			inner = outer
		}
		host, okHost := parsePort(outer)
		room, okRoom := parsePort(inner)
		switch same := slices.IndexFunc(p.published, func(other Published) bool { return other.Host == host && host != 0 }); {
		case !okHost || !okRoom || room == 0:
			return fmt.Errorf("bad --publish %.80q: write PORT or HOSTPORT:PORT; it is published on the host's loopback only", text)
		case slices.Contains(reached, room) || room == gate.Proxy.Port():
			return fmt.Errorf("--publish %s: in the room, port %d leads to the host; serve on another", text, room)
		case same < 0:
			p.published = append(p.published, Published{Host: host, Room: room})
		case p.published[same].Room != room:
			return fmt.Errorf("--publish gives the host's port %d twice; choose another for one, as in --publish 0:%d", host, room)
		}
	}
	return nil
}

// listen takes the host's ports, on both loopback addresses, so that localhost cannot mean another program.
func listen(wanted []Published) (ports []Published, err error) {
	for _, port := range wanted {
		for _, addr := range []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()} {
			listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(addr, port.Host)))
			if err == nil {
				port.Host, port.listeners = listener.Addr().(*net.TCPAddr).AddrPort().Port(), append(port.listeners, listener)
			} else if addr.Is4() || errors.Is(err, unix.EADDRINUSE) { // or else the host has no IPv6
				unpublish(append(ports, port))
				cause, _ := errors.AsType[unix.Errno](err)
				return nil, fmt.Errorf("cannot publish on the host's port %d: %v; choose another with --publish HOSTPORT:%d, or any free one with 0:%[3]d", port.Host, cause, port.Room) //nolint:errorlint // not a fault of the state folder
			}
		}
		ports = append(ports, port)
	}
	return ports, nil
}

func unpublish(ports []Published) {
	for _, port := range ports {
		for _, listener := range port.listeners {
			listener.Close()
		}
	}
}

// publish passes the host's connections into the room.
func publish(ports []Published, session *wire.Session) {
	for _, port := range ports {
		for _, listener := range port.listeners {
			go acceptAll(listener.AcceptTCP, func(conn *net.TCPConn) { splice(session, wire.Opening{Port: port.Room}, conn) })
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

// acceptAll serves each connection until the listener is closed.
func acceptAll[C net.Conn](accept func() (C, error), serve func(C)) {
	for {
		switch conn, err := accept(); {
		case err == nil:
			go serve(conn)
		case errors.Is(err, net.ErrClosed):
			return
		default:
			time.Sleep(10 * time.Millisecond) // out of descriptors, until a connection ends
		}
	}
}
