package policy

import (
	"strings"
	"testing"
)

func TestARequestGetsOneAgentsKey(t *testing.T) {
	var p Policy
	for _, line := range []string{"first A a.example.com", "second B a.example.com b.example.com", "- C a.example.com/user"} {
		words := strings.Fields(line)
		grant, err := NewGrant(words[1], Key{Header: words[1]}, words[2:])
		if err != nil {
			t.Fatal(err)
		}
		grant.Agent = strings.Trim(words[0], "-")
		p.Grants = append(p.Grants, grant)
	}
	for _, c := range []struct{ agent, host, path, want string }{
		{"", "a.example.com", "/", "A"},
		{"", "b.example.com", "/", "B"},
		{"second", "a.example.com", "/", "B"},
		{"second", "a.example.com", "/user", "BC"},
		{"first", "b.example.com", "/", ""},
		{"third", "a.example.com", "/", ""},
	} {
		path, _ := ParsePath(c.path)
		q := Request{Target: Target{HTTPS, Endpoint{Host(c.host), 443}}, Method: "GET", Path: path}
		q.Agent = AgentIn("Bearer " + AgentsPlaceholder(PlaceholderPrefix+"0f", c.agent))
		v, got := p.Request(q), ""
		for _, grant := range v.Grants {
			got += grant.Name
		}
		if got != c.want || (v.Action == Refuse) != (c.want == "") {
			t.Errorf("%+v: got %+v", c, v)
		}
	}
}
