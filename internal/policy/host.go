package policy

import (
	"errors"
	"net/netip"
	"strconv"
	"strings"

	"golang.org/x/net/idna"
)

// A Host is a name or address in its one canonical spelling. Rules, decisions, certificates and the
// resolver all take this form, so that no two of them can read a name differently.
type Host string

var (
	// Underscores and doubled hyphens occur in real names, so the characters are checked afterwards.
	names = idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.CheckHyphens(false), idna.BidiRule())

	errHost = errors.New("is not a host name or address")
	errPort = errors.New("is not a port from 1 to 65535")
)

// ParseHost folds case, a trailing dot, Unicode and the spellings of an IP address.
func ParseHost(s string) (Host, error) {
	const maxName, maxLabel = 253, 63
	if len(s) > 4*maxName {
		return "", errHost
	}
	literal := s
	if strings.HasPrefix(s, "[") && strings.HasSuffix(s, "]") {
		literal = s[1 : len(s)-1]
	}
	if addr, err := netip.ParseAddr(literal); err == nil && addr.Zone() == "" {
		return Host(addr.Unmap().String()), nil
	}
	name, err := names.ToASCII(s)
	name = strings.TrimSuffix(name, ".")
	if err != nil || len(name) > maxName {
		return "", errHost
	}
	// The result must be a fixed point: a second reading may not give another name.
	if again, err := names.ToASCII(name); err != nil || again != name {
		return "", errHost
	}
	labels := strings.Split(name, ".")
	for _, label := range labels {
		if label == "" || len(label) > maxLabel || label[0] == '-' || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
			return "", errHost
		}
	}
	// Some resolvers read 127.1 and 0x7f000001 as addresses.
	if last := labels[len(labels)-1]; strings.Trim(last, "0123456789") == "" || strings.HasPrefix(last, "0x") {
		return "", errHost
	}
	return Host(name), nil
}

// Addr returns the address that h spells out, if it does. "localhost" counts.
func (h Host) Addr() (netip.Addr, bool) {
	if h == "localhost" {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1}), true
	}
	addr, err := netip.ParseAddr(string(h))
	return addr, err == nil
}

// withPort gives HOST:PORT, or HOST alone for port 0.
func (h Host) withPort(port uint16) string {
	s := string(h)
	if strings.Contains(s, ":") {
		s = "[" + s + "]"
	}
	if port == 0 {
		return s
	}
	return s + ":" + strconv.Itoa(int(port))
}

// An Endpoint is where a connection goes.
type Endpoint struct {
	Host Host
	Port uint16
}

func (e Endpoint) String() string { return e.Host.withPort(e.Port) }

// ParseEndpoint reads HOST[:PORT], with an IPv6 address in brackets.
func ParseEndpoint(s string, defaultPort uint16) (Endpoint, error) {
	e, host := Endpoint{Port: defaultPort}, s
	if i := strings.LastIndexByte(s, ':'); i > strings.LastIndexByte(s, ']') {
		port, err := strconv.ParseUint(s[i+1:], 10, 16)
		if err != nil || port == 0 {
			return Endpoint{}, quoted(s[i+1:], errPort)
		}
		e.Port, host = uint16(port), s[:i]
	}
	var err error
	if e.Host, err = ParseHost(host); err != nil || strings.Contains(host, ":") && host[0] != '[' {
		return Endpoint{}, quoted(host, errHost)
	}
	return e, nil
}

func quoted(value string, problem error) error {
	return errors.New(strconv.Quote(value) + " " + problem.Error())
}
