package gate

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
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
			return u.dial(ctx, policy.Target{Scheme: scheme, Endpoint: endpoint})
		})
	}
	t := &transport{upstream: u, https: to(policy.HTTPS), http: to(policy.HTTP)}
	t.viaProxy = dialling(func(ctx context.Context, address string) (net.Conn, error) {
		return u.limited(ctx, func(ctx context.Context) (wire.Conn, error) { return u.open(ctx, address) })
	})
	t.viaProxy.Proxy, t.viaProxy.ForceAttemptHTTP2, t.viaProxy.HTTP2 = t.proxyFor, false, nil
	return t
}

func (t *transport) proxyFor(r *http.Request) (*url.URL, error) {
	to, err := policy.ParseEndpoint(r.URL.Host, policy.HTTP.DefaultPort())
	if err != nil {
		return nil, err
	}
	return t.upstream.proxyFor(policy.Target{Scheme: policy.HTTP, Endpoint: to})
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
	if err != nil || proxy.User == nil || response.StatusCode < http.StatusBadRequest || r.Method == http.MethodHead {
		return response, err
	}
	// A proxy's error page may quote the request, password included.
	response.Body.Close()
	page := fmt.Sprintf("room: the answer through the host's proxy was %d %s.\n", response.StatusCode, http.StatusText(response.StatusCode))
	if response.StatusCode == http.StatusProxyAuthRequired {
		return nil, errProxyPassword
	}
	response.Header = http.Header{"Content-Type": {"text/plain"}}
	response.Body, response.ContentLength, response.Trailer = io.NopCloser(strings.NewReader(page)), int64(len(page)), nil
	return response, nil
}
