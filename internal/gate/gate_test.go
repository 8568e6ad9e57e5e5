package gate

import (
	"bufio"
	"compress/gzip"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/lab"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/secret"
)

func TestMain(m *testing.M) { lab.Main(m) }

const key = "made-up-key-0123"

// A rig is a gate with a mock behind it as api.example.com and other.example.com.
type rig struct {
	*Gate
	t    *testing.T
	mock *lab.Mock
}

// newRig takes allow rules, and secrets as KEY@RULE.
func newRig(t *testing.T, handler http.HandlerFunc, texts ...string) rig {
	t.Helper()
	var p policy.Policy
	for _, text := range texts {
		if grant, err := policy.ParseGrant(text); err == nil {
			p.Grants = append(p.Grants, grant)
		} else {
			p.Allow = append(p.Allow, must(policy.ParseRule(text))(t))
		}
	}
	if handler == nil {
		handler = func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "ok") }
	}
	mock := lab.NewMock(handler)
	routes := must(ParseConnectTo([]string{"api.example.com:443=" + mock.Addr, "other.example.com:443=" + mock.Addr, "api.example.com:80=" + mock.PlainAddr}))(t)
	g := must(New(Config{
		Policy:       func() (policy.Policy, error) { return p, nil },
		Secrets:      map[string]secret.Value{"KEY": secret.New(key)},
		AllowCommand: func(rule string) string { return "room allow " + rule },
		Upstream:     Upstream{Roots: mock.CA, ConnectTo: routes},
	}))(t)
	t.Cleanup(mock.Close)
	t.Cleanup(g.Close)
	return rig{g, t, mock}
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
	roots.AppendCertsFromPEM(r.Bundle())
	return &tls.Config{RootCAs: roots, ServerName: name}
}

// open starts a request, with headers as pairs of name and value.
func (r rig) open(h2 bool, method, url string, headers ...string) *http.Response {
	r.t.Helper()
	request := must(http.NewRequest(method, url, nil))(r.t)
	for i := 0; i < len(headers); i += 2 {
		request.Header[headers[i]] = []string{headers[i+1]}
	}
	request.Host = request.Header.Get("Host")
	response := must((&http.Transport{
		TLSClientConfig: r.tlsConfig(""), ForceAttemptHTTP2: h2, DisableCompression: true,
		DialContext: func(_ context.Context, _, address string) (net.Conn, error) {
			return r.dial(must(policy.ParseEndpoint(address, 0))(r.t).Port), nil
		},
	}).RoundTrip(request))(r.t)
	r.t.Cleanup(func() { response.Body.Close() })
	if request.URL.Scheme == "https" && (response.ProtoMajor == 2) != h2 {
		r.t.Fatalf("spoke %s", response.Proto)
	}
	return response
}

// ask gives the whole answer as text.
func (r rig) ask(h2 bool, method, url string, headers ...string) string {
	r.t.Helper()
	response := r.open(h2, method, url, headers...)
	body := must(io.ReadAll(response.Body))(r.t)
	return fmt.Sprint(response.StatusCode, " ", string(body), response.Header, response.Trailer)
}

func bothVersions(t *testing.T, test func(t *testing.T, h2 bool)) {
	t.Run("HTTP/1.1", func(t *testing.T) { test(t, false) })
	t.Run("HTTP/2", func(t *testing.T) { test(t, true) })
}

func TestRequestsThatCouldBeReadTwoWaysAreRefused(t *testing.T) {
	bothVersions(t, func(t *testing.T, h2 bool) {
		r := newRig(t, nil, "KEY@api.example.com/v1/**", "GET other.example.com")
		for _, c := range [][]string{
			{"GET", "/v1/x", "Host", "other.example.com"},
			{"GET", "/v1/x", "Host", "api.example.com:8443"},
			{"GET", "/v1/%2e%2e/admin"},
			{"GET", "/v1/x", "X-HTTP-Method-Override", "DELETE"},
			{"GET", "/v1/x", "X_Original_URL", "/admin"},
			{"GET", "/v1/x?a=1&%5Fmethod=DELETE"},
			{"TRACE", "/v1/x"},
		} {
			if got := r.ask(h2, c[0], "https://api.example.com"+c[1], c[2:]...); !strings.HasPrefix(got, "403 room: refused") || r.mock.Seen() != "" {
				t.Errorf("%q got %q, and the mock saw %q", c, got, r.mock.Seen())
			}
		}
		if got := r.ask(h2, "GET", "https://api.example.com/v1/x"); !strings.HasPrefix(got, "200 ok") {
			t.Errorf("a plain request got %q", got)
		}
	})
}

