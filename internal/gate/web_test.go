package gate

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"testing"
)

func TestTheWebIsOnlyRead(t *testing.T) {
	bothVersions(t, func(t *testing.T, h2 bool) {
		const page = "https://other.example.com/page"
		r := newRig(t, nil, "@web")
		for _, body := range []io.Reader{strings.NewReader("sized"), io.MultiReader(strings.NewReader("streamed"))} {
			if got := r.text(r.send(h2, must(http.NewRequest("GET", page, body))(t))); !strings.HasPrefix(got, "403") {
				t.Errorf("a GET with a body got %q", got)
			}
		}
		for _, got := range []string{
			r.post(h2, page, ""),
			r.ask(h2, "GET", page+"?_method=DELETE"),
			r.ask(false, "GET", page, "Connection", "Upgrade", "Upgrade", "websocket"),
		} {
			if !strings.HasPrefix(got, "403") {
				t.Errorf("got %q", got)
			}
		}
		if seen := r.mock.Seen(); seen != "" {
			t.Fatalf("the mock saw\n%s", seen)
		}
		if got := r.ask(h2, "GET", page); !strings.HasPrefix(got, "200 ok") {
			t.Errorf("got %q", got)
		}
		if !slices.ContainsFunc(r.logged(6), func(e Entry) bool { return e.Verdict == Allowed && e.Rule == "@web" && e.Path == "/page" }) {
			t.Errorf("the log has %+v", r.logged(6))
		}
	})
}

func TestTheWebGetsNoSecretAndNoOtherProtocol(t *testing.T) {
	r := newRig(t, nil, "@web", "KEY@api.example.com/v1/**")
	r.ask(true, "GET", "https://api.example.com/docs", "Authorization", "Bearer own")
	r.ask(false, "GET", "http://api.example.com/v1/x", "Connection", "Upgrade", "Upgrade", "h2c")
	if seen := r.mock.Seen(); strings.Count(seen, "GET api") != 2 || strings.Contains(seen, "Authorization") || strings.Contains(seen, "h2c") {
		t.Errorf("the mock saw\n%s", seen)
	}
	if r.ask(true, "GET", "https://api.example.com/v1/x"); !strings.Contains(r.mock.Seen(), key) {
		t.Error("the secret's own route went without it")
	}
}

func TestTheWebReachesOnlyPublicAddresses(t *testing.T) {
	for _, c := range []struct{ resolved, answer, dialled string }{
		{"11.0.0.1", "502", "11.0.0.1"},
		{"10.0.0.1", "403", ""},
		{"192.168.0.1", "403", ""},
		{"127.0.0.1", "403", ""},
		{"169.254.0.7", "403", ""},
		{"11.0.0.1 fd00::1", "403", ""},
		{"11.0.0.2", "403", ""},
		{"", "502", ""},
	} {
		for _, scheme := range []string{"https", "http"} {
			for _, proxied := range []bool{false, true} {
				r := newRig(t, nil, "@web", "192.168.0.1", "private_networks = ['10.0.0.0/8', '127.0.0.0/8']\ndeny = ['11.0.0.2']")
				asked, want := r.fake(c.resolved), c.dialled
				if proxied {
					r.Upstream.Proxy = func(*url.URL) (*url.URL, error) { return url.Parse("http://proxy.example.com") }
					want = strings.Replace(want, "11.0.0.1", "proxy.example.com", 1)
				}
				got := r.ask(scheme == "https", "GET", scheme+"://api.example.com/")
				dialled, _, _ := net.SplitHostPort((*asked)[len(*asked)-1])
				if !strings.HasPrefix(got, c.answer) || dialled != want {
					t.Errorf("%+v over %s, proxied %v: got %q after asking for %q", c, scheme, proxied, got, *asked)
				}
			}
		}
	}
}

func TestTheWebDoesNotBorrowAConnectionToAPrivateHost(t *testing.T) {
	r := newRig(t, nil, "@web", "GET api.example.com/docs", `private_networks = ["10.0.0.0/8"]`)
	r.fake("10.0.0.1")
	r.Upstream.connect = func(context.Context, string, string) (net.Conn, error) { return net.Dial("tcp", r.mock.Addr) }
	got := fmt.Sprint(r.open(true, "GET", "https://api.example.com/docs").StatusCode, r.open(true, "GET", "https://api.example.com/admin").StatusCode)
	if got != "200 403" {
		t.Errorf("got %s, and the mock saw\n%s", got, r.mock.Seen())
	}
}

func TestTheWebReachesNoNeighbourWithAPublicAddress(t *testing.T) {
	var interfaces []netip.Prefix
	for _, own := range []string{"11.0.0.5/24", "2a00:0:0:1::5/64", "2a00:0:0:2::5/128"} {
		interfaces = append(interfaces, netip.MustParsePrefix(own))
	}
	for addr, want := range map[string]bool{
		"2a00:0:0:1::1": false, "2a00:0:0:2::1": false, "2a00:0:0:3::1": true, "11.0.0.5": false, "::ffff:11.0.0.5": false, "11.0.0.6": true,
	} {
		if got := onInternet(netip.MustParseAddr(addr), interfaces); got != want {
			t.Errorf("%s: got %v", addr, got)
		}
	}
}
