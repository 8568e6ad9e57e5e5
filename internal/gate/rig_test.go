package gate

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/lab"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/secret"
)

func TestMain(m *testing.M) { lab.Main(m) }

const key = "made-up-key-0123"

// A rig is a gate with a mock behind it as api.example.com and other.example.com.
type rig struct {
	*Gate
	*bench
	t    *testing.T
	mock *lab.Mock
}

// A bench is what a room gives its gate: rules that can change, and a log.
type bench struct {
	mu      sync.Mutex
	policy  policy.Policy
	broken  error
	entries []Entry
}

// newRig takes allow rules, secrets as KEY@RULE, and configurations, whose secrets all have the value key.
func newRig(t *testing.T, handler http.HandlerFunc, texts ...string) rig {
	t.Helper()
	if handler == nil {
		handler = func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "ok") }
	}
	mock := lab.NewMock(handler)
	t.Cleanup(mock.Close)
	routes := must(ParseConnectTo([]string{"api.example.com:443=" + mock.Addr, "other.example.com:443=" + mock.Addr, "api.example.com:80=" + mock.PlainAddr}))(t)
	r := rigWith(t, Upstream{Roots: mock.CA, ConnectTo: routes}, texts...)
	r.mock = mock
	return r
}

func rigWith(t *testing.T, upstream Upstream, texts ...string) rig {
	t.Helper()
	b := new(bench)
	for _, text := range texts {
		if strings.Contains(text, "=") {
			c := must(config.Parse(text, "/", schema))(t)
			for _, name := range slices.Sorted(maps.Keys(c.Secrets)) {
				b.policy.Grants = append(b.policy.Grants, c.Secrets[name].Grant)
			}
			written := policyOf(t, c)
			b.policy.Deny, b.policy.Networks = written.Deny, written.Networks
		} else if grant, err := policy.ParseGrant(text); err == nil {
			b.policy.Grants = append(b.policy.Grants, grant)
		} else {
			b.policy.Allow = append(b.policy.Allow, must(policy.ParseRules([]string{text}))(t)...)
		}
	}
	secrets := map[string]secret.Credential{}
	for _, grant := range b.policy.Grants {
		c := secret.Credential{Value: secret.New(key), KeyID: secret.New("MADEUPID")}
		if grant.OAuth != nil {
			c.Tokens = must(secret.Store{Dir: t.TempDir()}.Tokens(c.Value))(t)
		}
		secrets[grant.Name] = c
	}
	g := must(New(Config{
		Policy: func() (policy.Policy, error) {
			b.mu.Lock()
			defer b.mu.Unlock()
			p := b.policy
			p.Grants = slices.Clone(p.Grants)
			return p, b.broken
		},
		Secrets:      secrets,
		Authority:    must(NewAuthority())(t),
		Placeholder:  func(g policy.Grant) (string, string) { return g.Name + "-access", g.Name + "-refresh" },
		AllowCommand: func(rule string) string { return "room allow " + rule },
		Log:          func(e Entry) { b.change(func(*policy.Policy) { b.entries = append(b.entries, e) }) },
		Upstream:     upstream,
	}))(t)
	t.Cleanup(g.Close)
	return rig{Gate: g, bench: b, t: t}
}

func (b *bench) change(f func(*policy.Policy)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	f(&b.policy)
}

// logged waits for the log to have n entries.
func (r rig) logged(n int) (entries []Entry) {
	r.t.Helper()
	lab.Eventually(r.t, fmt.Sprint(n, " entries in the log"), func() bool {
		r.change(func(*policy.Policy) { entries = slices.Clone(r.entries) })
		return len(entries) >= n
	})
	return entries
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// dial connects as the workload would to a port of the room's fixed address.
func (r rig) dial(port uint16) net.Conn {
	listener := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))(r.t)
	defer listener.Close()
	conn := must(net.Dial("tcp", listener.Addr().String()))(r.t)
	r.t.Cleanup(func() { conn.Close() })
	go r.Serve(must(listener.AcceptTCP())(r.t), netip.AddrPortFrom(Address, port))
	return conn
}

func (r rig) tlsConfig(name string) *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(r.Authority.Bundle(r.Upstream.Roots))
	return &tls.Config{RootCAs: roots, ServerName: name}
}

// open starts a request, with headers as pairs of name and value.
func (r rig) open(h2 bool, method, url string, headers ...string) *http.Response {
	r.t.Helper()
	return r.send(h2, must(http.NewRequest(method, url, nil))(r.t), headers...)
}

func (r rig) client(h2 bool) *http.Transport {
	return &http.Transport{
		TLSClientConfig: r.tlsConfig(""), ForceAttemptHTTP2: h2, DisableCompression: true,
		DialContext: func(_ context.Context, _, address string) (net.Conn, error) {
			return r.dial(must(policy.ParseEndpoint(address, 0))(r.t).Port), nil
		},
	}
}

func (r rig) send(h2 bool, request *http.Request, headers ...string) *http.Response {
	r.t.Helper()
	for i := 0; i < len(headers); i += 2 {
		request.Header[headers[i]] = []string{headers[i+1]}
	}
	request.Host = request.Header.Get("Host")
	response := must(r.client(h2).RoundTrip(request))(r.t)
	r.t.Cleanup(func() { response.Body.Close() })
	if request.URL.Scheme == "https" && (response.ProtoMajor == 2) != h2 {
		r.t.Fatalf("spoke %s", response.Proto)
	}
	return response
}

// ask gives the whole answer as text.
func (r rig) ask(h2 bool, method, url string, headers ...string) string {
	r.t.Helper()
	return r.text(r.open(h2, method, url, headers...))
}

// post is ask with a body.
func (r rig) post(h2 bool, url, body string, headers ...string) string {
	r.t.Helper()
	return r.text(r.send(h2, must(http.NewRequest(http.MethodPost, url, strings.NewReader(body)))(r.t), headers...))
}

func (r rig) text(response *http.Response) string {
	r.t.Helper()
	body := must(io.ReadAll(response.Body))(r.t)
	return fmt.Sprint(response.StatusCode, " ", string(body), response.Header, response.Trailer)
}

func bothVersions(t *testing.T, test func(t *testing.T, h2 bool)) {
	t.Run("HTTP/1.1", func(t *testing.T) { test(t, false) })
	t.Run("HTTP/2", func(t *testing.T) { test(t, true) })
}

// schema has the keys of a configuration file that concern the gate.
var schema = config.Schema{
	{Name: "allow", Kind: config.Texts},
	{Name: "deny", Kind: config.Texts},
	{Name: "private_networks", Kind: config.Texts},
	{Name: config.SecretsKey, Kind: config.SecretTables},
}

// policyOf gives a configuration file's rules and networks.
func policyOf(t *testing.T, f config.File) (p policy.Policy) {
	for _, e := range f.Entries {
		switch e.Key {
		case "allow":
			p.Allow = append(p.Allow, must(policy.ParseRule(e.Value))(t))
		case "deny":
			p.Deny = append(p.Deny, must(policy.ParseRule(e.Value))(t))
		case "private_networks":
			p.Networks = append(p.Networks, must(netip.ParsePrefix(e.Value))(t))
		}
	}
	return p
}
