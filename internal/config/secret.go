package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/secret"
	"github.com/agent-room/room/internal/text"
)

// A Secret says where a credential comes from and where it goes.
type Secret struct {
	policy.Grant
	From                              secret.Source
	ClientSecret, KeyID, SessionToken secret.Source // may be absent
}

// Sources lists all that the secret reads.
func (s Secret) Sources() []secret.Source {
	return slices.DeleteFunc([]secret.Source{s.From, s.ClientSecret, s.KeyID, s.SessionToken}, func(s secret.Source) bool { return s.Kind == "" })
}

// Secrets are the secrets of the user's file, by name.
type Secrets map[string]Secret

// Files lists the files that the secrets are read from, as they are written.
func (secrets Secrets) Files() (files []string) {
	for _, s := range secrets {
		for _, source := range s.Sources() {
			if source.Kind == secret.File {
				files = append(files, source.Ref)
			}
		}
	}
	return files
}

type secretTable struct {
	From        *string     `toml:"from"`
	Env         string      `toml:"env"`
	Header      string      `toml:"header"`
	User        string      `toml:"user"`
	Routes      []string    `toml:"routes"`
	TTL         *string     `toml:"ttl"`
	MaxRequests *int64      `toml:"max_requests"`
	Git         *gitTable   `toml:"git"`
	OAuth       *oauthTable `toml:"oauth"`
	AWS         *awsTable   `toml:"aws"`
}

type gitTable struct {
	Repo    string   `toml:"repo"`
	User    string   `toml:"user"`
	Push    []string `toml:"push"`
	Force   []string `toml:"force"`
	Options []string `toml:"options"`
	Remotes []string `toml:"remotes"`
}

type oauthTable struct {
	TokenURL     string  `toml:"token_url"`
	ClientID     string  `toml:"client_id"`
	ClientSecret *string `toml:"client_secret"`
	RefreshEnv   string  `toml:"refresh_env"`
}

type awsTable struct {
	Services     []string `toml:"services"`
	Region       string   `toml:"region"`
	KeyID        *string  `toml:"key_id"`
	SessionToken *string  `toml:"session_token"`
	AnyOperation bool     `toml:"any_operation"`
}

func (t secretTable) check(name, home string) (Secret, error) {
	s := Secret{From: secret.Source{Kind: secret.Keyring, Ref: name}}
	if err := readSource("from", t.From, home, &s.From); err != nil {
		return s, err
	}
	key, err := t.key(s.From)
	if err != nil {
		return s, err
	}
	if s.Grant, err = policy.NewGrant(name, key, t.Routes); err != nil {
		return s, under("routes", err)
	}
	switch {
	case len(t.Routes) == 0 && t.Git == nil:
		return s, errors.New(`it goes nowhere; add routes = ["GET api.example.com/v1/**"], or git = { repo = "HOST/PATH" }`)
	case t.AWS != nil && (t.Git != nil || t.OAuth != nil || t.Header != "" || t.User != "" || t.Env != ""):
		return s, errors.New("aws signs requests, so it takes no git, oauth, header, user or env; drop those")
	}
	return s, cmp.Or(t.limits(&s.Grant), under("git", t.Git.check(&s)), under("oauth", t.OAuth.check(&s, home)), under("aws", t.AWS.check(&s, home)))
}

func readSource(key string, written *string, home string, into *secret.Source) (err error) {
	if written != nil {
		*into, err = secret.ParseSource(*written, home)
	}
	return under(key, err)
}

func checkVar(key, name string) error {
	if name != "" && !policy.ValidVar(name) {
		return fmt.Errorf("%s: %.80q cannot name a variable; use letters, digits and underscores, with no $", key, text.Variable(name))
	}
	return nil
}

