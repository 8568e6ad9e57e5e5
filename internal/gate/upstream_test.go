package gate

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/lab"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/wire"
)

func addrs(list string) []netip.Addr {
	var all []netip.Addr
	for text := range strings.FieldsSeq(list) {
		all = append(all, netip.MustParseAddr(text))
	}
	return all
}

func TestWhichAddressesArePublic(t *testing.T) {
	own := addrs("11.0.0.9")
	for want, list := range map[bool]string{
		true: "11.0.0.1 100.128.0.1 172.32.0.1 223.255.255.1 2600::1 ::ffff:11.0.0.1 64:ff9b::b00:1",
		false: `0.0.0.0 10.1.1.1 100.64.0.1 127.0.0.2 169.254.0.7 172.31.0.1 192.0.0.8 192.168.0.1 198.18.0.1 224.0.0.1 240.0.0.1
			255.255.255.255 :: ::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2002:a00:1:: 2001::1 fd00::1 fe80::1 ff02::1
			2600::1%eth0 11.0.0.9 ::ffff:11.0.0.9`,
	} {
		for _, addr := range addrs(list) {
			if policy.Public(addr, own) != want {
				t.Errorf("%s: want %v", addr, want)
			}
		}
	}
}

func TestWhichAddressesANameMayLeadTo(t *testing.T) {
	own := addrs("127.0.0.1 10.0.0.9")
	for _, c := range []struct {
		config  string
		stack   policy.Stack
		yes, no string
	}{
		{``, "", "11.0.0.1", "10.0.0.1 127.0.0.1"},
		{`private_networks = ["10.0.0.0/8", "fd00::/8"]`, "", "10.0.0.1 ::ffff:10.0.0.1 fd00::1", "10.0.0.9 192.168.0.1 fd00:ec2::1"},
		{`private_networks = ["0.0.0.0/0", "::/0"]`, "", "10.0.0.1", "10.0.0.9 127.0.0.1 0.0.0.0 169.254.0.7 ::1 :: fe80::1 64:ff9b::a9fe:7"},
		{`private_networks = ["127.0.0.0/8", "10.0.0.9/32"]`, "", "127.0.0.1 10.0.0.9", "::1"},
		{`private_networks = ["127.0.0.0/8", "10.0.0.9/32", "10.1.0.0/16"]`, policy.Secret, "10.1.0.1", "127.0.0.1 127.0.0.2 10.0.0.9"},
		{`allow = ["10.0.0.1", "10.0.0.2:8443", "GET 10.0.0.3", "http://10.0.0.4:443"]`, "", "10.0.0.1", "10.0.0.2 10.0.0.3 10.0.0.4"},
		{"allow = ['10.0.0.1']\ndeny = ['POST 10.0.0.1', '11.0.0.1']", "", "11.0.0.2", "10.0.0.1 11.0.0.1 ::ffff:11.0.0.1"},
	} {
		parsed := policyOf(t, must(config.Parse(c.config, "/", schema))(t))
		p := policy.Policy{Stack: c.stack, Allow: parsed.Allow, Deny: parsed.Deny, Networks: parsed.Networks}
		for want, list := range map[bool]string{true: c.yes, false: c.no} {
			for _, addr := range addrs(list) {
				if reachable(p, policy.Target{Scheme: policy.HTTPS, Endpoint: policy.Endpoint{Host: "a.example", Port: 443}}, addr, own) != want {
					t.Errorf("%s, stack %q, %s: want %v", c.config, c.stack, addr, want)
				}
			}
		}
	}
}

// fake gives the gate a resolver and a dialler that record what they are asked, and connect to nothing.
func (r rig) fake(resolved string) (asked *[]string) {
	asked = new([]string)
	r.Upstream.ConnectTo = nil
	r.Upstream.lookup = func(_ context.Context, _, host string) ([]netip.Addr, error) {
		*asked = append(*asked, host)
		return addrs(resolved), nil
	}
	r.Upstream.connect = func(_ context.Context, _, address string) (net.Conn, error) {
		*asked = append(*asked, address)
		return nil, errors.ErrUnsupported
	}
	return asked
}

