package policy

import (
	"maps"
	"testing"
)

func TestARepositoryHasOneSpelling(t *testing.T) {
	for in, want := range map[string]string{
		"git.example.com/team/app":                   "git.example.com/team/app",
		"https://GIT.example.com/team/app.git/":      "git.example.com/team/app",
		"git@git.example.com:team/app.git":           "git.example.com/team/app",
		"git.example.com:team/app":                   "git.example.com/team/app",
		"git@git.example.com:2024/app":               "git.example.com/2024/app",
		"ssh://git@git.example.com:2222/team/app":    "git.example.com/team/app",
		"git.example.com:8443/team/app":              "git.example.com:8443/team/app",
		"https://git.example.com:8443/team/app.git/": "git.example.com:8443/team/app",
	} {
		if g, err := NewGit(in, Git{}); err != nil || g.repo.String() != want {
			t.Errorf("%q: got %+v, %v", in, g, err)
		}
	}
}

func TestWhichRefsAPatternCovers(t *testing.T) {
	g, _ := NewGit("a.com/b", Git{Push: []string{"refs/heads/agent/**", "refs/heads/fix-*"}, Force: []string{"refs/heads/wip"}})
	for ref, want := range map[string][2]bool{
		"refs/heads/agent/x": {true}, "refs/heads/agent/x/y": {true}, "refs/heads/fix-1": {true}, "refs/heads/wip": {true, true},
		"refs/heads/agent": {}, "refs/heads/agents/x": {}, "refs/heads/Agent/x": {}, "refs/heads/fix-1/x": {}, "refs/tags/agent/x": {}, "refs/heads/wip/x": {},
	} {
		if got := [2]bool{g.MayPush(ref), g.MayForce(ref)}; got != want {
			t.Errorf("%s: got %v", ref, got)
		}
	}
}

func TestOnlyTheRepositorysOwnAddressesAreRewritten(t *testing.T) {
	g, _ := NewGit("a.com/team/app", Git{})
	got := g.Rewrites([]string{"ssh://me@A.com:22/team/app.git", "git@mirror.com:team/app.git", "me@a.com:team/other", "https://a.com/team/app", "/srv/team/app"})
	want := map[string]string{}
	for _, address := range []string{"git@a.com:team/app", "ssh://git@a.com/team/app", "ssh://me@A.com:22/team/app"} {
		want[address] = "https://a.com/team/app"
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestAnOrganisationIsOnlyFetchedFrom(t *testing.T) {
	for _, repo := range []string{"a.com/*", "a.com/**", "a.com/*/app", "a.com/team/a*", "a.com/team/*/*", "*.a.com/team/*"} {
		if _, err := NewGit(repo, Git{}); err == nil {
			t.Errorf("%s was taken", repo)
		}
	}
	if _, err := NewGit("a.com/team/*", Git{Push: []string{"refs/heads/x"}}); err == nil {
		t.Error("an organisation takes pushes")
	}
	git, _ := NewGit("a.com/top/team/*", Git{})
	p := Policy{Grants: []Grant{{Key: Bearer("KEY"), Git: git}}}
	for path, want := range map[string]struct {
		action  Action
		secrets int
	}{"/top/team/app/x": {Forward, 1}, "/top": {Forward, 0}, "/": {Forward, 0}, "/top/other": {}, "/other": {}} {
		q, _ := request("GET https://a.com" + path)
		if got := p.Request(q); got.Action != Refuse {
			t.Errorf("%s passes as a page", path)
		}
		q.GoGet = true
		if got := p.Request(q); got.Action != want.action || len(got.Grants) != want.secrets {
			t.Errorf("%s: got %+v", path, got)
		}
	}
}

func TestAnOrganisationsSecretGoesToNoNeighbourAndNoPush(t *testing.T) {
	git, _ := NewGit("a.com/team/*", Git{})
	p := Policy{Allow: rules(t, "a.com | http://a.com | @web"), Grants: []Grant{{Key: Bearer("KEY"), Git: git}}}
	for text, want := range map[string]bool{
		"GET https://a.com/team/app.git/info/refs":            true,
		"POST https://a.com/t%65am/app/git-upload-pack":       true,
		"GET https://a.com/team-b/app/info/refs":              false,
		"GET https://a.com/team.git/info/refs":                false,
		"GET https://a.com/team%2Fx/app/info/refs":            false,
		"GET https://a.com/team/sub%2Fapp/info/refs":          false,
		"GET https://a.com/team/sub%5Capp/info/refs":          false,
		"GET https://a.com/team//info/refs":                   false,
		"GET https://a.com:8443/team/app/info/refs":           false,
		"GET http://a.com/team/app/info/refs":                 false,
		"POST https://a.com/team/app/git-receive-pack":        false,
		"POST https://a.com/team/app/info/lfs/objects/batch":  false,
		"POST https://a.com/team/app/git-upload-pack/../edit": false,
	} {
		q, err := request(text)
		if got := p.Request(q); (err == nil && len(got.Grants) > 0) != want {
			t.Errorf("%s: got %+v, %v", text, got, err)
		}
	}
}
