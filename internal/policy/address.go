package policy

import (
	"net/netip"
	"slices"
)

// Ranges from IANA's special-purpose registries that are not the public internet. The standard
// library's predicates miss several, such as carrier-grade NAT, where some clouds keep their metadata.
var special = prefixes(
	"0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12",
	"192.0.0.0/24", "192.0.2.0/24", "192.88.99.0/24", "192.168.0.0/16", "198.18.0.0/15",
	"198.51.100.0/24", "203.0.113.0/24", "224.0.0.0/3",
	"168.63.129.16/32", // Azure's agent, on a public number
	"2001::/23", "2001:db8::/32", "2002::/16", "3fff::/20",
)

// Where a machine's own services and its cloud's credentials are. A wide private network does not open them by the way.
var sensitive = prefixes("0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "100.100.100.200/32", "168.63.129.16/32", "192.0.0.192/32",
	"::/127", "fe80::/10", "fd00:ec2::/32", "fd20:ce::/32", "64:ff9b::/32", "2002::/16")

var (
	globalIPv6 = netip.MustParsePrefix("2000::/3")
	nat64      = netip.MustParsePrefix("64:ff9b::/96")
)

func prefixes(texts ...string) []netip.Prefix {
	list := make([]netip.Prefix, len(texts))
	for i, text := range texts {
		list[i] = netip.MustParsePrefix(text)
	}
	return list
}

// Public reports whether addr is on the internet and is none of this machine's own.
func Public(addr netip.Addr, own []netip.Addr) bool {
	addr = addr.Unmap()
	if nat64.Contains(addr) {
		addr = netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	return (addr.Is4() || globalIPv6.Contains(addr)) && !slices.Contains(own, addr) &&
		!slices.ContainsFunc(special, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// InNetworks reports whether one of the policy's private networks opens addr, on a machine that has the addresses own.
func (p Policy) InNetworks(addr netip.Addr, own []netip.Addr) bool {
	return slices.ContainsFunc(p.Networks, func(network netip.Prefix) bool {
		byTheWay := slices.ContainsFunc(sensitive, func(s netip.Prefix) bool { return s.Contains(addr) && network.Bits() < s.Bits() }) ||
			slices.Contains(own, addr) && !addr.IsLoopback() && !network.IsSingleIP()
		return network.Contains(addr) && !byTheWay
	})
}