func TestOnlyCheckedAddressesAreDialled(t *testing.T) {
	for _, rule := range []string{"api.example.com", "GET api.example.com"} {
		for _, c := range []struct{ host, resolved, answer, asked string }{
			{"other.example.com", "11.0.0.1", "403", ""}, // not even resolved
			{"api.example.com", "127.0.0.1 10.0.0.1", "403", "api.example.com."},
			{"api.example.com", "10.0.0.1 11.0.0.1 fd00::1 2600::1", "502", "api.example.com. 11.0.0.1:443 [2600::1]:443"},
		} {
			r := newRig(t, nil, rule)
			asked := r.fake(c.resolved)
			if got := r.ask(true, "GET", "https://"+c.host+"/"); !strings.HasPrefix(got, c.answer) || !slices.Equal(*asked, strings.Fields(c.asked)) {
				t.Errorf("%s, %+v: got %q after asking for %q", rule, c, got, *asked)
			}
		}
	}
}

func TestAPrivateNetworkIsDialledOnceTheUserHasGivenIt(t *testing.T) {
	r := newRig(t, nil, "api.example.com", `private_networks = ["10.0.0.0/8"]`)
	asked := r.fake("127.0.0.1 10.0.0.1 192.168.0.1")
	if r.ask(true, "GET", "https://api.example.com/"); !slices.Equal(*asked, []string{"api.example.com.", "10.0.0.1:443"}) {
		t.Errorf("asked for %q", *asked)
	}
}

func TestAProxysErrorPageCannotShowItsPassword(t *testing.T) {
	r := newRig(t, nil, "http://api.example.com")
	proxy := lab.NewMock(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/fine" {
			w.Header().Set("Retry-After", "7")
			w.Header().Set("Quoted", r.Header.Get("Proxy-Authorization"))
			http.Error(w, "kept "+url.QueryEscape(r.Header.Get("Proxy-Authorization")), http.StatusServiceUnavailable)
		}
	}))
	defer proxy.Close()
	r.Upstream.ConnectTo = nil
	r.Upstream.Proxy = func(*url.URL) (*url.URL, error) { return url.Parse("http://me:pw@" + proxy.PlainAddr) }
	for request, want := range map[string]string{"GET /fine": "200", "GET /down": "503 kept", "TRACE /": "502"} {
		method, path, _ := strings.Cut(request, " ")
		if got := r.ask(false, method, "http://api.example.com"+path); !strings.HasPrefix(got, want) || strings.Contains(got, "bWU6cHc") {
			t.Errorf("%s got %q", request, got)
		}
	}
	if seen := proxy.Seen(); !strings.Contains(seen, "GET api.example.com http://api.example.com/fine\n") || strings.Count(seen, "Basic bWU6cHc=") != 3 {
		t.Errorf("the proxy saw\n%s", seen)
	}
}

func TestTheHostsProxyIsUsedAndItsPasswordStaysOutside(t *testing.T) {
	r := newRig(t, nil, "api.example.com", "GET other.example.com")
	proxy := lab.NewMock(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		client, _, _ := http.NewResponseController(w).Hijack()
		service, _ := net.Dial("tcp", r.mock.Addr)
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		wire.Splice(client.(wire.Conn), service.(wire.Conn))
	}))
	defer proxy.Close()
	r.Upstream.ConnectTo = map[policy.Endpoint]policy.Endpoint{}
	r.Upstream.Proxy = func(*url.URL) (*url.URL, error) { return url.Parse("http://me:pw@" + proxy.PlainAddr) }
	for _, host := range []string{"api.example.com", "other.example.com"} {
		if got := r.ask(true, "GET", "https://"+host+"/"); !strings.HasPrefix(got, "200 ok") || !strings.Contains(proxy.Seen(), "CONNECT "+host+":443") {
			t.Errorf("got %q, and the proxy saw\n%s", got, proxy.Seen())
		}
	}
	if credentials := "Basic bWU6cHc="; strings.Count(proxy.Seen(), credentials) != 2 || strings.Contains(r.mock.Seen(), credentials) {
		t.Errorf("the proxy saw\n%s\nand the service\n%s", proxy.Seen(), r.mock.Seen())
	}
}
