package policy

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agent-room/room/internal/text"
)

// A Grant allows its routes and has the gate add a secret on them.
type Grant struct {
	Name string
	Key
	Routes      []Rule
	TTL         time.Duration // from the start of the run; 0 for no limit
	MaxRequests int64         // in the run; 0 for no limit

	Agent string // whose key it is, in a run that has several agents

	// ModelsOnly means that the secret is a cloud's, and good for more than the calls of models that its routes name.
	ModelsOnly bool

	Git   *Git
	OAuth *OAuth // the secret is a refresh token, and its access tokens go on the routes
	AWS   *AWS   // the secret signs, and is never sent

	// Ended says why the grant no longer acts, as in "has expired". Its hosts stay brokered.
	Ended string
}

// A Key says how a credential is sent.
type Key struct {
	Var            string // holds the placeholder in the room
	Header         string
	Prefix, Suffix string // around the value
	User           string // if set, the value is this user's password in Basic's encoding
}

// Bearer sends a value as a bearer token.
func Bearer(variable string) Key {
	return Key{Var: variable, Header: "Authorization", Prefix: "Bearer "}
}

// Basic sends a value as a user's password.
func Basic(variable, user string) Key {
	return Key{Var: variable, Header: "Authorization", Prefix: "Basic ", User: user}
}

// OAuth says where and how a secret is exchanged for access tokens.
type OAuth struct {
	Endpoint   Rule // the gate answers the room's own requests to it
	ClientID   string
	RefreshVar string // holds the refresh token's placeholder in the room

	Flow          Flow
	Scope, Issuer string // for the flows that need them
}

// A Flow says what an OAuth secret's value is.
type Flow int

// The flows.
const (
	RefreshToken      Flow = iota
	ClientCredentials      // the client's own secret
	SignedAssertion        // an RSA key, as PKCS #8 in base64
)

// NewOAuth reads the address of a token endpoint.
func NewOAuth(tokenURL, clientID, refreshVar string) (*OAuth, error) {
	endpoint, err := parsePlace(tokenURL)
	endpoint.methods = []string{"POST"}
	return &OAuth{Endpoint: endpoint, ClientID: clientID, RefreshVar: refreshVar}, err
}

// AWS says which requests are signed.
type AWS struct {
	Services     []string
	Region       string // none means whichever the client names
	AnyOperation bool   // also S3's operations that reach beyond a request's path
}

// IsS3 reports whether a service has S3's API.
func IsS3(service string) bool {
	return slices.Contains([]string{"s3", "s3express", "s3-outposts", "s3-object-lambda"}, service)
}

// ValidAWSName reports whether name can be a service or region in a signature.
func ValidAWSName(name string) bool {
	return name != "" && len(name) <= 64 && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-") == ""
}

// parsePlace reads one HTTPS address with a path and no wildcard.
func parsePlace(address string) (Rule, error) {
	r, err := ParseRule(address)
	if err == nil && (r.Scheme != HTTPS || r.Subdomains || r.path == "" || len(r.methods) > 0 || strings.Contains(r.path, "*")) {
		err = fmt.Errorf("%q is not one HTTPS address; write HOST[:PORT]/PATH, with no method or wildcard", r)
	}
	return r, err
}

// rules lists all that the grant allows.
func (g Grant) rules() []Rule {
	rules := slices.Clip(g.Routes)
	if g.Git != nil {
		rules = append(append(rules, g.Git.fetches...), g.Git.pushes...)
	}
	if g.OAuth != nil {
		rules = append(rules, g.OAuth.Endpoint)
	}
	return rules
}

// Destinations says where the secret goes, for a list.
func (g Grant) Destinations() []string {
	places := []string{}
	for _, r := range g.Routes {
		places = append(places, r.String())
	}
	if g.Git != nil {
		places = append(places, "git "+g.Git.String())
	}
	return places
}

// brokers reports whether t is on one of the grant's hosts. Raw TCP to another of its ports, such as SSH, is another matter.
func (g Grant) brokers(t Target) bool {
	return slices.ContainsFunc(g.rules(), func(r Rule) bool { return r.names(t.Host) && (t.Scheme != TCP || r.Port() == t.Port) })
}

// ParseGrant reads VAR@RULE.
func ParseGrant(value string) (Grant, error) {
	name, route, ok := strings.Cut(value, "@")
	if !ok || !ValidVar(name) {
		return Grant{}, fmt.Errorf("bad secret %q: write VAR@RULE with a variable's name, as in GITHUB_TOKEN@api.github.com", text.Variable(name))
	}
	return NewGrant(name, Bearer(name), []string{route})
}

// NewGrant binds a key to routes.
func NewGrant(name string, key Key, routes []string) (Grant, error) {
	rules, err := ParseRules(routes)
	if err != nil {
		return Grant{}, err
	}
	for _, r := range rules {
		if r.web {
			return Grant{}, fmt.Errorf("the secret %s cannot go to %s, since every host would get it; name its own", text.Variable(name), Web)
		}
		if r.Scheme != HTTPS {
			return Grant{}, fmt.Errorf("the secret %s cannot go to %q: secrets travel only over HTTPS; name an https route", text.Variable(name), r)
		}
	}
	return Grant{Name: name, Key: key, Routes: rules}, nil
}

// ValidVar reports whether name can name an environment variable.
func ValidVar(name string) bool {
	const digits = "0123456789"
	return name != "" && !strings.Contains(digits, name[:1]) &&
		strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"+digits) == ""
}

// Variables lists the variables in which a room gets a placeholder for the grant.
func (g Grant) Variables() []string {
	names := []string{g.Var}
	if g.OAuth != nil {
		names = append(names, g.OAuth.RefreshVar)
	}
	if g.AWS != nil {
		names = append(names, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}
