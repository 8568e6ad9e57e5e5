package config

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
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

	Projects []string // the top folders of the projects whose every run gets it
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

// A secretTable is one [secrets.NAME] table as it is written. A pointer tells a missing key from an empty one.
type secretTable struct {
	From        *string     `toml:"from"`
	Env         string      `toml:"env"`
	Header      string      `toml:"header"`
	User        string      `toml:"user"`
	Routes      []string    `toml:"routes"`
	TTL         *string     `toml:"ttl"`
	MaxRequests *int64      `toml:"max_requests"`
	Projects    []string    `toml:"projects"`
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

// check returns the Secret that the table defines. Without a source, the value is the one stored under its name.
func (t secretTable) check(name, home string) (Secret, error) {
	s := Secret{From: secret.Source{Kind: secret.Keyring, Ref: name}}
	var err error
	if t.From != nil {
		if s.From, err = parseSource("from", t.From, home); err != nil {
			return Secret{}, err
		}
	}
	key, err := t.key(s.From)
	if err != nil {
		return Secret{}, err
	}
	if s.Grant, err = policy.NewGrant(name, key, t.Routes); err != nil {
		return Secret{}, under("routes", err)
	}
	switch {
	case len(t.Routes) == 0 && t.Git == nil:
		return Secret{}, errors.New(`it goes nowhere; add routes = ["GET api.example.com/v1/**"], or git = { repo = "HOST/PATH" }`)
	case t.AWS != nil && (t.Git != nil || t.OAuth != nil || t.Header != "" || t.User != "" || t.Env != ""):
		return Secret{}, errors.New("aws signs requests, so it takes no git, oauth, header, user or env; drop those")
	}
	if s.TTL, err = t.ttl(); err != nil {
		return Secret{}, err
	}
	if s.MaxRequests, err = t.maxRequests(); err != nil {
		return Secret{}, err
	}
	if s.Projects, err = t.projects(home); err != nil {
		return Secret{}, err
	}
	if t.Git != nil {
		if s.Git, err = t.Git.check(s.User); err != nil {
			return Secret{}, under("git", err)
		}
	}
	if t.OAuth != nil {
		if s.OAuth, s.ClientSecret, err = t.OAuth.check(home); err != nil {
			return Secret{}, under("oauth", err)
		}
	}
	if t.AWS != nil {
		if s.AWS, err = t.AWS.check(); err != nil {
			return Secret{}, under("aws", err)
		}
		if s.KeyID, err = parseSource("key_id", t.AWS.KeyID, home); err != nil {
			return Secret{}, under("aws", err)
		}
		if s.SessionToken, err = parseSource("session_token", t.AWS.SessionToken, home); err != nil {
			return Secret{}, under("aws", err)
		}
	}
	return s, nil
}

// projects returns the full paths of the folders that the table names.
func (t secretTable) projects(home string) ([]string, error) {
	var folders []string
	for _, folder := range t.Projects {
		folder = strings.TrimSpace(folder)
		if rest, ok := strings.CutPrefix(folder, "~/"); ok {
			folder = home + "/" + rest
		} else if !strings.HasPrefix(folder, "/") {
			return nil, fmt.Errorf(`projects: %.80q does not start with / or ~/; write a project's top folder, as in projects = ["~/src/app"]`, folder)
		}
		folders = append(folders, filepath.Clean(folder))
	}
	return folders, nil
}

// parseSource reads the source under a key. A missing key gives the zero Source.
func parseSource(key string, written *string, home string) (secret.Source, error) {
	if written == nil {
		return secret.Source{}, nil
	}
	source, err := secret.ParseSource(*written, home)
	return source, under(key, err)
}

func checkVar(key, name string) error {
	if name != "" && !policy.ValidVar(name) {
		return fmt.Errorf("%s: %.80q cannot name a variable; use letters, digits and underscores, with no $", key, text.Variable(name))
	}
	return nil
}

// key says how the value is sent, and in which variable the room has its placeholder.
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

// ttl returns 0 if there is no limit. It refuses a written zero, which could be meant as none or as no limit.
func (t secretTable) ttl() (time.Duration, error) {
	if t.TTL == nil {
		return 0, nil
	}
	ttl, err := time.ParseDuration(strings.ReplaceAll(*t.TTL, " ", ""))
	if err != nil || ttl <= 0 {
		return 0, fmt.Errorf(`ttl: %.80q is no length of time; write one like "45m" or "36h", or drop the key`, *t.TTL)
	}
	return ttl, nil
}

// maxRequests returns 0 if there is no limit, and refuses a written zero as ttl does.
func (t secretTable) maxRequests() (int64, error) {
	if t.MaxRequests == nil {
		return 0, nil
	}
	if *t.MaxRequests <= 0 {
		return 0, errors.New("max_requests: write 1 or more, or drop the key")
	}
	return *t.MaxRequests, nil
}

// check returns what the table allows git. The secret's own user stands in if the table names none.
func (t gitTable) check(user string) (*policy.Git, error) {
	if strings.TrimSpace(t.Repo) == "" {
		return nil, errors.New(`add repo = "HOST/PATH"`)
	}
	git, err := policy.NewGit(t.Repo, policy.Git{
		User:    cmp.Or(t.User, user),
		Push:    trimmed(t.Push),
		Force:   trimmed(t.Force),
		Options: trimmed(t.Options),
		Remotes: trimmed(t.Remotes),
	})
	if err != nil {
		return nil, err
	}
	return git, checkUser(t.User)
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

// check returns how the token is refreshed, and the source of the client's secret, which may be absent.
func (t oauthTable) check(home string) (*policy.OAuth, secret.Source, error) {
	if t.TokenURL == "" {
		return nil, secret.Source{}, errors.New(`add token_url = "https://HOST/PATH"`)
	}
	oauth, err := policy.NewOAuth(t.TokenURL, strings.TrimSpace(t.ClientID), strings.TrimSpace(t.RefreshEnv))
	if err != nil {
		return nil, secret.Source{}, under("token_url", err)
	}
	if err := checkVar("refresh_env", oauth.RefreshVar); err != nil {
		return nil, secret.Source{}, err
	}
	clientSecret, err := parseSource("client_secret", t.ClientSecret, home)
	return oauth, clientSecret, err
}

// check returns which requests the gate signs.
func (t awsTable) check() (*policy.AWS, error) {
	aws := &policy.AWS{Services: trimmed(t.Services), Region: strings.TrimSpace(t.Region), AnyOperation: t.AnyOperation}
	invalid := func(name string) bool { return !policy.ValidAWSName(name) }
	notS3 := func(name string) bool { return !policy.IsS3(name) }
	switch {
	case len(aws.Services) == 0 || slices.ContainsFunc(aws.Services, invalid):
		return nil, errors.New(`name the services as they sign, in lower case, as in services = ["s3"]`)
	case !t.AnyOperation && slices.ContainsFunc(aws.Services, policy.IsS3) && slices.ContainsFunc(aws.Services, notS3):
		return nil, errors.New("a room could sign an S3 request for the other service to get it past S3's checks; give S3 a secret of its own")
	case aws.Region != "" && invalid(aws.Region):
		return nil, errors.New(`region: write one like "eu-west-1"`)
	}
	return aws, nil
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
