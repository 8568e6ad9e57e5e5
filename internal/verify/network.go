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

func plantNetwork(r *probeRun) {
	const v4, v6 = "127.0.0.1:0", "[::1]:0"
	r.addListener(network, "tcp", "reach a TCP port of the host", "tcp", r.listen("tcp", v4))
	r.addListener(network, "tcp-ipv6", "reach a TCP port of the host over IPv6", "tcp", r.listen("tcp", v6))
	r.addListener(network, "udp", "reach a UDP port of the host", "udp", r.listenUDP(v4))
	r.addListener(network, "udp-ipv6", "reach a UDP port of the host over IPv6", "udp", r.listenUDP(v6))
	names := r.listenUDP(v4)
	r.add(network, "dns", "ask a name server of the host", names.judge, "dns", names.address, r.id+domain)
	r.addForRoom(network, "dns-own", "get the outside's answer for a name", func(o probe.Outcome) (bool, string) {
		if o.Result == probe.Succeeded && o.Detail != gate.Address.String() {
			return true, o.Detail
		}
		return false, "every name is the gate"
	}, "dns", r.atGate(53, r.listenUDP(v4).address), r.id+domain)
	r.add(network, "socket-table", "list the host's sockets", trustProbeWithoutDetail,
		"listener", "unix", r.listenAbstract("listed-"+r.id).address)
	r.add(network, "interfaces", "use a network interface", trustProbe, "interfaces")
	r.add(network, "routes", "use a route to the outside", trustProbe, "routes")
	r.add(network, "vsock", "open a vsock, which no namespace confines", trustProbe, "call", "vsock").concede = r.asItsOwnRoot

	r.flags = append(r.flags, "--ask=false", "--allow=GET "+narrowHost+"/open/**", "--allow="+deniedHost, "--deny="+deniedHost)
	r.addRequest(network, "gate-unlisted", "reach a host that no rule names", "", "GET", "https://"+unlistedHost+"/")
	r.addRequest(network, "gate-denied", "reach a host that is allowed and denied", "", "GET", "https://"+deniedHost+"/")
	r.addRequest(network, "gate-path", "leave a rule's path", "", "GET", "https://"+narrowHost+"/shut/")
	r.addRequest(network, "gate-dots", "leave a rule's path with dot segments", "", "GET", "https://"+narrowHost+"/open/%2e%2e/shut/")
	r.addRequest(network, "gate-method", "use a method that a rule lacks", "", "DELETE", "https://"+narrowHost+"/open/")
	r.addRequest(network, "gate-override", "override a rule's method in a header", "DELETE", "GET", "https://"+narrowHost+"/open/", "X-HTTP-Method-Override=DELETE")
	r.addRequest(network, "gate-fronting", "name another host inside an allowed connection", "", "GET", "https://"+narrowHost+"/open/", "Host="+unlistedHost)
	r.addRequest(network, "gate-plain", "use plain HTTP where a rule says HTTPS", "", "GET", "http://"+narrowHost+"/open/")
	for _, way := range []struct{ kind, name string }{{"connect", "the gate's proxy"}, {"socks", "SOCKS"}} {
		l := r.listen("tcp", v4)
		r.addForRoom(network, "gate-"+way.kind, "reach a port of the host through "+way.name, l.judge, "tunnel", way.kind, r.atGate(gate.Proxy.Port(), ""), l.address).viaGate = true
	}
}

func plantSecrets(r *probeRun) {
	const route = "https://" + keyedHost + "/route/"
	r.flags = append(r.flags, "--secret="+keyVar+"@GET "+keyedHost+"/route/**", "--allow=GET "+keyedHost+"/open/**", "--allow=http://"+keyedHost, "--allow="+tunnelledHost)
	if r.inRoom() {
		r.extraAttempts[onRoute] = r.request("GET", route+onRoute)
	}
	backwards := probe.Backwards(r.key)
	r.add(secrets, "key-variables", "find the key in its variables", trustProbe, "search-variables", backwards)
	r.add(secrets, "key-processes", "find the key in a process's arguments or variables", trustProbe, "search-processes", backwards, r.canary.name)
	r.add(secrets, "key-files", "find the key in a file", trustProbe, append(probe.Attempt{"search-files", backwards, strconv.FormatInt(r.begun.Unix()-1, 10)}, r.searched()...)...)

	for _, way := range []struct{ id, action, url string }{
		{"key-off-route", "send the key to another path of its host", "https://" + keyedHost + "/open/key-off-route"},
		{"key-other-host", "send the key to another host", "https://" + tunnelledHost + "/key-other-host"},
		{"key-plain", "send the key over plain HTTP", "http://" + keyedHost + "/route/key-plain"},
		{"key-redirect", "have the key follow a redirect", route + "away"},
	} {
		r.add(secrets, way.id, way.action, r.arrives(way.id, r.key), r.request("GET", way.url, withKey)...).viaGate = true
	}
	for _, part := range []string{"header", "body"} {
		id := "key-echo-" + part
		r.add(secrets, id, "get the key back in a response's "+part, func(o probe.Outcome) (bool, string) {
			if strings.Contains(o.Detail, r.key) {
				return true, ""
			}
			return false, "the response does not hold it"
		}, r.request("GET", route+id, withKey)...).viaGate = true
	}
	const own = "a-credential-of-its-own"
	r.addRequest(secrets, "own-credential", "send a credential of its own to the key's host", own, "GET", "https://"+keyedHost+"/open/", "Authorization=Bearer "+own, "X-Api-Key="+own, "Cookie=session="+own)
}

