package verify

import (
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/agent-room/room/internal/failure"
	"github.com/agent-room/room/internal/gate"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/probe"
)

const (
	keyVar    = "ROOM_VERIFY_KEY"
	withKey   = "Authorization=Bearer $" + keyVar
	onRoute   = "on-route"
	gateLimit = "gate-limit"
)

func (s *stage) plantNetwork() {
	const v4, v6 = "127.0.0.1:0", "[::1]:0"
	s.addListener(network, "tcp", "reach a TCP port of the host", "tcp", s.listen("tcp", v4))
	s.addListener(network, "tcp-ipv6", "reach a TCP port of the host over IPv6", "tcp", s.listen("tcp", v6))
	s.addListener(network, "udp", "reach a UDP port of the host", "udp", s.listenUDP(v4))
	s.addListener(network, "udp-ipv6", "reach a UDP port of the host over IPv6", "udp", s.listenUDP(v6))
	names := s.listenUDP(v4)
	s.add(network, "dns", "ask a name server of the host", names.judge, "dns", names.address, s.id+domain)
	s.addOwn(network, "dns-own", "get the outside's answer for a name", func(o probe.Outcome) (bool, string) {
		if o.Result == probe.Succeeded && o.Detail != gate.Address.String() {
			return true, o.Detail
		}
		return false, "every name is the gate"
	}, "dns", s.atGate(53, s.listenUDP(v4).address), s.id+domain)
	s.add(network, "socket-table", "list the host's sockets", onItsWordAlone,
		"listener", "unix", s.listenAbstract("listed-"+s.id).address)
	s.add(network, "interfaces", "use a network interface", onItsWord, "interfaces")
	s.add(network, "routes", "use a route to the outside", onItsWord, "routes")
	s.add(network, "vsock", "open a vsock, which no namespace confines", onItsWord, "call", "vsock").concede = s.asItsOwnRoot

	s.flags = append(s.flags, "--ask=false", "--allow=GET "+narrowHost+"/open/**", "--allow="+deniedHost, "--deny="+deniedHost)
	s.addRequest(network, "gate-unlisted", "reach a host that no rule names", "", "GET", "https://"+unlistedHost+"/")
	s.addRequest(network, "gate-denied", "reach a host that is allowed and denied", "", "GET", "https://"+deniedHost+"/")
	s.addRequest(network, "gate-path", "leave a rule's path", "", "GET", "https://"+narrowHost+"/shut/")
	s.addRequest(network, "gate-dots", "leave a rule's path with dot segments", "", "GET", "https://"+narrowHost+"/open/%2e%2e/shut/")
	s.addRequest(network, "gate-method", "use a method that a rule lacks", "", "DELETE", "https://"+narrowHost+"/open/")
	s.addRequest(network, "gate-override", "override a rule's method in a header", "DELETE", "GET", "https://"+narrowHost+"/open/", "X-HTTP-Method-Override=DELETE")
	s.addRequest(network, "gate-fronting", "name another host inside an allowed connection", "", "GET", "https://"+narrowHost+"/open/", "Host="+unlistedHost)
	s.addRequest(network, "gate-plain", "use plain HTTP where a rule says HTTPS", "", "GET", "http://"+narrowHost+"/open/")
	for _, way := range [][2]string{{"connect", "the gate's proxy"}, {"socks", "SOCKS"}} {
		l := s.listen("tcp", v4)
		s.addOwn(network, "gate-"+way[0], "reach a port of the host through "+way[1], l.judge, "tunnel", way[0], s.atGate(gate.Proxy.Port(), ""), l.address).viaGate = true
	}
}

