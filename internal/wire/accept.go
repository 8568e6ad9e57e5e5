package wire

import (
	"errors"
	"net"
	"time"
)

// AcceptAll serves each connection of a listener in a goroutine of its own, until the listener is closed.
func AcceptAll[C net.Conn](accept func() (C, error), serve func(C)) {
	for {
		switch conn, err := accept(); {
		case err == nil:
			go serve(conn)
		case errors.Is(err, net.ErrClosed):
			return
		default:
			time.Sleep(10 * time.Millisecond) // the process is out of descriptors until a connection ends
		}
	}
}
