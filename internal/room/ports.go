package room

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agent-room/room/internal/gate"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/supervisor"
)

// A Published is a port of the room's that the host's loopback leads to.
type Published struct {
	Host uint16 `json:"host"`
	Room uint16 `json:"room"`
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

// listen takes the host's ports.
func listen(wanted []Published) (supervisor.Ports, error) {
	var ports supervisor.Ports
	for _, w := range wanted {
		port, err := supervisor.Listen(w.Host, w.Room)
		if err != nil {
			ports.Close()
			return nil, err
		}
		ports = append(ports, port)
	}
	return ports, nil
}
