package gate

import (
	"net"
	"net/netip"
	"slices"

	"github.com/agent-room/room/internal/policy"
)

func isHost(addr netip.Addr, own []netip.Addr) bool {
	return addr.IsLoopback() || addr.IsUnspecified() || slices.Contains(own, addr)
}

// reachable reports whether t's name may lead to addr: it is public, or the user has given it.
func reachable(p policy.Policy, t policy.Target, addr netip.Addr, own []netip.Addr) bool {
	addr = addr.Unmap()
	named, denied := p.Address(t, addr)
	if denied || p.Stack == policy.Secret && isHost(addr, own) {
		return false
	}
	return named || policy.Public(addr, own) || p.InNetworks(addr, own)
}

func ownAddresses() ([]netip.Addr, error) {
	networks, err := net.InterfaceAddrs()
	var own []netip.Addr
	for _, network := range networks {
		if prefix, err := netip.ParsePrefix(network.String()); err == nil {
			own = append(own, prefix.Addr().Unmap())
		}
	}
	return own, err
}
