// Package policy decides where a room may connect and which credentials act for it. Decisions are
// pure: nothing here reads a file, resolves a name or holds a secret's value.
package policy

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/text"
)

// A Policy refuses everything that it does not allow. Deny wins.
type Policy struct {
	Allow  []Rule
	Deny   []Rule
	Grants []Grant
}

// A Grant allows its routes and has the gate add a secret on them.
type Grant struct {
	Var    string // the variable that holds the value outside and the placeholder inside
	Header string
	Prefix string // goes before the value in the header
	Routes []Rule
}

// A Target is a connection's destination.
type Target struct {
	Scheme Scheme
	Endpoint
}

// Authority gives HOST, with the port unless it is the scheme's own.
func (t Target) Authority() string { return t.Host.withPort(t.rule().port) }

// A Request is one HTTP request.
type Request struct {
	Target
	Method string
	Path   Path
}

// An Action is what the gate does with a connection or request.
type Action int

// The zero Action refuses.
const (
	Refuse  Action = iota
	Tunnel         // pass the bytes untouched
	Inspect        // decide on each request
	Forward        // send this request on
)

// A Verdict is a decision with its reason.
type Verdict struct {
	Action   Action
	Reason   string  // why it was refused
	Missing  string  // the rule that would allow it, if one would
	Brokered bool    // the host has a secret, so the room's own credentials stay behind
	Grants   []Grant // the secrets to add
}

// Allowed lists every rule that allows something, the routes of secrets included.
func (p Policy) Allowed() []Rule {
	rules := slices.Clone(p.Allow)
	for _, g := range p.Grants {
		rules = append(rules, g.Routes...)
	}
	return rules
}

// Connection decides on a connection, before anything is resolved.
func (p Policy) Connection(t Target) Verdict {
	inspect := t.Scheme == HTTP || p.brokered(t)
	for _, r := range p.Deny {
		if !r.closes(t) {
			continue
		}
		if !r.narrow() || t.Scheme == TCP {
			return denied(r)
		}
		inspect = true
	}
	opening := slices.DeleteFunc(p.Allowed(), func(r Rule) bool { return !r.opens(t) })
	switch {
	case len(opening) == 0:
		return unlisted(t.rule())
	case inspect && t.Scheme == TCP:
		return Verdict{Reason: "it has a secret, so it takes no raw TCP"}
	case inspect || !slices.ContainsFunc(opening, func(r Rule) bool { return !r.narrow() }):
		return Verdict{Action: Inspect}
	}
	return Verdict{Action: Tunnel}
}

// Request decides on one request.
func (p Policy) Request(q Request) Verdict {
	if v := p.Connection(q.Target); v.Action == Refuse {
		return v
	}
	for _, r := range p.Deny {
		if r.denies(q) {
			return denied(r)
		}
	}
	allows := func(r Rule) bool { return r.allows(q) }
	if !slices.ContainsFunc(p.Allowed(), allows) {
		return unlisted(q.rule())
	}
	v := Verdict{Action: Forward, Brokered: p.brokered(q.Target)}
	for _, g := range p.Grants {
		if q.Scheme == HTTPS && slices.ContainsFunc(g.Routes, allows) {
			v.Grants = append(v.Grants, g)
		}
	}
	return v
}

// brokered reports whether the host has a secret. Raw TCP to another of its ports, such as SSH, is another matter.
func (p Policy) brokered(t Target) bool {
	return slices.ContainsFunc(p.Grants, func(g Grant) bool {
		return slices.ContainsFunc(g.Routes, func(r Rule) bool { return r.names(t.Host) && (t.Scheme != TCP || r.Port() == t.Port) })
	})
}

func denied(r Rule) Verdict {
	return Verdict{Reason: fmt.Sprintf("the rule %q denies it, and a deny rule beats any room allow", r)}
}

func unlisted(r Rule) Verdict { return Verdict{Reason: "no rule allows it", Missing: r.String()} }

func (t Target) rule() Rule {
	r := Rule{Scheme: t.Scheme, Host: t.Host}
	if t.Scheme == TCP || t.Port != t.Scheme.DefaultPort() {
		r.port = t.Port
	}
	return r
}

func (q Request) rule() Rule {
	r := q.Target.rule()
	if slices.Contains(knownMethods, q.Method) {
		r.methods = []string{q.Method}
	}
	for _, segment := range q.Path.strict {
		r.path += "/" + url.PathEscape(segment)
	}
	if len(r.path) > maxRule/2 || r.path == "/" {
		r.path = ""
	}
	return r
}

// ParseGrant reads VAR@RULE.
func ParseGrant(value string) (Grant, error) {
	name, route, ok := strings.Cut(value, "@")
	if !ok || !ValidVar(name) {
		return Grant{}, fmt.Errorf("bad secret %q: write VAR@RULE with a variable's name, as in GITHUB_TOKEN@api.github.com", text.Variable(name))
	}
	return NewGrant(Key{Var: name, Header: "Authorization", Prefix: "Bearer "}, []string{route})
}

// NewGrant binds a key to routes.
func NewGrant(key Key, routes []string) (Grant, error) {
	rules, err := ParseRules(routes)
	if err != nil {
		return Grant{}, err
	}
	for _, r := range rules {
		if r.Scheme != HTTPS {
			return Grant{}, fmt.Errorf("the secret %s cannot go to %q: secrets travel only over HTTPS; name an https route", text.Variable(key.Var), r)
		}
	}
	return Grant{Var: key.Var, Header: key.Header, Prefix: key.Prefix, Routes: rules}, nil
}

// ValidVar reports whether name can name an environment variable.
func ValidVar(name string) bool {
	const digits = "0123456789"
	return name != "" && !strings.Contains(digits, name[:1]) &&
		strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"+digits) == ""
}