func TestTheGateOwnsTheCredentialSlots(t *testing.T) {
	bothVersions(t, func(t *testing.T, h2 bool) {
		r := newRig(t, nil, "KEY@api.example.com/v1/**", "api.example.com", "http://api.example.com", "GET other.example.com")
		own := []string{"Authorization", "Bearer rooms-own", "Cookie", "rooms-own", "x_api_key", "rooms-own", "X-Trace", "kept"}
		for _, url := range []string{"https://api.example.com/v1/x", "https://api.example.com/off-route", "http://api.example.com/v1/x"} {
			r.ask(h2, "GET", url+"?a=%2f&API_KEY=rooms-own&b;key=rooms-own&z", own...)
		}
		seen := r.mock.Seen()
		if strings.Contains(seen, "rooms-own") || strings.Count(seen, key) != 1 || strings.Count(seen, "?a=%2f&z\n") != 3 || strings.Count(seen, "kept") != 3 {
			t.Errorf("the mock saw\n%s", seen)
		}
		if r.ask(h2, "GET", "https://other.example.com/", own...); !strings.Contains(r.mock.Seen(), "Authorization: Bearer rooms-own") {
			t.Error("a host with no secret lost the room's own credentials")
		}
	})
}

func TestConnectionCannotRemoveTheSecret(t *testing.T) {
	r := newRig(t, nil, "KEY@api.example.com")
	if r.ask(false, "GET", "https://api.example.com/", "Connection", "Authorization"); !strings.Contains(r.mock.Seen(), key) {
		t.Errorf("the mock saw\n%s", r.mock.Seen())
	}
}

func TestASecretFollowsNoRedirect(t *testing.T) {
	r := newRig(t, http.RedirectHandler("https://other.example.com/", http.StatusFound).ServeHTTP, "KEY@api.example.com", "other.example.com")
	if got := r.ask(true, "GET", "https://api.example.com/"); !strings.HasPrefix(got, "302") || strings.Contains(r.mock.Seen(), "other.example.com") {
		t.Errorf("got %q, and the mock saw\n%s", got, r.mock.Seen())
	}
}

func TestASecretGoesOnlyToATrustedCertificate(t *testing.T) {
	r := newRig(t, nil, "KEY@api.example.com")
	r.transport().TLSClientConfig.RootCAs = x509.NewCertPool()
	if got := r.ask(true, "GET", "https://api.example.com/"); !strings.HasPrefix(got, "502") || !strings.Contains(got, "certificate") || r.mock.Seen() != "" {
		t.Errorf("got %q, and the mock saw %q", got, r.mock.Seen())
	}
}

func TestAnEchoedSecretIsMasked(t *testing.T) {
	bothVersions(t, func(t *testing.T, h2 bool) {
		r := newRig(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Trailer", "Late")
			w.Header().Set("Echo", key)
			var body io.Writer = w
			if encoding := r.URL.Path[1:]; encoding != "" {
				w.Header().Set("Content-Encoding", encoding)
				zipped := gzip.NewWriter(w)
				defer zipped.Close()
				body = zipped
			}
			for _, chunk := range []string{"<" + key[:5], key[5:] + ">", key[:5]} {
				fmt.Fprint(body, chunk)
				_ = http.NewResponseController(w).Flush()
			}
			w.Header().Set("Late", key)
		}, "KEY@api.example.com")
		stars := strings.Repeat("*", len(key))
		for _, path := range []string{"/", "/gzip"} {
			if got := r.ask(h2, "GET", "https://api.example.com"+path); !strings.HasPrefix(got, "200 <"+stars+">"+key[:5]) || strings.Count(got, stars) != 3 {
				t.Errorf("%s gave %q", path, got)
			}
		}
		if got := r.ask(h2, "GET", "https://api.example.com/br"); !strings.HasPrefix(got, "502") || strings.Contains(got, key) {
			t.Errorf("an encoding that cannot be searched gave %q", got)
		}
	})
}

// The mock sends the next event only once the last has arrived, so any buffering is a deadlock.
func TestEventsAreNotBuffered(t *testing.T) {
	bothVersions(t, func(t *testing.T, h2 bool) {
		for _, rule := range []string{"api.example.com", "GET api.example.com", "KEY@api.example.com"} {
			arrived := make(chan struct{})
			r := newRig(t, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", "text/event-stream")
				for i := range 3 {
					fmt.Fprintf(w, "data: %d\n", i)
					_ = http.NewResponseController(w).Flush()
					<-arrived
				}
			}, rule)
			events := bufio.NewReader(r.open(h2, "GET", "https://api.example.com/").Body)
			for i := range 3 {
				if line, err := events.ReadString('\n'); line != fmt.Sprintf("data: %d\n", i) {
					t.Fatalf("%s: got %q, %v", rule, line, err)
				}
				arrived <- struct{}{}
			}
		}
	})
}

