package mcp

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/secret"
	"github.com/agent-room/room/internal/text"
)

// Answers are what the user says about a server where its definition does not. An item of Hosts or Headers can start with
// the label of a part and =, and then says that this is a token, and concerns it alone.
type Answers struct {
	Hosts   []string // rules for what a server on standard streams connects to
	Headers []string // in which it sends a token, with {} for the value
	Plain   []string // the labels of parts that are no secrets
}

// A Proposal says what a server needs, and what importing it would grant. It holds no secret's value.
type Proposal struct {
	Name    string   `json:"name"`
	Project string   `json:"project,omitempty"`
	State   State    `json:"state"`
	Runs    string   `json:"runs"`           // its command or address
	Code    string   `json:"code,omitempty"` // the user's own script or folder of code that the room is shown
	Allow   []string `json:"allow"`
	Tokens  []Token  `json:"tokens"`
	Plain   []string `json:"plain"`             // the parts that come in on the user's word
	Unclear []string `json:"unclear"`           // those that could be secrets, of which the user has said nothing
	Problem string   `json:"problem,omitempty"` // why it cannot be imported as it is

	server Server
}

// A Token is a part of a definition that becomes a named secret.
type Token struct {
	Name   string   `json:"name"` // of its variable, header or flag
	Secret string   `json:"secret"`
	From   string   `json:"from"`
	Header string   `json:"header"`
	Routes []string `json:"routes"`

	value secret.Value // if it has to be stored
}

// A service is where the token in a well-known variable goes.
type service struct{ variables, host, header string }

const bearer = "Authorization: Bearer {}"

var services = []service{
	{"github_personal_access_token github_token gh_token", "api.github.com", bearer},
	{"gitlab_personal_access_token gitlab_token", "gitlab.com/api/**", bearer},
	{"slack_bot_token", "slack.com/api/**", bearer},
	{"notion_token notion_api_key", "api.notion.com", bearer},
	{"sentry_access_token sentry_auth_token", "sentry.io/api/**", bearer},
	{"stripe_secret_key", "api.stripe.com", bearer},
	{"supabase_access_token", "api.supabase.com", bearer},
	{"firecrawl_api_key", "api.firecrawl.dev", bearer},
	{"perplexity_api_key", "api.perplexity.ai", bearer},
	{"context7_api_key", "context7.com/api/**", bearer},
	{"linear_api_key", "api.linear.app", "Authorization: {}"},
	{"brave_api_key", "api.search.brave.com", "X-Subscription-Token: {}"},
	{"figma_api_key", "api.figma.com", "X-Figma-Token: {}"},
	{"exa_api_key", "api.exa.ai", "X-Api-Key: {}"},
}

// Propose works out what importing a server would grant. With no answers, one that was imported keeps what it has.
func Propose(r Run, s Server, a Answers) Proposal {
	v := r.weigh(s)
	p := Proposal{Name: s.Name, Project: s.Project, State: v.state, Runs: s.shown(), Code: v.ownCode, Problem: v.reason,
		Allow: []string{}, Tokens: []Token{}, Plain: []string{}, Unclear: []string{}}
	if v.state == Blocked {
		return p
	}
	var earlier config.Import
	if granted := r.Imports[s.importName()]; granted.Definition == s.decided(granted.Plain).digest() {
		earlier = granted
	}
	for _, part := range s.parts {
		switch isToken := len(about(part.label, slices.Concat(a.Hosts, a.Headers))) > 0; {
		case part.class == plain, isToken:
		case slices.Contains(a.Plain, part.label), slices.Contains(earlier.Plain, part.label):
			p.Plain = append(p.Plain, part.label)
		case part.class == unclear && earlier.Definition == "":
			p.Unclear = append(p.Unclear, part.label)
		}
	}
	p.server = s.decided(p.Plain)
	tokens := slices.DeleteFunc(p.server.of(token), func(t part) bool { return slices.Contains(p.Unclear, t.label) })
	hosts := s.general(a.Hosts)
	p.Allow = append(p.Allow, p.server.hosts(hosts, earlier.Allow, v.registry)...)
	if v.state == Ready && len(a.Hosts) == 0 { // it runs as it is, and lacks at most the hosts that it is pointed at
		p.Allow = append([]string{}, slices.DeleteFunc(mentionedHosts(s.parts), r.allowsHost)...)
	}
	for i, t := range tokens {
		var old config.Secret
		if len(earlier.Secrets) == len(tokens) {
			old = r.Defined[earlier.Secrets[i]]
		}
		p.Tokens = append(p.Tokens, p.server.proposeToken(t, len(tokens) == 1, a, old))
	}
	// A route allows its requests for as long as its secret lasts, and a rule would outlast that.
	for _, t := range p.Tokens {
		p.Allow = slices.DeleteFunc(p.Allow, func(rule string) bool { return slices.Contains(t.Routes, rule) })
	}
	if err := cmp.Or(s.checkAnswers(a), p.check(r)); err != nil {
		p.Problem = err.Error()
	}
	return p
}

