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

// beginRoots does in the background what the roots need, since each part takes half a millisecond.
func (p *plan) beginRoots() {
	p.hostRoots, p.authority = inBackground(gate.HostRoots), inBackground(gate.NewAuthority)
}

// finishRoots does the rest likewise, once the toolchains are known.
func (p *plan) finishRoots() func() (roots, error) {
	return inBackground(func() (made roots, err error) {
		if made.authority, err = p.authority(); err != nil {
			return made, err
		}
		if made.bundle = made.authority.Bundle(p.upstream.Roots); len(p.tools.TrustStores) > 0 {
			made.javaStore = toolchain.JavaTrustStore(made.bundle)
		}
		return made, nil
	})
}

func inBackground[T any](f func() (T, error)) func() (T, error) {
	get := sync.OnceValues(f)
	go func() { _, _ = get() }() // the caller gets both
	return get
}
