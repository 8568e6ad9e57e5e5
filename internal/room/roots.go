package room

import (
	"sync"

	"github.com/agent-room/room/internal/gate"
	"github.com/agent-room/room/internal/toolchain"
)

// roots are what the programs of one run trust.
type roots struct {
	authority *gate.Authority
	bundle    []byte
	javaStore []byte // the same, if the room has a JDK
}

// makeRoots does that in the background, while the workspace is synced.
func (p *plan) makeRoots() func() (roots, error) {
	hostRoots, hasJava := p.upstream.Roots, len(p.tools.TrustStores) > 0
	get := sync.OnceValues(func() (made roots, err error) {
		if made.authority, err = gate.NewAuthority(); err != nil {
			return made, err
		}
		if made.bundle = made.authority.Bundle(hostRoots); hasJava {
			made.javaStore = toolchain.JavaTrustStore(made.bundle)
		}
		return made, nil
	})
	go func() { _, _ = get() }() // the caller gets both
	return get
}
