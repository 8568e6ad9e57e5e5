package mcp

import (
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/contrib"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/secret"
)

// A Run is what decides which servers a room gets.
type Run struct {
	Host
	HasImage bool
	Stack    policy.Stack
	Allow    []policy.Rule // what the run has without any server
	Imports  config.Imports
	Defined  config.Secrets
	Store    secret.Store
}

// A State says whether a run gets a server.
type State string

// The states. A run gets a server in the first two.
const (
	Ready    State = "ready"    // it needs no grant
	Imported State = "imported" // the user has granted what it needs
	Waiting  State = "waiting"  // it needs a host, a token or code of the user's own
	Changed  State = "changed"  // it was imported with another definition
	Blocked  State = "blocked"  // something other than an import has to be done
)

// A verdict is what a run makes of one server.
type verdict struct {
	contrib.Contribution
	state    State
	reason   string // why it is Blocked
	server   Server // as the room starts it
	registry string // the preset that the room downloads it from, or ""
	ownCode  string // as in an installation
}

func blocked(format string, args ...any) verdict {
	return verdict{state: Blocked, reason: fmt.Sprintf(format, args...)}
}

func (r Run) weigh(s Server) verdict {
	if s.obstacle != "" {
		return blocked("%s", s.obstacle)
	}
	granted, wasImported := r.Imports[s.importName()]
	decided := s.decided(granted.Plain)
	isImported := wasImported && granted.Definition == decided.digest() && len(granted.Secrets) == len(decided.of(token))
	if isImported {
		s = decided
	}
	inRoom, installed, err := r.install(s, r.HasImage)
	if err != nil {
		return blocked("%v", err)
	}
	v := verdict{Contribution: installed.Contribution, server: inRoom, registry: installed.registry, ownCode: installed.ownCode}
	switch {
	case isImported:
		return r.withGrant(v, granted)
	case len(s.of(plain)) == len(s.parts) && v.ownCode == "" && r.reaches(s) && r.allowsPreset(v.registry):
		v.state = Ready
	case wasImported:
		v.state = Changed
	default:
		v.state = Waiting
	}
	return v
}

// withGrant adds an import's rules and secrets to a verdict.
func (r Run) withGrant(v verdict, granted config.Import) verdict {
	v.state = Imported
	v.Allow, _ = policy.ParseRules(granted.Allow) // package config has checked them
	rules := v.Allow
	for _, name := range granted.Secrets {
		s, defined := r.Defined[name]
		_, notStored := os.Lstat(r.Store.Path(s.From.Ref))
		switch {
		case !defined, s.From.Kind == secret.Keyring && notStored != nil:
			v.state = Waiting
		case s.From.Kind == secret.Env && strings.TrimSpace(os.Getenv(s.From.Ref)) == "":
			return blocked("its token is in %s, which is not set; export that", s.From)
		case s.From.Kind == secret.File && !exists(s.From.Ref):
			return blocked("its token is in %s, which is missing; put it there", s.From)
		}
		v.Secrets = append(v.Secrets, s)
		rules = slices.Concat(rules, s.Routes)
	}
	for _, rule := range rules {
		if reason := r.Stack.Forbids(rule); reason != "" {
			return blocked("%s", reason)
		}
	}
	if label := v.server.leak(); label != "" {
		return blocked("its token is also in its %s; take it out of that", label)
	}
	return v
}

// reaches reports whether the run can connect to a server without a grant. One on localhost is looked for in the room.
func (r Run) reaches(s Server) bool {
	address := s.address()
	if address == nil || isLocal(address) {
		return true
	}
	return r.allowsHost(hostRule(address))
}

func (r Run) allowsHost(host string) bool {
	wanted, err := policy.ParseRule(host)
	return err == nil && slices.ContainsFunc(r.Allow, func(rule policy.Rule) bool {
		return rule.Scheme == wanted.Scheme && rule.Hosts() == wanted.Hosts() && rule.Port() == wanted.Port()
	})
}

func (r Run) allowsPreset(name string) bool {
	return name == "" || slices.ContainsFunc(r.Allow, func(rule policy.Rule) bool { return rule.String() == name })
}

// address returns that of a remote server, or nil.
func (s Server) address() *url.URL {
	for _, p := range s.at(inURL) {
		if address, err := url.Parse(p.text()); err == nil {
			return address
		}
	}
	return nil
}

func isLocal(address *url.URL) bool { return isOneOf("localhost 127.0.0.1 ::1", address.Hostname()) }

// clashes reports whether two servers have different tokens for one header on one route, where the gate would add only the first.
func (v verdict) clashes(other verdict) bool {
	for i, mine := range v.server.of(token) {
		for j, theirs := range other.server.of(token) {
			a, b := v.Secrets[i], other.Secrets[j]
			isShared := func(route string) bool { return slices.Contains(b.Destinations(), route) }
			if mine.value.Reveal() != theirs.value.Reveal() && a.Header == b.Header && slices.ContainsFunc(a.Destinations(), isShared) {
				return true
			}
		}
	}
	return false
}

// A Choice is the servers that a run gets, and what they add to it.
type Choice struct {
	contrib.Contribution
	LeftOut []string // the names of the others

	chosen []verdict
}

// Choose takes the servers that need no grant, and those whose definition is as it was when the user imported it.
// A stranger's code gets none.
func Choose(r Run, servers []Server) Choice {
	var c Choice
	if r.Stack == policy.Stranger {
		return c
	}
	for _, s := range servers {
		v := r.weigh(s)
		if v.state != Ready && v.state != Imported {
			c.LeftOut = append(c.LeftOut, s.Name)
			continue
		}
		if i := slices.IndexFunc(c.chosen, v.clashes); i >= 0 {
			c.Remarks = append(c.Remarks, fmt.Sprintf("the MCP server %.80q stays out, since its requests would get the token of %.80q; switch one off, or give their secrets different routes", s.Name, c.chosen[i].server.Name))
			continue
		}
		c.chosen = append(c.chosen, v)
		v.Mounts = slices.DeleteFunc(v.Mounts, func(m boundary.Mount) bool {
			_, shown := boundary.TopMount(c.Mounts, m.Target)
			return shown
		})
		c.Contribution = contrib.Merge(c.Contribution, v.Contribution)
	}
	return c
}

// Definitions returns the chosen servers by name, as the agent in the room with this seed of placeholders is to read them.
func (c Choice) Definitions(seed string) Table {
	definitions := Table{}
	for _, v := range c.chosen {
		placeholders := map[string]string{}
		for i, t := range v.server.of(token) {
			// Another agent's server may have a token for the same host.
			placeholders[t.label] = policy.AgentsPlaceholder(secret.Placeholder(seed, v.Secrets[i].Var), v.server.agent)
		}
		definitions[v.server.Name] = v.server.definition(placeholders)
	}
	return definitions
}
