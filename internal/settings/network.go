package settings

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/gate"
	"github.com/agent-room/room/internal/policy"
)

// parseRules reads one rule, or a preset that stands for several.
func parseRules(r raw) ([]policy.Rule, error) {
	rules, err := policy.ParseRules([]string{r.Text})
	if err != nil {
		return nil, malformed{err}
	}
	return rules, nil
}

// isPreset reports whether a file's rule is a preset.
func isPreset(v Value) bool { return strings.HasPrefix(v.Text, "@") }

// allowMeaning spells the host as the gate reads it, so that a look-alike name shows as one.
func allowMeaning(v Value) string {
	if strings.TrimSpace(v.Text) == policy.Web {
		return "the room can read any public host, and send it the project in an address"
	}
	if isPreset(v) {
		return "the room can reach the routes of the preset " + v.Text
	}
	return "the room can reach, and send the project to, " + config.Canonical(v.Text)
}

func parseConnectTo(r raw) (map[policy.Endpoint]policy.Endpoint, error) {
	return gate.ParseConnectTo([]string{r.Text})
}

// parseNetwork reads a network, or one address as a network of its own.
func parseNetwork(r raw) ([]netip.Prefix, error) {
	if addr, err := netip.ParseAddr(r.Text); err == nil {
		return []netip.Prefix{netip.PrefixFrom(addr, addr.BitLen())}, nil
	}
	prefix, err := netip.ParsePrefix(r.Text)
	if err != nil {
		return nil, malformed{fmt.Errorf("%.80q is no network; write one like 10.0.0.0/8", r.Text)}
	}
	return []netip.Prefix{prefix.Masked()}, nil
}

func parsePort(text string) (port uint16, ok bool) {
	n, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16)
	return uint16(n), err == nil
}

func parseHostPort(r raw) ([]uint16, error) {
	port, ok := parsePort(r.Text)
	if !ok || port == 0 {
		return nil, r.bad("a port from 1 to 65535")
	}
	return []uint16{port}, nil
}

// hostPortRule spells the rule that lets a room reach a port of the host's loopback.
func hostPortRule(port uint16) string { return fmt.Sprintf("%s://localhost:%d", policy.TCP, port) }

func hostPortRules(ports []uint16) ([]policy.Rule, error) {
	var texts []string
	for _, port := range ports {
		texts = append(texts, hostPortRule(port))
	}
	return policy.ParseRules(texts)
}

const mappingSyntax = "PORT or HOSTPORT:PORT; it is published on the host's loopback only"

func parseMapping(text string) (Port, bool) {
	outer, inner, both := strings.Cut(text, ":")
	if !both {
		inner = outer
	}
	host, hostOK := parsePort(outer)
	room, roomOK := parsePort(inner)
	return Port{Host: host, Room: room}, hostOK && roomOK && room != 0
}

// parsePublished reads PORT or HOSTPORT:PORT.
func parsePublished(r raw) ([]Port, error) {
	port, ok := parseMapping(r.Text)
	if !ok {
		return nil, r.bad(mappingSyntax)
	}
	if port.Room == gate.Proxy.Port() {
		return nil, leadsToHost(r.Text, port.Room)
	}
	return []Port{port}, nil
}

func leadsToHost(published string, port uint16) error {
	return fmt.Errorf("--publish %s: in the room, port %d leads to the host; serve on another", published, port)
}

// publishedOn is the slot of a published port: the host's port, unless that is 0 for any free one.
func publishedOn(v Value) string {
	if host, _, _ := strings.Cut(v.Text, ":"); host != "0" {
		return host
	}
	return v.Text
}

// publishedByFlag leaves out a file's mapping for a port of the room's that a flag maps too.
func publishedByFlag(_ Input, flags Settings, v Value) string {
	if v.mistake == nil && slices.ContainsFunc(flags.Publish, func(typed Port) bool { return typed.Room == v.parsed.Publish[0].Room }) {
		return "a flag takes its place"
	}
	return ""
}

// MayMove reports whether a published port is only a file's. A file serves all rooms, so another may have taken the port.
func (s Settings) MayMove(port Port) bool {
	return !slices.ContainsFunc(s.Sources.holding(keyPublish), func(v Value) bool { return v.Origin == FromFlag && v.parsed.Publish[0] == port })
}

// ParsePorts reads what a room of a stack is asked to publish, each as PORT or HOSTPORT:PORT.
func ParsePorts(stack policy.Stack, texts []string) ([]Port, error) {
	var ports []Port
	for _, text := range texts {
		port, ok := parseMapping(text)
		if !ok {
			return nil, fmt.Errorf("bad port %.80q; give %s", text, mappingSyntax)
		}
		if err := refusePort(stack, Value{}); err != nil {
			return nil, err
		}
		ports = append(ports, port)
	}
	return ports, nil
}

// distinctPorts returns the published ports without repeats. It refuses those that collide with each other or with HostPorts.
func distinctPorts(s Settings) ([]Port, error) {
	var ports []Port
	for _, v := range s.Sources.holding(keyPublish) {
		port := v.parsed.Publish[0]
		same := slices.IndexFunc(ports, func(other Port) bool { return other.Host == port.Host && port.Host != 0 })
		switch {
		case slices.Contains(s.HostPorts, port.Room):
			return nil, leadsToHost(v.Text, port.Room)
		case same < 0:
			ports = append(ports, port)
		case ports[same] != port:
			return nil, fmt.Errorf("--publish gives the host's port %d twice; choose another for one, as in --publish 0:%d", port.Host, port.Room)
		}
	}
	return ports, nil
}
