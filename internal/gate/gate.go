// Package gate is a room's only way out. It runs on the host, takes the connections that the guest
// hands it, and passes on those that the policy allows, adding secrets on their routes.
//
// It does not stop data from going to a host that the policy allows, and it cannot see into a tunnel.
package gate

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/secret"
	"github.com/agent-room/room/internal/wire"
)

// Limits on what a room sends.
const (
	greetingTimeout = 30 * time.Second // for a TLS hello or a request's header
	maxHeaderBytes  = 64 << 10
)

// Config is all that a gate needs.
type Config struct {
	// Policy is called for each decision, so that a changed rule acts at once. An error refuses.
	Policy  func() (policy.Policy, error)
	Secrets map[string]secret.Value // by policy.Grant.Var
	// AllowCommand gives the command that adds a rule, for a refusal to name.
	AllowCommand func(rule string) string
	Upstream     Upstream
}

// A Gate serves one run of one room.
type Gate struct {
	Config
	plan      plan
	authority *authority
	server    *http.Server
	listener  *handoff
	transport func() *http.Transport
	refusals  refusals
	ctx       context.Context
	cancel    context.CancelFunc
}

// New makes a gate, with a new certificate authority.
func New(c Config) (*Gate, error) {
	p, err := c.Policy()
	if err != nil {
		return nil, err
	}
	g := &Gate{Config: c, plan: newPlan(p), listener: newHandoff()}
	if g.authority, err = newAuthority(); err != nil {
		return nil, err
	}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	g.transport = sync.OnceValue(func() *http.Transport { return g.Upstream.transport() })
	g.server = &http.Server{
		Handler:                      http.HandlerFunc(g.serveHTTP),
		BaseContext:                  func(net.Listener) context.Context { return g.ctx },
		ConnContext:                  withOrigin,
		ReadHeaderTimeout:            greetingTimeout,
		MaxHeaderBytes:               maxHeaderBytes,
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     quiet,
	}
	go func() { _ = g.server.Serve(g.listener) }() // ends with Close
	return g, nil
}

// The terminal belongs to the workload, and these messages would hold its text.
var quiet = log.New(io.Discard, "", 0)

// Close ends every connection.
func (g *Gate) Close() {
	g.cancel()
	g.server.Close()
}

// Serve handles a connection that the workload made to an address in the room.
func (g *Gate) Serve(conn wire.Conn, to netip.AddrPort) {
	switch door, ok := g.plan.doors[to]; {
	case !ok:
		conn.Close()
	case to == Proxy:
		g.listener.give(&client{Conn: conn, origin: origin{proxy: true}})
	default:
		g.route(&client{Conn: conn}, door)
	}
}

// route handles a connection to an endpoint. Its Host is empty if the client has yet to name it.
func (g *Gate) route(c *client, to policy.Endpoint) {
	if raw := (policy.Target{Scheme: policy.TCP, Endpoint: to}); g.connection(raw).Action == policy.Tunnel {
		if g.tunnel(c, raw) != nil {
			c.Close()
		}
		return
	}
	hello, err := c.greeting()
	switch {
	case err != nil:
		c.Close()
	case hello == nil:
		c.origin.Target = policy.Target{Scheme: policy.HTTP, Endpoint: to}
		g.listener.give(c)
	default:
		g.routeTLS(c, to, hello.ServerName)
	}
}

// routeTLS tunnels, or else terminates: to decide on each request, or to say inside TLS why not.
func (g *Gate) routeTLS(c *client, to policy.Endpoint, serverName string) {
	named, err := policy.ParseHost(serverName)
	if to.Host == "" {
		to.Host = named
	}
	target := policy.Target{Scheme: policy.HTTPS, Endpoint: to}
	switch {
	case to.Host == "":
		c.origin.problem = refusal{Reason: "the TLS handshake names no valid host"}
	case serverName != "" && (err != nil || named != to.Host):
		c.origin.problem = refusal{Reason: "the TLS handshake names another host than the connection does"}
	case g.connection(target).Action == policy.Tunnel:
		if c.origin.problem = g.tunnel(c, target); c.origin.problem == nil {
			return
		}
	}
	c.origin.Target = target
	secured := tls.Server(c, &tls.Config{
		MinVersion: tls.VersionTLS12,
		NextProtos: []string{"h2", "http/1.1"},
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			if named != "" {
				return g.authority.certificate(named)
			}
			return g.authority.certificate(to.Host)
		},
	})
	ctx, cancel := context.WithTimeout(g.ctx, greetingTimeout)
	defer cancel()
	if err := secured.HandshakeContext(ctx); err != nil {
		// A client that does not trust the room's CA never reads the refusal, but the user still should.
		if v := g.connection(target); v.Action == policy.Refuse {
			g.refusals.add(target, refusal(v))
		}
		c.Close()
		return
	}
	g.listener.give(secured)
}

// tunnel returns an error only if nothing has been passed on.
func (g *Gate) tunnel(c *client, to policy.Target) error {
	upstream, err := g.Upstream.dial(g.ctx, to)
	if err != nil {
		return err
	}
	defer context.AfterFunc(g.ctx, func() { upstream.Close() })()
	if _, err := upstream.Write(c.unread); err != nil {
		upstream.Close()
		return err
	}
	wire.Splice(c.Conn, upstream)
	return nil
}

func (g *Gate) connection(t policy.Target) policy.Verdict {
	return g.decide(func(p policy.Policy) policy.Verdict { return p.Connection(t) })
}

func (g *Gate) decide(ask func(policy.Policy) policy.Verdict) policy.Verdict {
	p, err := g.Policy()
	if err != nil {
		return policy.Verdict{Reason: "the room's rules cannot be read"}
	}
	return ask(p)
}
