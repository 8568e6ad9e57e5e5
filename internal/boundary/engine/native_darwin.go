package engine

import (
	"errors"
	"net"
)

// On macOS an engine runs its containers in a virtual machine, so no Run is Native.

func (*Run) configureNamespaces() error { return errors.ErrUnsupported }

func (*Run) receiveListeners(listeners chan<- *net.TCPListener) { close(listeners) }

// identifySources has nothing to compare, since a container is under another kernel.
func (r *Run) identifySources() (map[string]fileID, error) { return map[string]fileID{}, nil }
