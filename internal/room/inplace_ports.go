package room

import (
	"crypto/rand"
	"errors"
	"slices"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/inplace"
	"github.com/agent-room/room/internal/plan"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/settings"
	"github.com/agent-room/room/internal/supervisor"
)

// A proxy is where a room with no network of its own reaches the gate. Other rooms have the zero value.
type proxy struct {
	inplace.Proxy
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
		if err := inplace.CheckFree(port.Room); err != nil {
			return proxy{}, err
		}
	}
	for range 5 { // the port that IPv4 gives may be taken on IPv6
		if ports, err := listen([]settings.Port{{}}); err == nil {
			return proxy{inplace.Proxy{Port: ports[0].Host, Password: rand.Text()}, ports}, nil
		}
	}
	return proxy{}, errors.New("the gate cannot listen on the host's loopback; check that it is up, and start room outside any sandbox")
}

// inPlaceNotes say how the run's ports and raw rules differ from those of a room with a network of its own.
func inPlaceNotes(p plan.Plan) []boundary.Note {
	if !p.Traits.InPlace {
		return nil
	}
	var served []uint16
	for _, port := range p.Settings.Publish {
		served = append(served, port.Room)
	}
	return inplace.Notes(served, slices.ContainsFunc(p.Policy.Allow, func(rule policy.Rule) bool { return rule.Scheme == policy.TCP }))
}
