package gate

import (
	"encoding/json"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"testing"
)

func TestARefusalIsJSONForAClientThatWantsThat(t *testing.T) {
	r := newRig(t, nil)
	for _, c := range []struct {
		accept, sends string
		want          bool
	}{
		{"", "", false},
		{"*/*", "", false},
		{"text/plain", "application/json", false},
		{"application/vnd.github+json", "", true},
		{"application/json, */*", "", true},
		{"*/*", "application/json; charset=utf-8", true},
	} {
		response := r.open(true, "GET", "https://api.example.com/", "Accept", c.accept, "Content-Type", c.sends)
		var body struct{ Message string }
		_ = json.NewDecoder(response.Body).Decode(&body)
		labelled := strings.HasPrefix(response.Header.Get("Content-Type"), "application/json")
		if response.StatusCode != 403 || labelled != c.want || strings.Contains(body.Message, "room allow") != c.want {
			t.Errorf("%+v: got %v, %q", c, response.Header, body.Message)
		}
	}
}

func TestARefusalOnASecretsHostSaysThatARuleCarriesNoKey(t *testing.T) {
	r := newRig(t, nil, "KEY@api.example.com/v1/**")
	for host, want := range map[string]bool{"api.example.com": true, "other.example.com": false} {
		if got := r.post(true, "https://"+host+"/v2", "x"); strings.Contains(got, "carries no key") != want || !strings.Contains(got, "room allow POST "+host+"/v2") {
			t.Errorf("got %q", got)
		}
	}
}

func TestAnotherProtocolThroughTheProxyIsLogged(t *testing.T) {
	for _, greeting := range []string{"SSH-2.0-test\r\n", "\x00\x00\x00\x08", ""} {
		r := newRig(t, nil)
		conn := r.dial(Proxy.Port())
		fmt.Fprint(conn, "CONNECT db.example.com:5432 HTTP/1.1\r\nHost: db.example.com:5432\r\n\r\n")
		must(io.ReadFull(conn, make([]byte, len("HTTP/1.1 200 Connection established\r\n\r\n"))))(t)
		fmt.Fprint(conn, greeting)
		conn.Close()
		if e := r.logged(1)[0]; e.Verdict != Denied || e.Suggest != "tcp://db.example.com:5432" {
			t.Errorf("after %q the log has %+v", greeting, e)
		}
	}
}

func TestAClosedPortIsLoggedOnlyUnderAName(t *testing.T) {
	r := newRig(t, nil)
	r.Missed(netip.MustParseAddrPort("127.77.9.9:22"), "db.example.com.") // no name leads there
	for _, name := range []string{"db.example.com.", "localhost.", "not a name.", ""} {
		r.Missed(netip.AddrPortFrom(Address, 22), name)
	}
	var suggested []string
	for _, e := range r.logged(4) {
		suggested = append(suggested, e.Suggest)
	}
	if want := []string{"tcp://db.example.com:22", "", "", ""}; !slices.Equal(suggested, want) {
		t.Errorf("got %q", suggested)
	}
}
