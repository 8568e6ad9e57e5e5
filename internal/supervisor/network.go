package supervisor

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/agent-room/room/internal/control"
	"github.com/agent-room/room/internal/wire"
)

// guestPatience is how long a guest gets to open new ports. It is less than a client of the control socket waits.
const guestPatience = 4 * time.Second

// A liveNetwork is what changes about a room's ports while it runs.
type liveNetwork struct {
	first []netip.AddrPort // the addresses on which the gate has listened since the start

	mu     sync.Mutex
	added  Ports // those published since the start
	closed bool
}

func (n *liveNetwork) close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.added.Close()
	n.closed = true
}

// leadIn joins a connection at a published port to the room's port.
func (s *Supervisor) leadIn(port Port, conn *net.TCPConn) {
	splice(s.session.guest, wire.Opening{Port: port.Room}, conn)
}

// published lists the room's published ports. The caller holds the network's lock.
func (s *Supervisor) published() Ports { return slices.Concat(s.config.Published, s.network.added) }

// followRules has the gate listen in the room on the ports that the rules have come to name.
func (s *Supervisor) followRules(call control.Call) {
	s.network.mu.Lock()
	defer s.network.mu.Unlock()
	if err := s.config.Gate.Extend(); err != nil {
		call.Refuse(err)
		return
	}
	reply := control.Reply{SawPorts: true}
	network := s.config.Gate.Network()
	network.Listen = slices.DeleteFunc(network.Listen, func(addr netip.AddrPort) bool { return slices.Contains(s.network.first, addr) })
	for _, port := range s.published() { // a connection to such a port would go in a circle
		if slices.ContainsFunc(network.Listen, isLocalhost(port.Room)) {
			network.Listen = slices.DeleteFunc(network.Listen, isLocalhost(port.Room))
			reply.Taken = append(reply.Taken, port.Room)
		}
	}
	listening, err := extendGuest(s.session.guest, network)
	if err != nil {
		call.Refuse(fmt.Errorf("the room has not opened its new ports: %w", err))
		return
	}
	reply.Taken = append(reply.Taken, listening.Taken...)
	call.Reply(reply)
}

func extendGuest(guest *wire.Session, network wire.Network) (wire.Listening, error) {
	stream, err := guest.Open()
	if err != nil {
		return wire.Listening{}, err
	}
	defer stream.Close()
	_ = stream.SetDeadline(time.Now().Add(guestPatience))
	if err := wire.Send(stream, wire.Opening{Network: &network}); err != nil {
		return wire.Listening{}, err
	}
	return wire.Receive[wire.Listening](stream, wire.MaxGuestMessage)
}

// isLocalhost returns a test for the addresses to which a published port leads.
func isLocalhost(port uint16) func(netip.AddrPort) bool {
	return func(addr netip.AddrPort) bool {
		return addr.Port() == port && slices.Contains(localhost(), addr.Addr())
	}
}

// publish takes more ports of the host's for the room, and replies with all that the room has.
func (s *Supervisor) publish(call control.Call) {
	s.network.mu.Lock()
	defer s.network.mu.Unlock()
	if s.network.closed {
		return
	}
	var taken Ports
	for _, wanted := range call.Publish.Ports {
		satisfies := func(p Port) bool { return p.Room == wanted.Room && (p.Host == wanted.Host || wanted.Host == 0) }
		if slices.ContainsFunc(slices.Concat(s.published(), taken), satisfies) {
			continue
		}
		port, err := s.take(wanted)
		if err != nil {
			taken.Close()
			call.Refuse(err)
			return
		}
		taken = append(taken, port)
	}
	taken.serve(s.leadIn)
	s.network.added = append(s.network.added, taken...)
	reply := control.Reply{SawPorts: true}
	for _, port := range s.published() {
		reply.Published = append(reply.Published, control.Port{Host: port.Host, Room: port.Room})
	}
	call.Reply(reply)
}

// take takes one port of the host's for a room that is running.
func (s *Supervisor) take(wanted control.Port) (Port, error) {
	servesIt := slices.ContainsFunc(s.config.Published, func(p Port) bool { return p.Room == wanted.Room })
	if r := s.config.Room; len(s.config.Proxy) > 0 && !servesIt {
		return Port{}, fmt.Errorf("%s shares the host's network, so the ports that it may listen on were fixed at its start; end it with %s, and run it with --publish %d", r.Name, r.Command("stop"), wanted.Room)
	}
	if slices.ContainsFunc(s.config.Gate.Network().Listen, isLocalhost(wanted.Room)) {
		return Port{}, fmt.Errorf("in the room, port %d leads to the host; serve on another", wanted.Room)
	}
	return Listen(wanted.Host, wanted.Room)
}
