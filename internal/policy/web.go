package policy

import (
	"net/http"
	"slices"
)

// Web is the preset that allows GET and HEAD, without a body, at any public host on the ports of HTTPS and HTTP.
// As a deny rule it takes that preset away, and leaves what other rules allow.
const Web = "@web"

var webRule = Rule{web: true, methods: []string{http.MethodGet, http.MethodHead}}

// IsWeb reports whether the rule is the preset Web.
func (r Rule) IsWeb() bool { return r.web }

// HasWeb reports whether the preset Web holds. Before a service may read pages for the room, ask HasWholeWeb instead.
func (p Policy) HasWeb() bool {
	return slices.ContainsFunc(p.Allow, Rule.IsWeb) && !slices.ContainsFunc(p.Deny, Rule.IsWeb) && p.Stack.Forbids(webRule) == ""
}

// HasWholeWeb reports whether the preset Web holds and no deny rule takes a page from it. Only then may a service read
// pages of its own choice for the room, since it knows nothing of those rules.
func (p Policy) HasWholeWeb() bool {
	return p.HasWeb() && !slices.ContainsFunc(p.Deny, Rule.deniesPages)
}

// WithWeb gives the policy with the preset Web among its allow rules.
func (p Policy) WithWeb() Policy {
	p.Allow = append(slices.Clip(p.Allow), webRule)
	return p
}

func (r Rule) deniesPages() bool { return !r.web && r.hasMethod(http.MethodGet) }

// webOpens reports whether the preset Web holds, and t may be a public web server.
// Where a name leads is for the gate to check: see Verdict.PublicOnly.
func (p Policy) webOpens(t Target) bool {
	addr, literal := t.Host.Addr()
	return p.HasWeb() && t.Scheme != TCP && t.Port == t.Scheme.DefaultPort() && t.Host != "" && (!literal || Public(addr, nil))
}

// IsDownload reports whether the request asks for something, and sends nothing but its address and header.
func (q Request) IsDownload() bool { return webRule.hasMethod(q.Method) && !q.Sends }