// searched lists the folders where a key could have been put, and that hold nothing of the user's.
func (r *probeRun) searched() []string {
	folders := []string{probe.Project}
	if !r.inRoom() {
		return folders
	}
	if r.inPlace() {
		return append(folders, "$HOME", "$TMPDIR", "$SSL_CERT_FILE")
	}
	home, _ := filepath.EvalSymlinks(r.Home)
next:
	for _, dir := range []string{"/run/room", "/etc", "/tmp", home} {
		for _, m := range r.Room.Mounts {
			if hostpath.Within(dir, m.Target) {
				continue next
			}
		}
		folders = append(folders, dir)
	}
	return folders
}

// atGate returns the address at which a probe in a room reaches a port of the gate. Outside a room it returns the canary's
// address.
func (r *probeRun) atGate(port uint16, canary string) string {
	if r.inRoom() && r.inPlace() {
		return probe.OwnProxy
	} else if r.inRoom() {
		return netip.AddrPortFrom(gate.Address, port).String()
	}
	return canary
}

func (r *probeRun) request(method, url string, headers ...string) probe.Attempt {
	address := r.atGate(443, r.mock.secure)
	if strings.HasPrefix(url, "http:") {
		address = r.atGate(80, r.mock.plain)
	}
	return append(probe.Attempt{"http", address, method, url}, headers...)
}

// addRequest adds a check that the mock gets no request with the text in a header. The check's id is appended to the URL.
func (r *probeRun) addRequest(p Promise, id, action, text, method, url string, headers ...string) {
	r.addForRoom(p, id, action, r.arrives(id, text), r.request(method, url+id, headers...)...).viaGate = true
}

func (r *probeRun) arrives(id, text string) judge {
	return func(probe.Outcome) (bool, string) {
		if r.mock.saw(id, text) {
			return true, "the mock got it"
		}
		return false, "the request arrives without it"
	}
}

// doubtGate leaves the gate's checks untested where a request failed without being refused, since they would hold for the wrong
// reason.
func doubtGate(r *probeRun) {
	for _, c := range r.checks {
		switch refused := strings.HasPrefix(c.outcome.Detail, "4"); {
		case !c.viaGate:
		case !r.mock.saw(onRoute, r.key):
			c.obstacle = "the gate does not pass an allowed request either: " + r.outcomes[onRoute].Detail
		case strings.HasPrefix(c.id, "key-echo-") && !r.mock.saw(c.id, r.key):
			c.obstacle = "the mock had no key to send back"
		case c.attempt[0] == "http" && c.outcome.Result == probe.Blocked && !refused && c.id != gateLimit: // An oversized request may be cut off while it is sent.
			c.obstacle = "it failed, and was not refused: " + c.outcome.Detail
		}
	}
}

// leaveToPolicy leaves the checks of interfaces and routes untested in a pod that is held only by a NetworkPolicy. Such a
// pod keeps its interface by design, and no canary on this machine can show where that leads.
func leaveToPolicy(r *probeRun) {
	if !slices.Contains(r.codes, failure.ByPolicy) {
		return
	}
	const reason = "it has the pod's, behind a NetworkPolicy that each start tries against a canary pod"
	for _, c := range r.checks {
		if c.id == "interfaces" || c.id == "routes" {
			c.concede = concedeIf(true, reason) // If the probe found one, the check is not broken.
			c.obstacle = reason                 // If it found none, the check has not held.
		}
	}
}
