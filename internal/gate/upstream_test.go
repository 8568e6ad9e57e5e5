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
			if public(addr, own) != want {
				t.Errorf("%s: want %v", addr, want)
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
