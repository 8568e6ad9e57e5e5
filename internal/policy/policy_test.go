package policy

import (
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"
)

func rules(t testing.TB, list string) []Rule {
	t.Helper()
	if list == "" {
		return nil
	}
	parsed, err := ParseRules(strings.Split(list, " | "))
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

// request reads "METHOD URL".
func request(text string) (Request, error) {
	method, address, _ := strings.Cut(text, " ")
	u, err := url.Parse(address)
	if err != nil {
		return Request{}, err
	}
	q := Request{Target: Target{Scheme: Scheme(u.Scheme)}, Method: method}
	if q.Endpoint, err = ParseEndpoint(u.Host, q.Scheme.DefaultPort()); err != nil {
		return q, err
	}
	q.Path, err = ParsePath(u.EscapedPath())
	return q, err
}

func TestRulesHaveOneSpelling(t *testing.T) {
	for in, want := range map[string]string{
		"example.com":                        "example.com",
		"  HTTPS://Example.COM./ \r\n":       "example.com",
		"get, head\tapi.example.com/v1/**":   "GET,HEAD api.example.com/v1/**",
		"*.bücher.example:8443":              "*.xn--bcher-kva.example:8443",
		"graphql api.example.com/graphql":    "GRAPHQL api.example.com/graphql",
		"http://[0:0::1]:80/a":               "http://[::1]:80/a",
		"[::ffff:192.0.2.1]":                 "192.0.2.1",
		"tcp://db_1.example.com:5432":        "tcp://db_1.example.com:5432",
		"r3---sn.example.com/@scope/*.tgz":   "r3---sn.example.com/@scope/*.tgz",
		"example.com/go/https://example.org": "example.com/go/https://example.org",
	} {
		if rule, err := ParseRule(in); err != nil || rule.String() != want {
			t.Errorf("%q: got %q, %v; want %q", in, rule, err, want)
		}
	}
}

func TestMalformedRulesAreRefused(t *testing.T) {
	for _, in := range []string{
		"", " ", "*", "*.", "**.example.com", "a.*.example.com", "example..com", ".example.com", "-a.example.com", "example.com..",
		"example.com:", "example.com:0", "example.com:65536", "example.com:+1", "::1", "[::1", "[fe80::1%eth0]", "*.192.0.2.1",
		"127.1", "0x7f000001", "2130706433", "a.com,b.com", "a.com b.com", "GET, example.com", "ftp://example.com", "user@example.com",
		"example.com/a?b=c", "example.com/a**", "example.com/../a", "example.com/%zz", "example.com/%00", "example.com/\x1b",
		"GRAPHQL example.com", "GRAPHQL example.com/*", "GET,GRAPHQL example.com/graphql",
		"tcp://example.com", "tcp://*.example.com:22", "GET tcp://example.com:22", "tcp://example.com:22/a",
		strings.Repeat("a", 64) + ".com", "example.com/" + strings.Repeat("a", maxRule),
	} {
		if rule, err := ParseRule(in); err == nil {
			t.Errorf("%q was read as %q", in, rule)
		}
	}
}

func TestRequests(t *testing.T) {
	for _, c := range []struct {
		allow, deny, request string
		want                 bool
	}{
		{"", "", "GET https://a.com/", false},
		{"a.com", "", "GET https://A.com.:443/x", true},
		{"a.com", "", "GET http://a.com/", false},
		{"a.com", "", "GET http://a.com:443/", false},
		{"a.com", "", "GET https://a.com:8443/", false},
		{"a.com", "", "GET https://b.a.com/", false},
		{"*.a.com", "", "GET https://c.b.a.com/", true},
		{"*.a.com", "", "GET https://a.com/", false},
		{"*.a.com", "", "GET https://xa.com/", false},
		{"GET a.com", "", "HEAD https://a.com/", false},
		{"GET a.com", "", "get https://a.com/", false},
		{"a.com/v1", "", "GET https://a.com/v1?q=1", true},
		{"a.com/v1", "", "GET https://a.com/v1/", false},
		{"a.com/v1", "", "GET https://a.com/V1", false},
		{"a.com/v1/*", "", "GET https://a.com/v1/x", true},
		{"a.com/v1/*", "", "GET https://a.com/v1/x/y", false},
		{"a.com/v1/*", "", "GET https://a.com/v1/x%2fy", false},
		{"a.com/v1/*", "", "GET https://a.com/v1/x%5cy", false},
		{"a.com/v1/**", "", "GET https://a.com/v1", true},
		{"a.com/v1/**", "", "GET https://a.com/v1/@s%2fp/-/p.tgz", true},
		{"a.com/v1/**", "", "GET https://a.com/v10", false},
		{"a.com/v1/**", "", "GET https://a.com/v1%2fx", false},
		{"a.com/**/*.tgz", "", "GET https://a.com/x/y/z.tgz", true},
		{"a.com/**/*.tgz", "", "GET https://a.com/admin;.tgz", false},
		{"a.com/%2A", "", "GET https://a.com/x", false},

		{"a.com", "a.com", "GET https://a.com/", false},
		{"b.a.com", "*.a.com", "GET https://b.a.com/", false},
		{"http://a.com:8080", "a.com", "GET http://a.com:8080/", false},
		{"a.com", "http://a.com", "GET https://a.com/", true},
		{"a.com", "a.com:8443", "GET https://a.com/", true},
		{"a.com", "POST a.com", "GET https://a.com/", true},
		{"a.com", "POST a.com", "post https://a.com/", false},
		{"a.com", "a.com/admin/**", "GET https://a.com/public", true},
		{"a.com", "a.com/admin/**", "GET https://a.com//admin/x", false},
		{"a.com", "a.com/admin/**", "GET https://a.com/%61dmin%2fx", false},
		{"a.com", "a.com/admin/**", "GET https://a.com/ADMIN;v=1/x", false},
		{"a.com", "a.com/admin", "GET https://a.com/admin/", false},
	} {
		q, err := request(c.request)
		got := Policy{Allow: rules(t, c.allow), Deny: rules(t, c.deny)}.Request(q)
		if err != nil || (got.Action == Forward) != c.want {
			t.Errorf("%+v: got %+v, %v", c, got, err)
		}
	}
}

func TestDotSegmentsAreRefusedInEveryEncoding(t *testing.T) {
	for _, path := range []string{"/..", "/a/./b", "/a/%2e%2E/b", "/a/%2e%2e%2fb", "/a/..%5cb", "/a/..;x/b", "/a/%252e%252e/b", "*", strings.Repeat("/a", 300)} {
		if _, err := ParsePath(path); err == nil {
			t.Errorf("%q passed", path)
		}
	}
}

func TestConnectionsAreTunnelledOnlyWhenNothingNeedsSeeing(t *testing.T) {
	for _, c := range []struct {
		allow, deny, secret, target string
		want                        Action
	}{
		{"a.com", "", "", "https://a.com", Tunnel},
		{"a.com | GET a.com/x", "", "b.com", "https://a.com", Tunnel},
		{"GET a.com", "", "", "https://a.com", Inspect},
		{"a.com", "a.com/x", "", "https://a.com", Inspect},
		{"a.com", "", "a.com/x", "https://a.com", Inspect},
		{"a.com:8443", "", "a.com", "https://a.com:8443", Inspect},
		{"http://a.com", "", "", "http://a.com", Inspect},
		{"tcp://a.com:22", "", "a.com", "tcp://a.com:22", Tunnel},
		{"a.com:22", "", "", "tcp://a.com:22", Refuse},
		{"tcp://a.com:443", "a.com/x", "", "tcp://a.com:443", Refuse},
		{"tcp://a.com:443", "", "a.com", "tcp://a.com:443", Refuse},
	} {
		q, err := request("GET " + c.target)
		p := Policy{Allow: rules(t, c.allow), Deny: rules(t, c.deny), Grants: []Grant{{Key: Bearer("KEY"), Routes: rules(t, c.secret)}}}
		if got := p.Connection(q.Target); err != nil || got.Action != c.want {
			t.Errorf("%+v: got %+v, %v", c, got, err)
		}
	}
}

func TestEveryPresetIsWellFormed(t *testing.T) {
	for _, name := range PresetNames() {
		p, err := LoadPreset(name)
		if err != nil || len(rules(t, "@"+name)) == 0 {
			t.Fatalf("%s: %v", name, err)
		}
		for _, rule := range rules(t, "@"+name) {
			if len(rule.methods) == 0 || rule.path == "" {
				t.Errorf("%s: %s should name methods and a path", name, rule)
			}
		}
		if len(p.Instructions) == 0 || !slices.ContainsFunc(p.Keys, func(key PresetKey) bool { return key.Login.File != "" }) {
			t.Errorf("%s should name the user's instructions and login", name)
		}
	}
}

func FuzzRule(f *testing.F) {
	for _, seed := range []string{"GET,HEAD *.example.com:8/a/*/**", "tcp://[::1]:22", "http://bücher.example./%2f"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		rule, err := ParseRule(text)
		if err != nil || len(rule.String()) > maxRule {
			return
		}
		if again, err := ParseRule(rule.String()); err != nil || again.String() != rule.String() {
			t.Errorf("%q became %q and then %q (%v)", text, rule, again, err)
		}
	})
}

