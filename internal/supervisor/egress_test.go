package supervisor

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/gate"
	"github.com/agent-room/room/internal/lab"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/wire"
)

func TestMain(m *testing.M) { lab.Main(m) }

// The test is the guest, and writes what it likes on the wire.
func TestPromise8AGuestGetsNoMoreThanTheRulesGive(t *testing.T) {
	allowed, canary := lab.NewMock(nil), lab.NewMock(nil)
	defer allowed.Close()
	defer canary.Close()
	rules, errRules := policy.ParseRules([]string{"http://api.example.com"})
	routes, errRoutes := gate.ParseConnectTo([]string{"api.example.com:80=" + allowed.PlainAddr, "other.example.com:80=" + canary.PlainAddr})
	g, errGate := gate.New(gate.Config{
		Policy:       func() (policy.Policy, error) { return policy.Policy{Allow: rules}, nil },
		AllowCommand: func(string) string { return "" }, Log: func(gate.Entry) {}, Upstream: gate.Upstream{ConnectTo: routes},
	})
	near, far := net.Pipe()
	host, errHost := wire.Host(near)
	guest, errGuest := wire.Guest(far)
	if err := errors.Join(errRules, errRoutes, errGate, errHost, errGuest); err != nil {
		t.Fatal(err)
	}
	defer g.Close()
	defer host.Close()
	go serveDials(host, g)

	dial := func(to netip.AddrPort) string {
		var message strings.Builder
		_ = wire.Send(&message, wire.Dial{To: to})
		return message.String()
	}
	web := dial(netip.AddrPortFrom(gate.Address, 80))
	for _, c := range []struct{ opening, host, want string }{
		{web, "api.example.com", "mock saw GET"},
		{web, "other.example.com", "room: refused"},
		{web, canary.PlainAddr, "room: refused"},
		{dial(netip.MustParseAddrPort(canary.PlainAddr)), "api.example.com", ""}, // the host's address means nothing
		{dial(netip.AddrPort{}), "api.example.com", ""},
		{"\xff\xff\xff\xff", "api.example.com", ""},
	} {
		stream, err := guest.Open()
		if err != nil {
			t.Fatal(err)
		}
		fmt.Fprintf(stream, "%sGET / HTTP/1.1\r\nHost: %s\r\nConnection: close\r\n\r\n", c.opening, c.host)
		if got, _ := io.ReadAll(stream); !strings.Contains(string(got), c.want) || c.want == "" && len(got) > 0 || canary.Seen() != "" {
			t.Errorf("%+q got %q, and the canary saw %q", c, got, canary.Seen())
		}
	}
}
