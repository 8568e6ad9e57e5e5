package gate

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/wire"
)

const dialTimeout = 30 * time.Second

// Upstream is how the gate reaches the outside.
type Upstream struct {
	Roots     []byte                              // PEM
	ConnectTo map[policy.Endpoint]policy.Endpoint // allows nothing by itself
	Proxy     func(*url.URL) (*url.URL, error)    // nil for none

	// Tests replace these.
	lookup  func(ctx context.Context, network, host string) ([]netip.Addr, error)
	connect func(ctx context.Context, network, address string) (net.Conn, error)
}

// ParseConnectTo reads HOST:PORT=ADDR:PORT values.
func ParseConnectTo(texts []string) (map[policy.Endpoint]policy.Endpoint, error) {
	routes := map[policy.Endpoint]policy.Endpoint{}
	for _, text := range texts {
		left, right, _ := strings.Cut(text, "=")
		from, errFrom := policy.ParseEndpoint(left, 0)
		to, errTo := policy.ParseEndpoint(right, 0)
		if errFrom != nil || errTo != nil || from.Port == 0 || to.Port == 0 {
			return nil, fmt.Errorf("bad --connect-to %q: write HOST:PORT=ADDR:PORT, as in api.example.com:443=127.0.0.1:8443", text)
		}
		routes[from] = to
	}
	return routes, nil
}

type schemeKey struct{}

func withScheme(ctx context.Context, scheme policy.Scheme) context.Context {
	return context.WithValue(ctx, schemeKey{}, scheme)
}

func (u Upstream) tlsConfig() *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(u.Roots)
	return &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
}

func (u Upstream) transport() *http.Transport {
	return &http.Transport{
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			to, err := policy.ParseEndpoint(address, 0)
			if err != nil {
				return nil, err
			}
			scheme, _ := ctx.Value(schemeKey{}).(policy.Scheme)
			return u.dial(ctx, policy.Target{Scheme: scheme, Endpoint: to})
		},
		TLSClientConfig:     u.tlsConfig(),
		TLSHandshakeTimeout: dialTimeout,
		ForceAttemptHTTP2:   true,
		DisableCompression:  true,
		MaxIdleConns:        128,
		MaxIdleConnsPerHost: 32,
		IdleConnTimeout:     90 * time.Second,
	}
}

// dial connects to a target that the policy has allowed.
func (u Upstream) dial(ctx context.Context, t policy.Target) (wire.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if given, ok := u.ConnectTo[t.Endpoint]; ok {
		return u.open(ctx, given.String())
	}
	if u.Proxy != nil && t.Scheme != policy.TCP {
		proxy, err := u.Proxy(&url.URL{Scheme: string(t.Scheme), Host: t.String()})
		if err != nil {
			return nil, errors.New("the host's proxy setting cannot be read")
		}
		if proxy != nil {
			return u.throughProxy(ctx, proxy, t.Endpoint)
		}
	}
	addrs, err := u.resolve(ctx, t.Endpoint)
	if err != nil {
		return nil, err
	}
	return u.race(ctx, addrs, t.Port)
}

// resolve gives the addresses that may be dialled. They are dialled as they are, never looked up again.
func (u Upstream) resolve(ctx context.Context, to policy.Endpoint) ([]netip.Addr, error) {
	if addr, ok := to.Host.Addr(); ok {
		return []netip.Addr{addr}, nil // only a rule that spells it out can have allowed it
	}
	lookup := u.lookup
	if lookup == nil {
		lookup = net.DefaultResolver.LookupNetIP
	}
	addrs, err := lookup(ctx, "ip", string(to.Host)+".") // the dot keeps search domains out
	if err != nil {
		return nil, errors.New("its name does not resolve")
	}
	own, err := ownAddresses()
	if err != nil {
		return nil, err
	}
	if addrs = slices.DeleteFunc(addrs, func(addr netip.Addr) bool { return !public(addr, own) }); len(addrs) == 0 {
		return nil, refusal{Reason: fmt.Sprintf("it resolves to no public address; if that is intended, the user can start the room with --connect-to %s=ADDR:%d", to, to.Port)}
	}
	return addrs, nil
}

// race tries the addresses in order, starting the next when one fails or is slow, so that a broken
// IPv6 route costs a moment and not a time-out.
func (u Upstream) race(ctx context.Context, addrs []netip.Addr, port uint16) (wire.Conn, error) {
	const headStart = 250 * time.Millisecond
	type result struct {
		conn wire.Conn
		err  error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results, decided := make(chan result), make(chan struct{})
	defer close(decided)
	for pending := 0; ; {
		if len(addrs) > 0 {
			address := netip.AddrPortFrom(addrs[0].Unmap(), port).String()
			addrs, pending = addrs[1:], pending+1
			go func() {
				conn, err := u.open(ctx, address)
				select {
				case results <- result{conn, err}:
				case <-decided:
					if err == nil {
						conn.Close()
					}
				}
			}()
		}
		select {
		case r := <-results:
			if pending--; r.err == nil || pending+len(addrs) == 0 {
				return r.conn, r.err
			}
		case <-time.After(headStart):
		}
	}
}

func (u Upstream) open(ctx context.Context, address string) (wire.Conn, error) {
	connect := u.connect
	if connect == nil {
		connect = new(net.Dialer).DialContext
	}
	conn, err := connect(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return conn.(wire.Conn), nil
}

// throughProxy asks the host's own proxy for a tunnel. The proxy resolves the name.
func (u Upstream) throughProxy(ctx context.Context, proxy *url.URL, to policy.Endpoint) (wire.Conn, error) {
	port, known := map[string]string{"http": "80", "https": "443"}[proxy.Scheme]
	if !known {
		return nil, fmt.Errorf("the host's proxy is of the kind %s, and the gate speaks only to http and https proxies", proxy.Scheme)
	}
	conn, err := u.open(ctx, net.JoinHostPort(proxy.Hostname(), cmp.Or(proxy.Port(), port)))
	if err != nil {
		return nil, fmt.Errorf("reaching the host's proxy: %w", err)
	}
	if proxy.Scheme == "https" {
		config := u.tlsConfig()
		config.ServerName = proxy.Hostname()
		conn = tls.Client(conn, config)
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: to.String()}, Host: to.String(), Header: http.Header{}}
	if proxy.User != nil {
		password, _ := proxy.User.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(proxy.User.Username()+":"+password)))
	}
	_ = request.Write(conn) // a failure shows in the read
	// In TLS and HTTP the client speaks first, so the reader cannot swallow bytes of the tunnel.
	response, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, maxHeaderBytes)), request) //nolint:bodyclose // the body is the tunnel
	if err == nil && response.StatusCode != http.StatusOK {
		err = errors.New(http.StatusText(response.StatusCode))
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("the host's proxy gave no tunnel: %w", err)
	}
	return conn, nil
}
