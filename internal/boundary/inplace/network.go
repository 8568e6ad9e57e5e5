package inplace

import (
	"errors"
	"fmt"
	"net"
	"syscall"

	"github.com/agent-room/room/internal/boundary"
)

// A Proxy is where the room reaches the gate, on the host's loopback. A room with a network of its own has the zero value.
type Proxy struct {
	Port     uint16
	Password string // which keeps the host's other programs from using the gate
}

// Address returns the proxy as user:password@host:port.
func (p Proxy) Address() string { return fmt.Sprintf("room:%s@127.0.0.1:%d", p.Password, p.Port) }

// CheckFree refuses a port on which the room is to listen, if the host uses it. The room may connect to such a port, so it
// must be nobody else's.
func CheckFree(port uint16) error {
	// A listener on all addresses does not keep another from loopback, so each is tried.
	for _, address := range []string{"127.0.0.1", "::1", ""} {
		listener, err := net.Listen("tcp", net.JoinHostPort(address, fmt.Sprint(port)))
		if err == nil {
			listener.Close()
			continue
		}
		if lacksIPv6 := address == "::1" && !errors.Is(err, syscall.EADDRINUSE); !lacksIPv6 {
			return fmt.Errorf("the seatbelt boundary shares the host's ports, and %d is not free; have the room serve on another", port)
		}
	}
	return nil
}

// Notes say how the ports that the room serves, and any tcp:// rules, differ from those of a room with a network of its own.
func Notes(served []uint16, hasTCPRules bool) (notes []boundary.Note) {
	for _, port := range served {
		text := fmt.Sprintf("the room listens on the host's own port %d, past the gate: if it listens on all addresses, your network can reach it", port)
		notes = append(notes, boundary.Note{Text: text})
	}
	if hasTCPRules {
		notes = append(notes, boundary.Note{Text: "behind Seatbelt, tcp:// rules and --host-port work only through the proxy: by CONNECT, or by SOCKS5 at $ROOM_SOCKS"})
	}
	return notes
}