// upload sends a whole request before it reads, as Python's clients do, and gives the status.
func upload(t *testing.T, conn net.Conn, answers *bufio.Reader, size int) int {
	t.Helper()
	must(fmt.Fprintf(conn, "POST / HTTP/1.1\r\nHost: api.example.com\r\nContent-Length: %d\r\n\r\n%s", size, strings.Repeat("x", size)))(t)
	response := must(http.ReadResponse(answers, nil))(t)
	defer response.Body.Close()
	must(io.ReadAll(response.Body))(t)
	return response.StatusCode
}

func TestAnswersThatComeBeforeTheUploadEndsArrive(t *testing.T) {
	conn := func(r rig) (net.Conn, *bufio.Reader) {
		c := tls.Client(r.dial(443), r.tlsConfig("api.example.com"))
		return c, bufio.NewReader(c)
	}
	c, answers := conn(newRig(t, nil))
	if status := upload(t, c, answers, 16<<20); status != http.StatusForbidden {
		t.Errorf("a refused upload got %d", status)
	}
	c, answers = conn(newRig(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTooManyRequests) }, "KEY@api.example.com"))
	for range 20 {
		if status := upload(t, c, answers, 100<<10); status != http.StatusTooManyRequests {
			t.Fatalf("an upload that the service cut short got %d", status)
		}
	}
}

func TestAWebSocketPassesWithItsSecret(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, _ *http.Request) {
		conn, buffered, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		_, _ = io.CopyN(conn, buffered, 5)
	}, "KEY@api.example.com")
	socket := r.open(false, "GET", "https://api.example.com/", "Connection", "Upgrade", "Upgrade", "websocket").Body
	fmt.Fprint(socket.(io.Writer), "frame")
	if got, _ := io.ReadAll(socket); string(got) != "frame" || !strings.Contains(r.mock.Seen(), key) {
		t.Errorf("got %q, and the mock saw\n%s", got, r.mock.Seen())
	}
}

func TestATunnelCarriesOnlyTheNameThatWasAskedFor(t *testing.T) {
	r := newRig(t, nil, "api.example.com")
	for name, want := range map[string]string{"api.example.com": "200 OK", "other.example.com": "403 Forbidden"} {
		conn := r.dial(Proxy.Port())
		fmt.Fprint(conn, "CONNECT api.example.com:443 HTTP/1.1\r\nHost: api.example.com:443\r\n\r\n")
		must(io.ReadFull(conn, make([]byte, len("HTTP/1.1 200 Connection established\r\n\r\n"))))(t)
		secured := tls.Client(conn, r.tlsConfig(name))
		fmt.Fprintf(secured, "GET / HTTP/1.1\r\nHost: %s\r\n\r\n", name)
		if line, err := bufio.NewReader(secured).ReadString('\n'); !strings.Contains(line, want) {
			t.Errorf("%s got %q, %v", name, line, err)
		}
	}
}

func TestUnreadableRulesRefuse(t *testing.T) {
	r := newRig(t, nil, "api.example.com")
	allowing, _ := r.Policy()
	r.Policy = func() (policy.Policy, error) { return allowing, errors.ErrUnsupported }
	if got := r.ask(true, "GET", "https://api.example.com/"); !strings.HasPrefix(got, "403") {
		t.Errorf("got %q", got)
	}
}

func TestOnlyCertificatesOfAPEMFileReachTheRoom(t *testing.T) {
	const certificate = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
	const private = "-----BEGIN PRIVATE KEY-----\nmade+up\n-----END PRIVATE KEY-----\n"
	if got := certificates([]byte(private + certificate + "-----BEGIN CERTIFICATE-----\n" + private + "-----END CERTIFICATE-----" + certificate)); string(got) != certificate+certificate {
		t.Errorf("got %q", got)
	}
}

func FuzzScrubber(f *testing.F) {
	f.Add("abab", "xababababx", uint8(3))
	f.Fuzz(func(t *testing.T, needle, body string, size uint8) {
		if needle == "" || strings.Contains(needle, "*") {
			return
		}
		s := &scrubber{input: strings.NewReader(body), needles: needles{[]byte(needle)}, atEnd: func() {}}
		var got strings.Builder
		_, _ = io.CopyBuffer(&got, s, make([]byte, int(size)+1))
		if want := strings.ReplaceAll(body, needle, strings.Repeat("*", len(needle))); got.String() != want {
			t.Errorf("got %q, want %q", got.String(), want)
		}
	})
}
