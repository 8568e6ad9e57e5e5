package room

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/plan"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/rootfs"
	"github.com/agent-room/room/internal/settings"
	"github.com/agent-room/room/internal/supervisor"
)

// A proxy is where a room with no network of its own reaches the gate. Other rooms have the zero value.
type proxy struct {
	rootfs.Proxy
	ports supervisor.Ports
}

// openProxy takes a port of the host's loopback for the gate, and leaves the room those that it is to listen on itself.
func openProxy(p plan.Plan, published supervisor.Ports) (proxy, error) {
	if !p.Traits.InPlace {
		return proxy{}, nil
	}
	for i, port := range published {
		if port.Host == port.Room {
			port.Close()
			published[i].Listeners = nil
		}
	}
	for _, port := range published {
		// The room may connect there, so it must be nobody else's. A listener on all addresses does not keep one from loopback.
		for _, address := range []string{"127.0.0.1", "::1", ""} {
			free, err := net.Listen("tcp", net.JoinHostPort(address, fmt.Sprint(port.Room)))
			if err == nil {
				free.Close()
			} else if address != "::1" || errors.Is(err, unix.EADDRINUSE) {
				return proxy{}, fmt.Errorf("the seatbelt boundary shares the host's ports, and %d is not free; have the room serve on another", port.Room)
			}
		}
	}
	for range 5 { // the port that IPv4 gives may be taken on IPv6
		if ports, err := listen([]settings.Port{{}}); err == nil {
			return proxy{rootfs.Proxy{Port: ports[0].Host, Password: rand.Text()}, ports}, nil
		}
	}
	return proxy{}, errors.New("the gate cannot listen on the host's loopback; check that it is up, and start room outside any sandbox")
}

// inPlaceNotes say how the run's ports and raw rules differ from those of a room with a network of its own.
func inPlaceNotes(p plan.Plan) (notes []boundary.Note) {
	if !p.Traits.InPlace {
		return nil
	}
	for _, port := range p.Settings.Publish {
		notes = append(notes, boundary.Note{Text: fmt.Sprintf("the room listens on the host's own port %d, past the gate: if it listens on all addresses, your network can reach it", port.Room)})
	}
	if slices.ContainsFunc(p.Policy.Allow, func(rule policy.Rule) bool { return rule.Scheme == policy.TCP }) {
		notes = append(notes, boundary.Note{Text: "behind Seatbelt, tcp:// rules and --host-port work only through the proxy: by CONNECT, or by SOCKS5 at $ROOM_SOCKS"})
	}
	return notes
}
