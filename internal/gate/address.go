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

// onInternet reports whether addr is public, and no neighbour of a machine with these interfaces. With IPv6, the router and
// the other machines of a home or an office have public addresses too.
func onInternet(addr netip.Addr, interfaces []netip.Prefix) bool {
	isNeighbour := addr.Is6() && slices.ContainsFunc(interfaces, func(own netip.Prefix) bool {
		const subnetBits = 64 // DHCPv6 gives an address without its subnet
		return netip.PrefixFrom(own.Addr(), min(own.Bits(), subnetBits)).Contains(addr)
	})
	return !isNeighbour && policy.Public(addr, addressesOf(interfaces))
}

// ownInterfaces gives each address of this machine, with the length of its subnet's prefix.
func ownInterfaces() (interfaces []netip.Prefix, err error) {
	networks, err := net.InterfaceAddrs()
	for _, network := range networks {
		if prefix, err := netip.ParsePrefix(network.String()); err == nil {
			interfaces = append(interfaces, prefix)
		}
	}
	return interfaces, err
}

func ownAddresses() ([]netip.Addr, error) {
	interfaces, err := ownInterfaces()
	return addressesOf(interfaces), err
}

func addressesOf(interfaces []netip.Prefix) (own []netip.Addr) {
	for _, prefix := range interfaces {
		own = append(own, prefix.Addr().Unmap())
	}
	return own
}
