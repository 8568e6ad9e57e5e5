package room

import (
	"github.com/agent-room/room/internal/settings"
	"github.com/agent-room/room/internal/supervisor"
)

// listen takes the host's ports.
func listen(wanted []settings.Port) (supervisor.Ports, error) {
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
