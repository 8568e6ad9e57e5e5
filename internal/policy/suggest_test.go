package policy

import (
	"slices"
	"testing"
)

func TestARefusalSuggestsTheNarrowestRule(t *testing.T) {
	golang, _ := LoadEcosystem("go")
	bucket := rules(t, golang.DefaultRoutes[0])[0]
	registries := map[string][]string{
		"go": {golang.Public}, "npm": {"https://a.com/npm"}, "cargo": {"https://a.com"}, "github": {"https://github.com"},
	}
	for _, c := range []struct{ allow, client, request, want string }{
		{"", "npm/10", "GET https://a.com/npm/left-pad", "@npm"},
		{"", "npm/10", "PUT https://a.com/npm/left-pad", "PUT a.com/npm/left-pad"},
		{"", "curl", "GET https://a.com/other", "@cargo"},
		{"", "git", "POST https://github.com/a/b.git/git-upload-pack", "@github"},
		{"", "git", "POST https://github.com/a/b.git/git-receive-pack", "POST github.com/a/b.git/git-receive-pack"},
		{"", "", "POST https://api.anthropic.com/v1/messages", "@claude"},
		{"", "Go-http-client/2.0", "GET https://" + string(bucket.Host) + "/" + bucket.pattern.strict[0] + "/x.zip", "@go"},
		{"", "curl", "GET https://b.com/x", "GET,HEAD b.com"},
		{"GET b.com/y", "curl", "GET https://b.com/x", "GET b.com/x"},
	} {
		q, _ := request(c.request)
		if got := (Policy{Allow: rules(t, c.allow)}).Suggest(q, c.client, func(name string) []string { return registries[name] }); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestNoToolIsAskedWithoutAHint(t *testing.T) {
	q, _ := request("GET https://b.com/x")
	Policy{}.Suggest(q, "curl", func(name string) []string {
		if !slices.Contains([]string{"cargo", "github"}, name) { // their settings are only read
			t.Errorf("asked about %s", name)
		}
		return nil
	})
}

func TestGoReachesOnlyThePublicProxysOwnBucket(t *testing.T) {
	golang, _ := LoadEcosystem("go")
	bucket := rules(t, golang.DefaultRoutes[0])[0]
	host := "GET https://" + string(bucket.Host)
	module := host + "/" + bucket.pattern.strict[0] + "/8e29-example.com:api-v0.1.0.zip"
	public, _ := golang.Rules([]string{golang.Public + "/"})
	mirror, _ := golang.Rules([]string{"https://mirror.example.com"})
	if !decideURL(t, Policy{Allow: public}, module) || decideURL(t, Policy{Allow: public}, host+"/other/x") || decideURL(t, Policy{Allow: mirror}, module) {
		t.Errorf("the rules are %v and %v", public, mirror)
	}
}