func (t secretTable) key(from secret.Source) (policy.Key, error) {
	variable := strings.TrimSpace(t.Env)
	if variable == "" && from.Kind == secret.Env && t.OAuth == nil && t.AWS == nil {
		variable = from.Ref
	}
	if err := cmp.Or(checkVar("env", variable), checkUser(t.User)); err != nil {
		return policy.Key{}, err
	}
	switch {
	case t.User != "" && t.Header != "":
		return policy.Key{}, errors.New("user sends the value as a Basic password, so it takes no header; drop one of the two")
	case t.User != "":
		return policy.Basic(variable, t.User), nil
	case t.Header == "":
		return policy.Bearer(variable), nil
	}
	return policy.HeaderKey(variable, t.Header)
}

func checkUser(user string) error {
	if strings.Contains(user, ":") {
		return errors.New("user: a name cannot have a colon; give the password with from")
	}
	return nil
}

// limits refuses zero, which could be meant as none or as no limit.
func (t secretTable) limits(g *policy.Grant) (err error) {
	if t.TTL != nil {
		if g.TTL, err = time.ParseDuration(strings.ReplaceAll(*t.TTL, " ", "")); err != nil || g.TTL <= 0 {
			return fmt.Errorf(`ttl: %.80q is no length of time; write one like "45m" or "36h", or drop the key`, *t.TTL)
		}
	}
	if t.MaxRequests != nil {
		if g.MaxRequests = *t.MaxRequests; g.MaxRequests <= 0 {
			return errors.New("max_requests: write 1 or more, or drop the key")
		}
	}
	return nil
}

func (t *gitTable) check(s *Secret) (err error) {
	if t == nil {
		return nil
	} else if strings.TrimSpace(t.Repo) == "" {
		return errors.New(`add repo = "HOST/PATH"`)
	}
	s.Git, err = policy.NewGit(t.Repo, policy.Git{User: cmp.Or(t.User, s.User), Push: trimmed(t.Push), Force: trimmed(t.Force), Options: trimmed(t.Options), Remotes: trimmed(t.Remotes)})
	return cmp.Or(err, checkUser(t.User))
}

// trimmed drops the spaces around items, and the items that are only spaces.
func trimmed(items []string) (kept []string) {
	for _, item := range items {
		if item = strings.TrimSpace(item); item != "" {
			kept = append(kept, item)
		}
	}
	return kept
}

func (t *oauthTable) check(s *Secret, home string) (err error) {
	if t == nil {
		return nil
	} else if t.TokenURL == "" {
		return errors.New(`add token_url = "https://HOST/PATH"`)
	}
	s.OAuth, err = policy.NewOAuth(t.TokenURL, strings.TrimSpace(t.ClientID), strings.TrimSpace(t.RefreshEnv))
	return cmp.Or(under("token_url", err), checkVar("refresh_env", s.OAuth.RefreshVar), readSource("client_secret", t.ClientSecret, home, &s.ClientSecret))
}

func (t *awsTable) check(s *Secret, home string) error {
	if t == nil {
		return nil
	}
	s.AWS = &policy.AWS{Services: trimmed(t.Services), Region: strings.TrimSpace(t.Region), AnyOperation: t.AnyOperation}
	switch {
	case len(s.AWS.Services) == 0 || slices.ContainsFunc(s.AWS.Services, func(name string) bool { return !policy.ValidAWSName(name) }):
		return errors.New(`name the services as they sign, in lower case, as in services = ["s3"]`)
	case !t.AnyOperation && slices.ContainsFunc(s.AWS.Services, func(name string) bool { return policy.IsS3(name) != policy.IsS3(s.AWS.Services[0]) }):
		return errors.New("a room could sign an S3 request for the other service to get it past S3's checks; give S3 a secret of its own")
	case s.AWS.Region != "" && !policy.ValidAWSName(s.AWS.Region):
		return errors.New(`region: write one like "eu-west-1"`)
	}
	return cmp.Or(readSource("key_id", t.KeyID, home, &s.KeyID), readSource("session_token", t.SessionToken, home, &s.SessionToken))
}

// StoredNames lists the values that the secret reads from the user's store.
func (s Secret) StoredNames() (names []string) {
	for _, source := range s.Sources() {
		if source.Kind == secret.Keyring {
			names = append(names, source.Ref)
		}
	}
	return names
}