// about returns the answers that concern one part, less its label.
func about(label string, answers []string) (found []string) {
	for _, answer := range answers {
		if rest, ok := strings.CutPrefix(answer, label+"="); ok {
			found = append(found, rest)
		}
	}
	return found
}

// general returns the answers that name no part.
func (s Server) general(answers []string) []string {
	return slices.DeleteFunc(slices.Clone(answers), func(answer string) bool {
		label, _, assigns := strings.Cut(answer, "=")
		return assigns && slices.Contains(labels(s.parts), label)
	})
}

// hosts returns the rules that the server gets apart from the routes of its tokens.
func (s Server) hosts(given, earlier []string, registry string) []string {
	rules := slices.Concat(earlier, s.routes(), given)
	if registry != "" {
		rules = append(rules, registry)
	}
	if len(rules) == 0 || len(rules) == 1 && registry != "" {
		rules = append(rules, mentionedHosts(s.parts)...)
	}
	slices.Sort(rules)
	return slices.Compact(rules)
}

// routes returns the rules that cover a remote server. One that speaks SSE takes its requests at a path of its own choice.
func (s Server) routes() []string {
	address := s.address()
	if address == nil || isLocal(address) || s.at(inURL)[0].class != plain {
		return nil
	}
	host := hostRule(address)
	path := strings.TrimSuffix(address.Path, "/")
	if path == "" || s.options["type"] == "sse" || strings.HasSuffix(path, "/sse") || !isWords(path, 12, true) {
		return []string{host}
	}
	return []string{host + path, host + path + "/**"}
}

func hostRule(address *url.URL) string {
	return strings.TrimPrefix(address.Scheme+"://"+address.Host, "https://")
}