// The rule that a refusal suggests must allow that request, and as a deny rule must refuse it.
func FuzzSuggestion(f *testing.F) {
	for _, seed := range []string{"POST https://a.com/v1/x", "GET http://A.com.:81/*/%2f;a//", "GET https://[::1]/é"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		q, err := request(text)
		if err != nil || q.Scheme != HTTP && q.Scheme != HTTPS {
			return
		}
		rule, err := ParseRule(q.rule().String())
		if err != nil || !rule.allows(q) || !rule.denies(q) {
			t.Errorf("%q suggests %q (%v)", text, q.rule(), err)
		}
	})
}

// A name is the same under a second reading, and is either an address or letters that no resolver reads as one.
func FuzzHost(f *testing.F) {
	for _, seed := range []string{"Bücher.Example.", "[::ffff:1.2.3.4]", "1.2.3.4.", "0x7f.1", "ａ。com"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		host, err := ParseHost(text)
		if err != nil {
			return
		}
		_, literal := host.Addr()
		if again, err := ParseHost(string(host)); err != nil || again != host || !literal && strings.Trim(string(host), "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "" {
			t.Errorf("%q became %q and then %q (%v)", text, host, again, err)
		}
	})
}

// What a rule for one folder allows stays in that folder when a server decodes and cleans it.
func FuzzPath(f *testing.F) {
	for _, seed := range []string{"/v1/a%2fb", "/v1/%2e%2e%5c", "/v1;x/..", "//v1/%252e"} {
		f.Add(seed)
	}
	folder, _ := parsePattern("/v1/**")
	f.Fuzz(func(t *testing.T, escaped string) {
		p, err := ParsePath(escaped)
		if err != nil || !folder.surely(p) {
			return
		}
		decoded, _ := url.PathUnescape(escaped)
		for _, reading := range []string{decoded, strings.ReplaceAll(decoded, `\`, "/")} {
			if !strings.HasPrefix(path.Clean(reading)+"/", "/v1/") || !folder.possibly(p) {
				t.Errorf("%q is allowed, and may mean %q", escaped, path.Clean(reading))
			}
		}
	})
}