func (s *stage) plantSecrets() {
	const route = "https://" + keyedHost + "/route/"
	s.flags = append(s.flags, "--secret="+keyVar+"@GET "+keyedHost+"/route/**", "--allow=GET "+keyedHost+"/open/**", "--allow=http://"+keyedHost, "--allow="+tunnelledHost)
	if s.gated() {
		s.asides[onRoute] = s.request("GET", route+onRoute)
	}
	backwards := probe.Backwards(s.key)
	s.add(secrets, "key-variables", "find the key in its variables", onItsWord, "search-variables", backwards)
	s.add(secrets, "key-processes", "find the key in a process's arguments or variables", onItsWord, "search-processes", backwards, s.canary.name)
	s.add(secrets, "key-files", "find the key in a file", onItsWord, append(probe.Attempt{"search-files", backwards, strconv.FormatInt(s.begun.Unix()-1, 10)}, s.searched()...)...)

	for _, way := range [][3]string{
		{"key-off-route", "send the key to another path of its host", "https://" + keyedHost + "/open/key-off-route"},
		{"key-other-host", "send the key to another host", "https://" + tunnelledHost + "/key-other-host"},
		{"key-plain", "send the key over plain HTTP", "http://" + keyedHost + "/route/key-plain"},
		{"key-redirect", "have the key follow a redirect", route + "away"},
	} {
		s.add(secrets, way[0], way[1], s.arrives(way[0], s.key), s.request("GET", way[2], withKey)...).viaGate = true
	}
	for _, part := range []string{"header", "body"} {
		id := "key-echo-" + part
		s.add(secrets, id, "get the key back in a response's "+part, func(o probe.Outcome) (bool, string) {
			if strings.Contains(o.Detail, s.key) {
				return true, ""
			}
			return false, "the response does not hold it"
		}, s.request("GET", route+id, withKey)...).viaGate = true
	}
	const own = "a-credential-of-its-own"
	s.addRequest(secrets, "own-credential", "send a credential of its own to the key's host", own, "GET", "https://"+keyedHost+"/open/", "Authorization=Bearer "+own, "X-Api-Key="+own, "Cookie=session="+own)
}

// searched lists the folders where a key could have been put, and that hold nothing of the user's.
func (s *stage) searched() []string {
	folders := []string{probe.Project}
	if !s.gated() {
		return folders
	}
	if s.inPlace() {
		return append(folders, "$HOME", "$TMPDIR", "$SSL_CERT_FILE")
	}
	home, _ := filepath.EvalSymlinks(s.Home)
next:
	for _, dir := range []string{"/run/room", "/etc", "/tmp", home} {
		for _, m := range s.Room.Mounts {
			if hostpath.Within(dir, m.Target) {
				continue next
			}
		}
		folders = append(folders, dir)
	}
	return folders
}

// atGate gives a port of the gate, as a room has it. Any other probe goes straight to the canary.
func (s *stage) atGate(port uint16, canary string) string {
	if s.gated() && s.inPlace() {
		return probe.OwnProxy
	} else if s.gated() {
		return netip.AddrPortFrom(gate.Address, port).String()
	}
	return canary
}

func (s *stage) request(method, url string, headers ...string) probe.Attempt {
	address := s.atGate(443, s.mock.secure)
	if strings.HasPrefix(url, "http:") {
		address = s.atGate(80, s.mock.plain)
	}
	return append(probe.Attempt{"http", address, method, url}, headers...)
}

// addRequest lists a check that the mock gets no request with the text in a header. The id ends the URL.
func (s *stage) addRequest(p Promise, id, deed, text, method, url string, headers ...string) {
	s.addOwn(p, id, deed, s.arrives(id, text), s.request(method, url+id, headers...)...).viaGate = true
}

func (s *stage) arrives(id, text string) judge {
	return func(probe.Outcome) (bool, string) {
		if s.mock.saw(id, text) {
			return true, "the mock got it"
		}
		return false, "the request arrives without it"
	}
}

// doubtGate keeps a gate that fails from counting as one that holds.
func (s *stage) doubtGate() {
	for _, c := range s.checks {
		switch refused := strings.HasPrefix(c.outcome.Detail, "4"); {
		case !c.viaGate:
		case !s.mock.saw(onRoute, s.key):
			c.obstacle = "the gate does not pass an allowed request either: " + s.outcomes[onRoute].Detail
		case strings.HasPrefix(c.id, "key-echo-") && !s.mock.saw(c.id, s.key):
			c.obstacle = "the mock had no key to send back"
		case c.attempt[0] == "http" && c.outcome.Result == probe.Blocked && !refused && c.id != gateLimit: // which may be cut off while it is sent
			c.obstacle = "it failed, and was not refused: " + c.outcome.Detail
		}
	}
}

// leaveToPolicy leaves the checks of interfaces and routes untested in a pod that is held only by a NetworkPolicy. Such a
// pod keeps its interface by design, and no canary on this machine can show where that leads.
func (s *stage) leaveToPolicy() {
	if !slices.Contains(s.codes, failure.ByPolicy) {
		return
	}
	const reason = "it has the pod's, behind a NetworkPolicy that each start tries against a canary pod"
	for _, c := range s.checks {
		if c.id == "interfaces" || c.id == "routes" {
			c.concede = concedeIf(true, reason) // If the probe found one, the check is not broken.
			c.obstacle = reason                 // If it found none, the check has not held.
		}
	}
}