// mentionedHosts returns the hosts of the addresses among the parts that are plain.
func mentionedHosts(parts []part) (hosts []string) {
	for _, p := range parts {
		address, err := url.Parse(p.value.Reveal())
		if p.class == plain && err == nil && address.Scheme == "https" && address.Host != "" && !isLocal(address) {
			hosts = append(hosts, hostRule(address))
		}
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

// serviceName returns the first word of a variable's name, as github is of GITHUB_TOKEN.
func serviceName(variable string) string {
	first, _, _ := strings.Cut(strings.ToLower(variable), "_")
	return first
}

// serviceOf returns where a token goes, with no host unless the definition leaves no doubt. That is the address in a variable
// that is named for the same service, or else the host of a well-known token, if nothing points the server at another.
func (s Server) serviceOf(t part) service {
	found := service{header: bearer}
	if i := slices.IndexFunc(services, func(known service) bool { return isOneOf(known.variables, t.key) }); i >= 0 {
		found = services[i]
	}
	isOfService := func(variable string) bool { return t.place == inEnv && serviceName(variable) == serviceName(t.key) }
	if hosts := mentionedHosts(slices.DeleteFunc(s.at(inEnv), func(p part) bool { return !isOfService(p.key) })); len(hosts) == 1 {
		found.host = hosts[0]
		return found
	}
	const hostWords = "host hostname url uri endpoint domain instance"
	namesHost := func(p part) bool { return strings.Contains(p.text(), "://") || hasWord(hostWords, p.key) }
	exportsHost := func(variable string) bool { // on the host, the server inherits it
		name, _, _ := strings.Cut(variable, "=")
		return isOfService(name) && hasWord(hostWords, name)
	}
	if slices.ContainsFunc(s.parts, namesHost) || slices.ContainsFunc(os.Environ(), exportsHost) {
		found.host = ""
	}
	return found
}

// proposeToken says where a token goes. Old is its secret from an import of the same definition, if there was one.
func (s Server) proposeToken(t part, isOnly bool, a Answers, old config.Secret) Token {
	name := cmp.Or(old.Name, s.secretName(t))
	proposed := Token{Name: t.label, Secret: name, From: "keyring:" + name, Routes: []string{}}
	if t.from.Kind == "" {
		proposed.value = secret.New(strings.TrimFunc(t.value.Reveal(), isBlank))
	} else {
		proposed.From = string(t.from.Kind) + ":" + t.from.Ref
	}
	if t.place == inHeader {
		proposed.Header = t.key + ": " + t.prefix + "{}"
		proposed.Routes = append(proposed.Routes, s.routes()...)
		return proposed
	}
	known := s.serviceOf(t)
	headers, routes := about(t.label, a.Headers), about(t.label, a.Hosts)
	if isOnly {
		headers = append(headers, s.general(a.Headers)...)
	}
	if old.Header != "" {
		headers = append(headers, old.Header+": "+old.Prefix+"{}"+old.Suffix)
	}
	proposed.Header = cmp.Or(append(headers, known.header)...)
	if isOnly && len(routes) == 0 {
		routes = slices.DeleteFunc(s.general(a.Hosts), isPreset)
	}
	switch {
	case len(routes) > 0:
	case len(old.Routes) > 0:
		routes = old.Destinations()
	case known.host != "":
		routes = []string{known.host}
	}
	proposed.Routes = append(proposed.Routes, routes...)
	return proposed
}

func isPreset(rule string) bool { return strings.HasPrefix(strings.TrimSpace(rule), "@") }

func (s Server) checkAnswers(a Answers) error {
	for _, label := range a.Plain {
		if !slices.Contains(labels(s.parts), label) {
			return fmt.Errorf("it has no part named %.40s; give --plain a name that this list shows", text.Variable(label))
		}
	}
	if s.IsRemote() && len(a.Hosts)+len(a.Headers) > 0 {
		return errors.New("its address and headers say where its token goes; drop --host and --header")
	}
	return nil
}

// check says what keeps a proposal from being granted.
func (p Proposal) check(r Run) error {
	s := p.server
	if slices.ContainsFunc(s.at(inURL), func(address part) bool { return address.class != plain }) {
		return errors.New("its address could hold a secret, and the gate adds those only to headers; move that to a header, or if there is none, pass --plain address")
	}
	if len(p.Unclear) > 0 {
		return fmt.Errorf("%s could be a secret; pass --plain=%[1]s if the room may see it, or --host=%[1]s=HOST if it is a token for that host", p.Unclear[0])
	}
	if label := s.leak(); label != "" {
		return fmt.Errorf("its token is also in its %s; take it out of that", label)
	}
	if _, err := policy.ParseRules(p.Allow); err != nil {
		return err
	}
	for i, t := range s.of(token) {
		if err := p.Tokens[i].check(r, t, p.Tokens[:i]); err != nil {
			return err
		}
	}
	return nil
}

func (t Token) check(r Run, from part, earlier []Token) error {
	value := strings.TrimFunc(from.value.Reveal(), isBlank)
	switch {
	case from.place == inDir || strings.Contains(value, "://") || strings.HasPrefix(value, "/") && r.isPath(value):
		return fmt.Errorf("%s is a file or an address, and the gate can add only a token to HTTPS requests; if the room may see it, pass --plain=%[1]s", t.Name)
	case from.place == inHeader && len(t.Routes) == 0:
		return errors.New("a token travels only over HTTPS to a named host, and this server is on localhost; give it an https address")
	case len(t.Routes) == 0:
		return fmt.Errorf("room cannot know where it sends %s; pass --host=%[1]s=HOST, or --plain=%[1]s if that is no secret", t.Name)
	case slices.ContainsFunc(t.Routes, isPreset):
		return fmt.Errorf("%s cannot go to a preset; name the host of its service", t.Name)
	case value == "" && (from.from.Kind == "" || from.from.Kind == secret.File):
		return fmt.Errorf("%s has no value; set it for the agent first", t.Name)
	case value == "":
		return fmt.Errorf("its token is in %s, which is not set; export that", from.from)
	}
	if existing, taken := r.Defined[t.Secret]; taken && existing.Var != t.variable() {
		return fmt.Errorf("your configuration has a secret of its own named %s; rename that", t.Secret)
	}
	key, err := policy.HeaderKey("", t.Header)
	if err != nil {
		return err
	}
	for _, other := range earlier {
		otherKey, _ := policy.HeaderKey("", other.Header) // it has been checked
		if otherKey.Header == key.Header && slices.ContainsFunc(other.Routes, func(route string) bool { return slices.Contains(t.Routes, route) }) {
			return fmt.Errorf("%s and %s would go in one header; pass --header=%[2]s='NAME: {}', or --plain for the one that is no secret", other.Name, t.Name)
		}
	}
	_, err = policy.NewGrant(t.Secret, key, t.Routes)
	return cmp.Or(err, secret.New(value).CheckLine())
}

// variable holds the token's placeholder in the room. It is not the host's, which other programs there would take for theirs.
func (t Token) variable() string { return strings.ToUpper(strings.ReplaceAll(t.Secret, "-", "_")) }

// Grant returns the tables that carry a proposal out in the user's file, and the values to store, by name.
func (p Proposal) Grant() (tables []config.Table, values map[string]secret.Value, err error) {
	if p.Problem != "" {
		return nil, nil, fmt.Errorf("%s: %s", text.Line(p.Name), p.Problem)
	}
	values = map[string]secret.Value{}
	var secrets []string
	for _, t := range p.Tokens {
		secrets = append(secrets, t.Secret)
		if t.value.Reveal() != "" {
			values[t.Secret] = t.value
		}
		tables = append(tables, config.Table{Section: config.SecretsKey, Name: t.Secret, Pairs: []config.Pair{
			config.TextPair("from", t.From),
			config.TextPair("env", t.variable()),
			config.TextPair("header", t.Header),
			config.ListPair("routes", t.Routes),
		}})
	}
	return append(tables, config.Table{Section: config.ImportsKey, Name: p.server.importName(), Pairs: []config.Pair{
		config.TextPair("definition", p.server.digest()),
		config.ListPair("allow", p.Allow),
		config.ListPair("secrets", secrets),
		config.ListPair("plain", p.Plain),
	}}), values, nil
}
