package gate

import (
	"context"
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/wire"
)

// A transport sends requests that the gate has seen. It follows no redirect.
type transport struct {
	upstream    Upstream
	https, http *http.Transport
	viaProxy    *http.Transport // plain HTTP, for which company proxies seldom allow a CONNECT
}

func newTransport(u Upstream) *transport {
	dialling := func(dial func(ctx context.Context, address string) (net.Conn, error)) *http.Transport {
		return &http.Transport{
			DialContext:            func(ctx context.Context, _, address string) (net.Conn, error) { return dial(ctx, address) },
			TLSClientConfig:        u.tlsConfig(),
			TLSHandshakeTimeout:    dialTimeout,
			ForceAttemptHTTP2:      true,
			DisableCompression:     true,
			MaxIdleConns:           128,
			MaxIdleConnsPerHost:    32,
			IdleConnTimeout:        90 * time.Second,
			MaxResponseHeaderBytes: 4 * maxHeaderBytes,
			// The window is what a stream whose reader has stalled can leave in memory.
			HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 1 << 20, MaxReadFrameSize: 256 << 10},
		}
	}
	to := func(scheme policy.Scheme) *http.Transport {
		return dialling(func(ctx context.Context, address string) (net.Conn, error) {
			endpoint, err := policy.ParseEndpoint(address, 0)
			if err != nil {
				return nil, err
			}
			conn, err := u.dial(ctx, policy.Target{Scheme: scheme, Endpoint: endpoint})
			if err != nil || scheme != policy.HTTPS {
				return conn, err
			}
			return newReadAhead(conn), nil
		})
	}
	t := &transport{upstream: u, https: to(policy.HTTPS), http: to(policy.HTTP)}
	t.viaProxy = dialling(func(ctx context.Context, address string) (net.Conn, error) {
		return u.limited(ctx, func(ctx context.Context) (wire.Conn, error) { return u.open(ctx, address) })
	})
	t.viaProxy.Proxy = t.proxyFor
	t.viaProxy.ForceAttemptHTTP2 = false
	t.viaProxy.HTTP2 = nil
	return t
}

func (t *transport) proxyFor(r *http.Request) (*url.URL, error) {
	to, err := policy.ParseEndpoint(r.URL.Host, policy.HTTP.DefaultPort())
	if err != nil {
		return nil, err
	}
	return t.upstream.proxyFor(r.Context(), policy.Target{Scheme: policy.HTTP, Endpoint: to})
}

func (t *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Scheme == string(policy.HTTPS) {
		return t.https.RoundTrip(r)
	}
	proxy, err := t.proxyFor(r)
	if err != nil {
		return nil, err
	}
	// A proxy answers TRACE by echoing its own password, and passes no upgrade.
	if proxy == nil || r.Header.Get("Upgrade") != "" || strings.HasPrefix(strings.ToUpper(r.Method), "TRAC") {
		return t.http.RoundTrip(r)
	}
	response, err := t.viaProxy.RoundTrip(r)
	switch {
	case err != nil || proxy.User == nil || response.StatusCode < http.StatusBadRequest:
		return response, err
	case response.StatusCode == http.StatusProxyAuthRequired:
		response.Body.Close()
		return nil, errProxyPassword
	}
	// A proxy's error page may quote the request, password included, with any of the ways to escape + and /.
	password, _ := proxy.User.Password()
	sent := base64.RawStdEncoding.EncodeToString([]byte(proxy.User.Username() + ":" + password))
	values := secretValues{[]byte(sent)}
	for _, part := range append(strings.FieldsFunc(sent, func(r rune) bool { return r == '+' || r == '/' }), password) {
		if len(part) >= 4 {
			values = append(values, []byte(part))
		}
	}
	values.maskHeader(response.Header)
	body := io.Reader(&scrubber{input: response.Body, secretValues: values, count: new(atomic.Int64)})
	if response.Header.Get("Content-Encoding") != "" {
		response.Header.Del("Content-Encoding")
		response.Header.Del("Content-Length")
		body, response.ContentLength = http.NoBody, 0
	}
	response.Body = withReader(response.Body, body)
	return response, nil
}
