package policy

import (
	"cmp"
	"net/url"
	"strings"
	"testing"
)

func decideURL(t *testing.T, p Policy, request string) bool {
	t.Helper()
	method, address, _ := strings.Cut(request, " ")
	u, err := url.Parse(address)
	if err != nil {
		t.Fatal(err)
	}
	endpoint, errEndpoint := ParseEndpoint(u.Host, 443)
	path, errPath := ParsePath(u.EscapedPath())
	if errEndpoint != nil || errPath != nil {
		t.Fatal(errEndpoint, errPath)
	}
	return p.Request(Request{Target: Target{HTTPS, endpoint}, Method: method, Path: path}).Action == Forward
}

func TestEcosystemsOnlyDownload(t *testing.T) {
	for _, name := range EcosystemNames() {
		e, err := LoadEcosystem(name)
		if err != nil {
			t.Fatal(err)
		}
		registries := []string{"https://mirror.example.com/ours/"}
		if public := cmp.Or(e.Default, e.Public); public != "" {
			registries = append(registries, public)
		}
		rules, err := e.Rules(registries)
		if err != nil || len(rules) < len(registries)+len(e.DefaultRoutes) {
			t.Fatal(name, rules, err)
		}
		for _, r := range rules {
			if methods := strings.Join(r.methods, ","); methods != "GET,HEAD" && r.only != graphQLQueries && (methods != "POST" || !strings.HasSuffix(r.path, "/git-upload-pack")) {
				t.Errorf("@%s has %q", name, r)
			}
		}
		if p := (Policy{Allow: rules}); !decideURL(t, p, "GET https://mirror.example.com/ours/a/b") || decideURL(t, p, "GET https://mirror.example.com/theirs/a") {
			t.Errorf("@%s is not the mirror's folder: %v", name, rules)
		}
		for _, bad := range []string{"https://*.example.com", "https://example.com/*", "PUT https://example.com", "tcp://example.com:1", "https://example.com/a/..", ""} {
			if rules, err := e.Rules([]string{bad}); err == nil {
				t.Errorf("@%s at %q gives %v", name, bad, rules)
			}
		}
	}
}

func TestEcosystemFailsClosedUntilExpanded(t *testing.T) {
	npm, err := ParseRules([]string{" @npm "})
	if err != nil || len(npm) != 1 || npm[0].String() != "@npm" {
		t.Fatal(npm, err)
	}
	all, _ := ParseRules([]string{"*.example.com"})
	if npm, err = Expand(npm, true, map[string][]string{"go": {}}); err != nil {
		t.Fatal(err)
	}
	const download, other = "GET https://mirror.example.com/a", "GET https://other.example.com/"
	if decideURL(t, Policy{Allow: npm}, download) || decideURL(t, Policy{Allow: all, Deny: npm}, other) {
		t.Error("an unexpanded rule let a request through")
	}
	if _, err := NewGrant("TOKEN", Bearer("TOKEN"), []string{"@npm"}); err == nil {
		t.Error("a secret took an ecosystem for a route")
	}
	deny, err := Expand(npm, true, map[string][]string{"npm": {"https://mirror.example.com"}})
	if p := (Policy{Allow: all, Deny: deny}); err != nil || !decideURL(t, p, other) || decideURL(t, p, download) || decideURL(t, p, "PUT https://mirror.example.com/a") {
		t.Errorf("the deny rules are %v, %v", deny, err)
	}
}
