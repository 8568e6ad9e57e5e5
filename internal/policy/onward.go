package policy

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"

	"github.com/agent-room/room/internal/bodyscan"
)

// An API is a service's routes on which a request can have it connect elsewhere.
type API struct {
	Routes  []Rule
	Scanner *bodyscan.Scanner
}

// builtInFields reads the description of one of the APIs in presets/apis.
func builtInFields(name string) (fields bodyscan.Fields, err error) {
	data, err := presets.ReadFile("presets/apis/" + name + ".toml")
	if err != nil {
		names, _ := fs.Glob(presets, "presets/apis/*.toml")
		for i, file := range names {
			names[i] = strings.TrimSuffix(path.Base(file), ".toml")
		}
		return fields, fmt.Errorf("there is no api %.80q; use one of %s, or describe yours under [apis.NAME]", name, strings.Join(names, ", "))
	}
	return fields, toml.NewDecoder(strings.NewReader(string(data))).DisallowUnknownFields().Decode(&fields)
}

// compileAPIs gives each key the scanners of the APIs that it names.
func (p *Preset) compileAPIs() error {
	scanners := map[string]*bodyscan.Scanner{"": nil}
	var names []string
	for i, key := range p.Keys {
		p.Keys[i].scanners = scanners
		names = slices.AppendSeq(names, maps.Keys(key.routesByAPI()))
	}
	for _, provider := range p.Providers {
		for i := range provider.Keys {
			provider.Keys[i].scanners = scanners
		}
		names = slices.AppendSeq(names, maps.Keys(provider.APIRoutes))
	}
	for _, name := range names {
		if _, done := scanners[name]; done {
			continue
		}
		var err error
		if scanners[name], err = p.compileAPI(name); err != nil {
			return err
		}
	}
	return nil
}

func (p *Preset) compileAPI(name string) (*bodyscan.Scanner, error) {
	fields, own := p.APIs[name]
	if !own {
		var err error
		if fields, err = builtInFields(name); err != nil {
			return nil, err
		}
	}
	scanner, err := bodyscan.Compile(fields)
	if err != nil {
		return nil, fmt.Errorf("[apis.%s]: %w", name, err)
	}
	return scanner, nil
}

// APIsOn gives the key's APIs on the hosts of a secret's routes. They cover the key's own routes wherever on those hosts
// their endpoint is.
func (k PresetKey) APIsOn(routes []Rule) (apis []API) {
	byAPI := k.routesByAPI()
	for _, name := range slices.Sorted(maps.Keys(byAPI)) {
		api := API{Scanner: k.scanners[name]}
		if api.Scanner == nil {
			continue
		}
		for _, route := range routes {
			place := Rule{Scheme: route.Scheme, Host: route.Host, Subdomains: route.Subdomains, port: route.port}
			rules, _ := ParseRules(withEndpoint(byAPI[name], place.String()+"/**")) // ParsePreset has checked them
			for _, rule := range rules {
				if !slices.ContainsFunc(api.Routes, func(known Rule) bool { return known.String() == rule.String() }) {
					api.Routes = append(api.Routes, rule)
				}
			}
		}
		apis = append(apis, api)
	}
	return apis
}

// builtInScanners has the scanner for each rule that an agent's @preset stands for.
var builtInScanners = sync.OnceValue(func() map[string]*bodyscan.Scanner {
	scanners := map[string]*bodyscan.Scanner{}
	for _, name := range PresetNames() {
		preset, _ := LoadPreset(name) // a test loads each
		for _, key := range preset.Keys {
			for api, routes := range key.routesByAPI() {
				rules, _ := ParseRules(withEndpoint(routes, key.Endpoint.Default)) // a key with no default endpoint has none
				for _, rule := range rules {
					scanners[rule.String()] = key.scanners[api]
				}
			}
		}
	}
	return scanners
})

// Scanner gives the scanner for what an allowed request carries, or nil if its service is not known to connect elsewhere.
// A built-in preset's routes have theirs whatever the command is.
func (p Policy) Scanner(q Request, v Verdict) *bodyscan.Scanner {
	for _, api := range p.APIs {
		if slices.ContainsFunc(api.Routes, func(r Rule) bool { return r.denies(q) }) { // which is the widest reading
			return api.Scanner
		}
	}
	if !strings.Contains(v.Rule, "/") {
		return nil
	}
	return builtInScanners()[v.Rule]
}

