package gate

import (
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/agent-room/room/internal/policy"
)

// Headers and a parameter with which frameworks let a request claim another method or path than it was judged by.
var overrideHeaders = []string{"x-http-method-override", "x-http-method", "x-method-override", "x-original-url", "x-rewrite-url"}

const overrideParameter = "_method"

func (g *Gate) serveHTTP(w http.ResponseWriter, r *http.Request) {
	c := clientOf(r.Context())
	if c.origin.proxy && r.Method == http.MethodConnect {
		g.connect(w, r, c)
		return
	}
	request, verdict, err := g.judge(r, c.origin)
	if err == nil {
		g.forward(w, r, request.Target, verdict)
		return
	}
	// Some clients read no answer until they have sent everything.
	if r.ProtoMajor == 1 && r.ContentLength != 0 && r.Header.Get("Expect") == "" {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(2 * time.Second))
		_, _ = io.CopyN(io.Discard, r.Body, 64<<20)
		w.Header().Set("Connection", "close")
	}
	g.answer(w, request.Target, err)
}

func (g *Gate) judge(r *http.Request, o origin) (policy.Request, policy.Verdict, error) {
	request, err := read(r, o)
	if err != nil {
		return request, policy.Verdict{}, err
	}
	verdict := g.decide(func(p policy.Policy) policy.Verdict { return p.Request(request) })
	switch {
	case verdict.Action != policy.Forward:
		err = refusal(verdict)
	case verdict.Brokered && (strings.EqualFold(r.Method, http.MethodTrace) || strings.EqualFold(r.Method, "TRACK")):
		err = refusal{Reason: "TRACE would echo the secret"}
	}
	return request, verdict, err
}

// connect agrees to every CONNECT, so that a refusal can be read inside TLS like any other.
func (g *Gate) connect(w http.ResponseWriter, r *http.Request, c *client) {
	to, err := policy.ParseEndpoint(r.Host, policy.HTTPS.DefaultPort())
	if err != nil {
		g.answer(w, policy.Target{}, refusal{Reason: err.Error()})
		return
	}
	_, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	_, _ = io.WriteString(c, "HTTP/1.1 200 Connection established\r\n\r\n") // a failure shows at the next read
	g.route(&client{Conn: c.Conn, unread: slices.Concat(early, c.unread)}, to)
}

// read works out what a request asks for, and refuses one that could be read in two ways.
func read(r *http.Request, o origin) (policy.Request, error) {
	q := policy.Request{Target: o.Target, Method: r.Method}
	if o.problem != nil {
		return q, o.problem
	}
	if o.proxy {
		if q.Scheme = policy.Scheme(r.URL.Scheme); q.Scheme != policy.HTTP && q.Scheme != policy.HTTPS {
			return q, refusal{Reason: "the proxy takes CONNECT, or an absolute http or https URL"}
		}
		q.Port = q.Scheme.DefaultPort()
	}
	named, err := policy.ParseEndpoint(r.Host, q.Port)
	switch {
	case err != nil:
		return q, refusal{Reason: "the Host header " + err.Error()}
	case o.proxy || q.Host == "" && named.Port == q.Port:
		q.Endpoint = named
	case named != q.Endpoint:
		return q, refusal{Reason: "the Host header names another host or port than the connection does"}
	}
	if r.Method == http.MethodConnect || r.URL.Opaque != "" {
		return q, refusal{Reason: "the request has no path"}
	}
	if q.Path, err = policy.ParsePath(r.URL.EscapedPath()); err != nil {
		return q, refusal{Reason: err.Error()}
	}
	for name := range r.Header {
		if slices.Contains(overrideHeaders, foldHeader(name)) {
			return q, refusal{Reason: "the header " + name + " could change the request's method or path"}
		}
	}
	if withoutParameters(r.URL.RawQuery, []string{overrideParameter}) != r.URL.RawQuery {
		return q, refusal{Reason: "the parameter " + overrideParameter + " could change the request's method"}
	}
	// After an upgrade the gate sees no more requests, and h2c would carry new ones.
	if upgrade := r.Header.Get("Upgrade"); upgrade != "" && !strings.EqualFold(upgrade, "websocket") {
		r.Header.Del("Upgrade")
		r.Header.Del("Http2-Settings")
	}
	return q, nil
}

func (g *Gate) forward(w http.ResponseWriter, r *http.Request, to policy.Target, verdict policy.Verdict) {
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 always is
	// In full duplex, net/http breaks the connection's next request if this body is left unread.
	defer r.Body.Close()
	proxy := &httputil.ReverseProxy{
		Transport:     g.transport(),
		FlushInterval: -1, // events reach the room as they come
		ErrorLog:      quiet,
		ErrorHandler:  func(w http.ResponseWriter, _ *http.Request, err error) { g.answer(w, to, err) },
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out = p.Out.WithContext(withScheme(p.Out.Context(), to.Scheme))
			p.Out.URL = &url.URL{
				Scheme: string(to.Scheme), Host: to.String(),
				Path: r.URL.Path, RawPath: r.URL.RawPath, RawQuery: r.URL.RawQuery,
			}
			p.Out.Host = to.Authority()
			if verdict.Brokered {
				g.broker(p.Out, verdict.Grants)
			}
		},
	}
	if verdict.Brokered {
		proxy.ModifyResponse, w = g.scrubResponse, finalOnly{w}
	}
	proxy.ServeHTTP(w, r)
}
