package gate

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"unicode"

	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/wire"
)

// route handles a connection to an endpoint. Its Host is empty if the client has yet to name it.
func (g *Gate) route(c *client, to policy.Endpoint) {
	raw := policy.Target{Scheme: policy.TCP, Endpoint: to}
	v := g.connection(raw)
	if v.Action == policy.Tunnel {
		if err := g.tunnel(c, raw, v); err != nil {
			g.refuse(raw, err)
			c.Close()
		}
		return
	}
	if g.plan.Load().raw[to] && !g.servesWeb(to) { // its rule has gone, and its client may be waiting for the server to speak
		g.refuse(raw, refusalOf(v))
		c.Close()
		return
	}
	refuseRaw := func() {
		if to.Host != "" {
			g.refuse(raw, refusalOf(v))
		}
	}
	hello, err := c.greeting()
	switch {
	case err != nil:
		if !g.servesWeb(to) { // its client has waited for the server to speak
			refuseRaw()
		}
		c.Close()
	case hello == nil && !unicode.IsLetter(rune(c.unread[0])): // Every HTTP method starts with a letter.
		refuseRaw()
		c.Close()
	case hello == nil:
		c.origin.Target = policy.Target{Scheme: policy.HTTP, Endpoint: to}
		c.unanswered.Store(&refuseRaw)
		g.listener.give(c)
	default:
		g.routeTLS(c, to, hello.ServerName)
	}
}

// Missed logs a connection that the workload made to one of the gate's addresses, on a port where nothing listens.
// Most names share one address, so lastName, which the workload had just looked up, is logged as the name that it meant.
func (g *Gate) Missed(at netip.AddrPort, lastName string) {
	to := g.plan.Load().meant(policy.Endpoint{Host: policy.Host(at.Addr().String()), Port: at.Port()})
	if _, literal := to.Host.Addr(); literal { // no name leads there, so it was meant for the room's own loopback
		return
	}
	guess := ""
	if to.Host == "" {
		to.Host = remoteName(lastName)
		guess = "; the host is the last that the room looked up"
	}
	raw := policy.Target{Scheme: policy.TCP, Endpoint: to}
	switch v := g.connection(raw); {
	case to.Host == "":
		g.refuse(raw, refusal{Reason: fmt.Sprintf("no rule allows port %d, and the host's name is not known", to.Port)})
	case v.Action != policy.Refuse || g.servesWeb(to):
		g.refuse(raw, refusal{Reason: "its rule came after the start, so start the room again, or connect through the proxy" + guess})
	default:
		g.refuse(raw, refusal{Rule: v.Rule, Reason: v.Reason + guess, Missing: v.Missing})
	}
}

// remoteName gives the host that a look-up was for, or "" if it is invalid or stands for an address, as localhost does.
func remoteName(lookedUp string) policy.Host {
	host, _ := policy.ParseHost(lookedUp)
	if _, literal := host.Addr(); literal {
		return ""
	}
	return host
}

// servesWeb reports whether an HTTP client is to be expected at an endpoint, if only to read a refusal.
func (g *Gate) servesWeb(to policy.Endpoint) bool {
	return slices.ContainsFunc([]policy.Scheme{policy.HTTPS, policy.HTTP}, func(s policy.Scheme) bool {
		return to.Port == s.DefaultPort() || g.connection(policy.Target{Scheme: s, Endpoint: to}).Action != policy.Refuse
	})
}

// routeTLS handles a TLS connection. It tunnels it if it may. Otherwise it terminates TLS, to decide on each request or to tell
// the client why it is refused.
func (g *Gate) routeTLS(c *client, to policy.Endpoint, serverName string) {
	named, err := policy.ParseHost(serverName)
	if to.Host == "" {
		to.Host = named
	}
	target := policy.Target{Scheme: policy.HTTPS, Endpoint: to}
	v := g.connection(target)
	switch {
	case to.Host == "":
		c.origin.problem = refusal{Reason: "the TLS handshake names no valid host"}
	case serverName != "" && (err != nil || named != to.Host):
		c.origin.problem = refusal{Reason: "the TLS handshake names another host than the connection does"}
	case v.Action == policy.Tunnel:
		if c.origin.problem = g.tunnel(c, target, v); c.origin.problem == nil {
			return
		}
	}
	c.origin.Target = target
	secured := tls.Server(c, &tls.Config{
		MinVersion:                  tls.VersionTLS12,
		NextProtos:                  []string{"h2", "http/1.1"},
		SessionTicketsDisabled:      true, // each connection has a configuration of its own
		DynamicRecordSizingDisabled: true,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			return g.Authority.certificate(cmp.Or(named, to.Host))
		},
	})
	ctx, cancel := context.WithTimeout(g.ctx, greetingTimeout)
	defer cancel()
	// A client that does not trust the room's CA never reads an answer, but the user still should.
	problem := c.origin.problem
	if problem == nil && v.Action == policy.Refuse {
		problem = refusalOf(v)
	}
	if problem != nil {
		c.unanswered.Store(new(func() { g.refuse(target, problem) }))
	}
	if err := secured.HandshakeContext(ctx); err == nil {
		g.listener.give(secured)
		return
	}
	if problem == nil && g.ctx.Err() == nil {
		g.refuse(target, errors.New("the client broke off the TLS handshake; it may not trust the room's CA"))
	}
	c.Close()
}

// tunnel joins the client to the target without reading what passes. It returns an error only if nothing has been passed on or
// logged.
func (g *Gate) tunnel(c *client, to policy.Target, v policy.Verdict) error {
	upstream, err := g.Upstream.dial(g.ctx, to)
	if err != nil {
		return err
	}
	defer c.Close()
	f := g.flows.begin(g.ctx, func() { wire.Reset(c.Conn); wire.Reset(upstream) })
	defer g.flows.end(f)
	f.entry.aim(to)
	f.entry.Rule = v.Rule
	f.keepWhile(func(p policy.Policy) error {
		if v := p.Connection(to); v.Action != policy.Tunnel {
			return refusal{Reason: cmp.Or(v.Reason, "a new rule needs to see its requests")}
		}
		return nil
	})
	early, _ := upstream.Write(c.unread) // a failure shows in the splice
	sent, received := wire.Splice(c.Conn, upstream)
	f.sent.Store(int64(early) + sent)
	f.received.Store(received)
	return nil
}

func (g *Gate) connection(t policy.Target) policy.Verdict {
	p, err := g.current()
	if err != nil {
		return policy.Verdict{Reason: err.Error()}
	}
	v := p.Connection(t)
	if v.Action == policy.Tunnel && len(g.pathTokensAt(t)) > 0 {
		return policy.Verdict{Action: policy.Inspect}
	}
	return v
}
