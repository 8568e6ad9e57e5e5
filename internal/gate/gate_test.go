package gate

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
)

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
			{"GET", "/v1/x?+.method=DELETE"},
			{"GET", "/v1/x?$httpMethod=DELETE"},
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

func TestASecretsOwnHeaderIsASlotOnAllOfItsHost(t *testing.T) {
	r := newRig(t, nil, "api.example.com", `secrets.s = {header = "X-Billing: v1 {} end", routes = ["api.example.com/v1/**"]}`)
	for _, path := range []string{"/v1/x", "/other"} {
		r.ask(true, "GET", "https://api.example.com"+path, "x-billing", "rooms-own", "x_billing", "rooms-own")
	}
	if seen := r.mock.Seen(); strings.Contains(seen, "rooms-own") || strings.Count(seen, "X-Billing: v1 "+key+" end\n") != 1 {
		t.Errorf("the mock saw\n%s", seen)
	}
}

func TestAFormCannotClaimAnotherMethod(t *testing.T) {
	const plain, parts = "application/x-www-form-urlencoded", "multipart/form-data; boundary=b"
	part := func(disposition string) string {
		return "--b\r\nContent-Disposition: form-data;" + disposition + "\r\n\r\nDELETE\r\n--b--\r\n"
	}
	bothVersions(t, func(t *testing.T, h2 bool) {
		for rule, matters := range map[string]bool{"KEY@POST api.example.com": true, "KEY@api.example.com": false} {
			var whole atomic.Int64
			r := newRig(t, func(_ http.ResponseWriter, r *http.Request) {
				if body, err := io.ReadAll(r.Body); err == nil && len(body) > 0 {
					whole.Add(1)
				}
			}, rule)
			if !h2 { // upstream too
				r.transport().https.ForceAttemptHTTP2, r.transport().https.HTTP2 = false, nil
			}
			for _, c := range []struct {
				kind, body string
				overrides  bool
			}{
				{plain, "_method=DELETE", true},
				{plain, "a=" + strings.Repeat("x", 200<<10) + "&%5Fmethod=DELETE", true},
				{plain, "payment_method=card&note=_method%3D", false},
				{parts, part(` name="_method"`), true},
				{parts, part("\r\n NAME=\\_method"), true},
				{parts, part(` name="payment_method"; filename="_method"` + "\r\n\r\n" + `<input name="_method">`), false},
			} {
				before := whole.Load()
				got := r.post(h2, "https://api.example.com/", c.body, "Content-Type", c.kind)
				if refused := c.overrides && matters; strings.HasPrefix(got, "403") != refused || (whole.Load() == before) != refused {
					t.Errorf("%s: %.80q got %q", rule, c.body, got)
				}
			}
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
	r.transport().https.TLSClientConfig.RootCAs = x509.NewCertPool()
	if got := r.ask(true, "GET", "https://api.example.com/"); !strings.HasPrefix(got, "502") || !strings.Contains(got, "certificate") || r.mock.Seen() != "" {
		t.Errorf("got %q, and the mock saw %q", got, r.mock.Seen())
	}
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
		fmt.Fprint(conn, key)
	}, "KEY@api.example.com")
	socket := r.open(false, "GET", "https://api.example.com/", "Connection", "Upgrade", "Upgrade", "websocket").Body
	fmt.Fprint(socket.(io.Writer), "frame")
	if got, _ := io.ReadAll(socket); string(got) != "frame"+strings.Repeat("*", len(key)) || !strings.Contains(r.mock.Seen(), key) {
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
	r.broken = errors.ErrUnsupported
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
