package policy

import (
	"testing"

	"github.com/agent-room/room/internal/bodyscan"
)

func TestWhatTheWebPresetAllows(t *testing.T) {
	for _, c := range []struct {
		deny, request string
		want          bool
	}{
		{"", "GET https://a.com/x?y", true},
		{"", "HEAD http://a.com/", true},
		{"", "GET https://11.0.0.1/", true},
		{"", "POST https://a.com/", false},
		{"", "OPTIONS https://a.com/", false},
		{"", "get https://a.com/", false},
		{"", "GET https://a.com:8443/", false},
		{"", "GET http://a.com:443/", false},
		{"", "GET tcp://a.com:443/", false},
		{"", "GET http://localhost/", false},
		{"", "GET http://127.0.0.1/", false},
		{"", "GET http://10.0.0.1/", false},
		{"", "GET http://169.254.0.7/", false},
		{"", "GET http://[::ffff:100.64.0.1]/", false},
		{"", "GET http://[fd00::1]/", false},
		{"*.a.com", "GET https://b.a.com/", false},
		{"a.com/x/**", "GET http://a.com/X/y", false},
		{"a.com/x/**", "GET https://a.com/y", true},
		{"@web", "GET https://a.com/", false},
	} {
		q, err := request(c.request)
		p := Policy{Allow: rules(t, Web), Deny: rules(t, c.deny)}
		if got := p.Request(q); err != nil || (got.Action == Forward) != c.want || got.PublicOnly != c.want {
			t.Errorf("%+v: got %+v, %v", c, got, err)
		}
		if got := p.Connection(q.Target); got.Action == Tunnel {
			t.Errorf("%+v is tunnelled", c)
		}
		sending := q
		sending.Sends = true
		if got := p.Request(sending); got.Action != Refuse {
			t.Errorf("%+v passes with a body", c)
		}
		p.Stack = Secret
		if got := p.Request(q); got.Action != Refuse {
			t.Errorf("%+v passes in the secret stack", c)
		}
	}
}

func TestTheWebPresetLeavesOtherRulesAsTheyAre(t *testing.T) {
	q, _ := request("GET https://a.com/x")
	for _, deny := range []string{"", Web} {
		p := Policy{Allow: rules(t, "@web | GET a.com/x | b.com"), Deny: rules(t, deny)}
		if got := p.Request(q); got.Rule != "GET a.com/x" || got.Action != Forward || got.PublicOnly {
			t.Errorf("denying %q: got %+v", deny, got)
		}
		if got := p.Connection(Target{HTTPS, Endpoint{"b.com", 443}}); got.Action != Tunnel {
			t.Errorf("denying %q: got %+v", deny, got)
		}
	}
	if _, err := NewGrant("TOKEN", Bearer("TOKEN"), []string{Web}); err == nil {
		t.Error("a secret took the web for a route")
	}
}

func TestWhatAServiceMayReadUnderTheWebPreset(t *testing.T) {
	for _, c := range []struct {
		allow, deny   string
		stack         Stack
		pages, domain bool
	}{
		{"", "", Daily, false, false},
		{Web, "", Daily, true, true},
		{Web, "POST b.com", Daily, true, true},
		{Web, "b.com/x", Daily, false, true},
		{Web, "x.a.com", Daily, false, false},
		{Web, Web, Daily, false, false},
		{Web, "", Secret, false, false},
	} {
		p := Policy{Allow: rules(t, c.allow), Deny: rules(t, c.deny), Stack: c.stack}
		passes := func(kind bodyscan.Kind, address string) bool {
			return p.Onward(bodyscan.Destination{Kind: kind, Address: address}).Action != Refuse
		}
		if p.HasWholeWeb() != c.pages || passes(bodyscan.Pages, "") != c.pages || passes(bodyscan.Domain, "a.com") != c.domain {
			t.Errorf("%+v is wrong about downloads", c)
		}
		if passes(bodyscan.Anywhere, "") || passes(bodyscan.Server, "https://a.com/mcp") {
			t.Errorf("%+v lets the service send", c)
		}
	}
}
