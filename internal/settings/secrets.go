package settings

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/secret"
	"github.com/agent-room/room/internal/text"
)

// parseDefinedSecret takes one [secrets.NAME] table, which package config has checked.
func parseDefinedSecret(r raw) (config.Secrets, error) {
	return config.Secrets{r.Text: r.secrets[r.Text]}, nil
}

// parseSecret reads a --secret: the name of one in the user's file, or VAR@RULE.
func parseSecret(r raw) ([]config.Secret, error) {
	if defined, ok := r.secrets[r.Text]; ok {
		return []config.Secret{defined}, nil
	}
	if !strings.Contains(r.Text, "@") {
		return nil, noSuchSecret(r.Text, config.Path(r.in.Home), slices.Sorted(maps.Keys(r.secrets)))
	}
	grant, err := policy.ParseGrant(r.Text)
	if err != nil {
		return nil, err
	}
	return []config.Secret{{Grant: grant, From: secret.Source{Kind: secret.Env, Ref: grant.Var}}}, nil
}

// projectSecrets returns a value like that of a --secret for each secret that the user's file gives to the project.
func projectSecrets(in Input, user file) []Value {
	// With a link in place of a project that lies inside its own, a room could claim that one's secrets.
	project := hostpath.NewWritable(in.Root)
	isThisProject := func(folder string) bool { return hostpath.Real(folder) == in.Root && project.FirstLink(folder) == "" }
	var values []Value
	for _, v := range user.values {
		if v.Key == config.SecretsKey && slices.ContainsFunc(user.Secrets[v.Text].Projects, isThisProject) {
			v.Key = keySecret
			v.row = rowOfKey(keySecret)
			values = append(values, v.parse(in, user.Secrets))
		}
	}
	return values
}

func secretCeiling(stack policy.Stack, v Value) string {
	for _, rule := range (policy.Policy{Grants: []policy.Grant{v.parsed.Secrets[0].Grant}}).Allowed() {
		if reason := stack.Forbids(rule); reason != "" {
			return reason
		}
	}
	return ""
}

func noSuchSecret(name, userFile string, defined []string) error {
	next := "define it as [secrets.NAME] in " + userFile
	if near := text.Nearest(name, defined); near != "" {
		next = "name one in " + userFile + ", such as " + near
	} else if len(defined) > 0 {
		next = "name one in " + userFile + ": " + text.List(defined)
	}
	return fmt.Errorf("bad secret %.80q: write VAR@RULE, or %s", text.Variable(name), next)
}

// distinctSecrets returns the run's secrets with each named one once. A VAR@RULE can come again, with another rule.
// Those of flags come first, since the first that fits a request is sent.
func distinctSecrets(home string, s Settings) ([]config.Secret, error) {
	var secrets []config.Secret
	values := s.Sources.holding(keySecret)
	if firstFlag := slices.IndexFunc(values, func(v Value) bool { return v.Origin == FromFlag }); firstFlag > 0 {
		values = slices.Concat(values[firstFlag:], values[:firstFlag])
	}
	for _, v := range values {
		wanted := v.parsed.Secrets[0]
		_, named := s.DefinedSecrets[v.Text]
		if !named && slices.Contains(s.NamedSecrets(), wanted.Name) {
			return nil, fmt.Errorf("two secrets are named %s; drop one, or rename the one in %s", wanted.Name, config.Path(home))
		}
		if named && slices.ContainsFunc(secrets, func(other config.Secret) bool { return other.Name == wanted.Name }) {
			continue
		}
		secrets = append(secrets, wanted)
	}
	return secrets, nil
}

// secretFileGlobs hides the files in the project that secrets are read from, also from a run that has none of those secrets.
func secretFileGlobs(root string, defined config.Secrets) Globs {
	var globs Globs
	for _, file := range defined.Files() {
		if name, inProject := strings.CutPrefix(hostpath.Real(file), root+"/"); inProject {
			globs = append(globs, Glob{Text: file, Origin: FromUser, Patterns: []string{text.Glob(name)}})
		}
	}
	return globs
}
