package rootfs

import (
	"sync"

	"github.com/agent-room/room/internal/gate"
	"github.com/agent-room/room/internal/plan"
	"github.com/agent-room/room/internal/toolchain"
)

// Roots are the certificates that the programs of one run trust.
type Roots struct {
	Host      []byte          // the host's, in PEM, with which the gate checks servers
	Authority *gate.Authority // the run's own, with which the gate signs
	bundle    []byte          // both, in PEM
	javaStore []byte          // both, in Java's format, if the room has a JDK
}

// PendingRoots are being read and made in the background. Each part takes half a millisecond, which every start would pay.
type PendingRoots struct {
	host      func() ([]byte, error)
	authority func() (*gate.Authority, error)
}

// BeginRoots begins the parts that need no plan.
func BeginRoots() PendingRoots {
	return PendingRoots{host: inBackground(gate.HostRoots), authority: inBackground(gate.NewAuthority)}
}

// For begins the rest, and returns a function that waits for the result. It fails at once if the host's roots cannot be read.
func (pending PendingRoots) For(p plan.Plan) (wait func() (Roots, error), err error) {
	host, err := pending.host()
	if err != nil {
		return nil, err
	}
	return inBackground(func() (Roots, error) {
		authority, err := pending.authority()
		if err != nil {
			return Roots{}, err
		}
		roots := Roots{Host: host, Authority: authority, bundle: authority.Bundle(host)}
		if len(p.Tools.TrustStores) > 0 {
			roots.javaStore = toolchain.JavaTrustStore(roots.bundle)
		}
		return roots, nil
	}), nil
}

// inBackground starts f, and returns a function that waits for its results.
func inBackground[T any](f func() (T, error)) func() (T, error) {
	wait := sync.OnceValues(f)
	go func() { _, _ = wait() }()
	return wait
}