// Onward decides on a connection that a service would make for the room, as on one of the room's own.
func (p Policy) Onward(d bodyscan.Destination) Verdict {
	switch d.Kind {
	case bodyscan.Anywhere:
		return Verdict{Reason: d.Cause + " lets the service connect to hosts that the request does not name, so no rule can allow it; leave it out"}
	case bodyscan.Pages:
		return p.pages(d.Cause)
	}
	q, err := onwardRequest(d)
	if err != nil {
		return Verdict{Reason: d.Cause + " has the service connect elsewhere, and " + err.Error()}
	}
	var v Verdict
	where := q.Authority()
	switch addr, literal := q.Host.Addr(); {
	case literal && (!addr.IsGlobalUnicast() || addr.IsPrivate()):
		v.Reason = "that address is another machine's there than here"
	case slices.ContainsFunc(p.Grants, func(g Grant) bool { return g.brokers(q.Target) }):
		v.Reason = "that host has a secret, so it takes no credential of the room's own"
	case d.Kind == bodyscan.Domain:
		where += " and its subdomains"
		v = p.domain(q)
	case d.Kind == bodyscan.Server:
		v = p.server(q)
	default:
		v = p.Request(q)
	}
	if v.Action == Refuse {
		v.Reason = d.Cause + " has the service connect to " + where + ", and " + v.Reason
	}
	return v
}

// pages decides on downloads from wherever a service likes.
func (p Policy) pages(cause string) Verdict {
	if p.HasWholeWeb() {
		return Verdict{Action: Forward, Rule: Web}
	}
	reason := cause + " lets the service read any page, "
	if i := slices.IndexFunc(p.Deny, func(r Rule) bool { return r.web || r.deniesPages() }); i >= 0 {
		return Verdict{Rule: p.Deny[i].String(), Reason: fmt.Sprintf("%sand it would not keep to the deny rule %q; leave it out", reason, p.Deny[i])}
	}
	if ceiling := p.Stack.Forbids(webRule); ceiling != "" {
		return Verdict{Reason: reason + "and " + ceiling + "; leave it out"}
	}
	return Verdict{Reason: reason + "which only " + Web + " allows, and that lets data out to any host", Missing: Web}
}

// OnwardHost gives the host of a destination, or "" if it has no valid one.
func OnwardHost(d bodyscan.Destination) Host {
	q, _ := onwardRequest(d)
	return q.Host
}

var errAddress = errors.New("its address is not a plain http or https one")

// onwardRequest refuses an address in which two parsers could find different hosts.
func onwardRequest(d bodyscan.Destination) (q Request, err error) {
	address := d.Address
	if d.Kind == bodyscan.Domain {
		address = "https://" + address
	}
	u, err := url.Parse(address)
	unusual := func(r rune) bool { return r <= ' ' || r == '\\' }
	if err != nil || u.User != nil || strings.ContainsFunc(address, unusual) || strings.ContainsFunc(u.Host, func(r rune) bool { return r > '~' }) {
		return q, errAddress
	}
	q.Method, q.Scheme = "GET", Scheme(u.Scheme)
	var errEndpoint, errPath error
	q.Endpoint, errEndpoint = ParseEndpoint(u.Host, q.Scheme.DefaultPort())
	q.Path, errPath = ParsePath(u.EscapedPath())
	if q.Scheme != HTTPS && q.Scheme != HTTP || errEndpoint != nil || errPath != nil {
		return q, errAddress
	}
	return q, nil
}

// server decides on the two methods by which MCP is spoken.
func (p Policy) server(q Request) Verdict {
	get := p.Request(q)
	q.Method = "POST"
	post := p.Request(q)
	switch {
	case post.Missing != "" && get.Missing != "":
		rule := q.rule()
		rule.methods = []string{"GET", "POST"}
		return unlisted(rule)
	case post.Action == Refuse:
		return post
	}
	return get
}

// domain decides on downloads from all of a host and of every name below it.
func (p Policy) domain(q Request) Verdict {
	concerns := func(r Rule) bool { return r.names(q.Host) || strings.HasSuffix("."+string(r.Host), "."+string(q.Host)) }
	for _, r := range p.Deny {
		if r.ecosystem != "" || !r.web && concerns(r) && r.hasMethod(q.Method) {
			return denied(r)
		}
	}
	if slices.ContainsFunc(p.Grants, func(g Grant) bool { return slices.ContainsFunc(g.rules(), concerns) }) {
		return Verdict{Reason: "one of those has a secret"}
	}
	if p.webOpens(q.Target) {
		return Verdict{Action: Forward, Rule: Web}
	}
	for _, subdomains := range []bool{false, true} {
		covers := func(r Rule) bool {
			named := r.names(q.Host)
			if subdomains {
				named = r.Subdomains && (named || r.Host == q.Host)
			}
			return named && r.Scheme == q.Scheme && r.Port() == q.Port && r.hasMethod(q.Method) && (r.path == "" || r.path == "/**")
		}
		if !slices.ContainsFunc(p.Allow, covers) {
			rule := q.Target.rule()
			rule.methods, rule.Subdomains = []string{q.Method}, subdomains
			return unlisted(rule)
		}
	}
	return Verdict{Action: Forward}
}
