package policy

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/textproto"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/pelletier/go-toml/v2"
	"golang.org/x/net/http/httpguts"

	"github.com/agent-room/room/internal/text"
)

// ParsePreset checks all of an agent's file, also the keys that a run does not use. Each key gets the routes and
// endpoint that it does not name itself.
func ParsePreset(name, content string) (*Preset, error) {
	p := &Preset{Name: name}
	content = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ").Replace(content)
	if err := toml.NewDecoder(strings.NewReader(content)).DisallowUnknownFields().Decode(p); err != nil {
		return nil, explainTOML(err)
	}
	trim(reflect.ValueOf(p).Elem())
	for i := range p.Keys {
		key := &p.Keys[i]
		if key.Routes == nil {
			key.Routes = p.Routes
			key.APIRoutes = p.APIRoutes
			key.Endpoint = cmp.Or(key.Endpoint, p.Endpoint)
		}
		key.API = cmp.Or(key.API, p.API)
	}
	if err := p.check(); err != nil {
		return nil, err
	}
	if err := p.compileAPIs(); err != nil {
		return nil, err
	}
	return p, nil
}

// check returns the preset's first mistake.
func (p *Preset) check() error {
	return cmp.Or(
		p.checkKeys(),
		p.checkProviders(),
		p.checkInstall(),
		p.checkInstructions(),
		p.checkAllow(),
		p.checkMoved(),
		checkVars("pass", p.Pass...),
		checkVars("[env]", slices.Sorted(maps.Keys(p.Env))...),
		checkVars("[moved]", slices.Sorted(maps.Values(p.Moved))...),
		checkSeeds(p.Seeds),
		p.checkSettings(),
		p.Sessions.check(),
		p.Bring.check(),
		p.MCP.check(),
	)
}

func (p *Preset) checkKeys() error {
	if len(p.Keys) == 0 {
		return errors.New(`it names no key; add [[keys]] with var = "NAME_OF_THE_VARIABLE"`)
	}
	for i, key := range p.Keys {
		if err := key.check(); err != nil {
			return fmt.Errorf("[[keys]] number %d: %w", i+1, err)
		}
		for _, name := range key.Names() {
			if _, set := p.Env[name]; set || slices.Contains(p.Pass, name) {
				return fmt.Errorf("%s is a key, so the room gets a placeholder for it; drop it from pass and [env]", name)
			}
		}
	}
	return nil
}

func (p *Preset) checkInstall() error {
	for _, glob := range p.Install {
		rooted := inHome(glob) || strings.HasPrefix(glob, "/") || strings.HasPrefix(glob, "**/")
		matchesEveryFolder := strings.Trim(path.Base(glob), "*/.") == ""
		if !rooted || matchesEveryFolder || !doublestar.ValidatePattern(glob) {
			return fmt.Errorf(`install: %.80q is no folder of a program; write one like "~/.agent/bin" or "**/node_modules/agent"`, glob)
		}
	}
	return nil
}

func (p *Preset) checkInstructions() error {
	for _, written := range p.Instructions {
		name := strings.TrimSuffix(written, "/*")
		if !inHome(strings.TrimSuffix(name, "/")) || strings.Contains(name, "*") {
			return fmt.Errorf(`instructions: %.80q is no file or folder in your home folder; write one like "~/.agent/AGENTS.md"`, name)
		}
	}
	return nil
}

func (p *Preset) checkAllow() error {
	for _, rule := range p.Allow {
		if _, err := ParseRule(rule); err != nil {
			return fmt.Errorf("allow: %w", err)
		}
	}
	return nil
}

func (p *Preset) checkMoved() error {
	for folder := range p.Moved {
		if folder != "~" && !inHome(folder) {
			return fmt.Errorf(`[moved]: %.80q is not in your home folder; write a line like "~/.agent" = "AGENT_HOME"`, folder)
		}
	}
	return nil
}

func (k PresetKey) check() error {
	switch login := k.Login; {
	case k.Var == "":
		return errors.New(`add var = "NAME_OF_THE_VARIABLE"`)
	case len(k.routesAt("")) == 0:
		return errors.New(`it goes nowhere; add routes = ["POST api.example.com/v1/**"], here or above the first table`)
	case k.Endpoint.Default == "" && k.Endpoint.Setting == "" && strings.Contains(strings.Join(k.Routes, " "), "{endpoint}"):
		return errors.New(`its routes have {endpoint}; add endpoint = { default = "https://api.example.com" } beside them`)
	case !reflect.ValueOf(login).IsZero() && (!inHome(login.File) || login.Token == ""):
		return errors.New(`login: write one like { file = "~/.agent/auth.json", token = "tokens.access" }`)
	case login.Token != "" && slices.Contains(append(slices.Collect(maps.Values(login.Pass)), login.Account), login.Token):
		return errors.New("login: the room gets account and pass as they are, so neither can be the token; name another field")
	}
	for key, name := range map[string]string{"endpoint": k.Endpoint.Var, "account_var": k.AccountVar, "moved_by": k.Login.MovedBy} {
		if err := checkVars(key, name); name != "" && err != nil {
			return err
		}
	}
	_, badGrant := k.Grant(k.Var, cmp.Or(k.Endpoint.Default, "https://example.com"))
	return cmp.Or(
		checkVars("var", k.Var),
		checkVars("also", k.Also...),
		checkVars("env", slices.Sorted(maps.Keys(k.Env))...),
		checkVars("pass", slices.Sorted(maps.Keys(k.Login.Pass))...),
		badGrant,
		checkSeeds(k.Seeds),
	)
}

// inHome reports whether a name is ~/ and a clean path below the home folder.
func inHome(name string) bool {
	rest, ok := strings.CutPrefix(name, "~/")
	return ok && rest != "." && fs.ValidPath(rest)
}

func checkVars(key string, names ...string) error {
	if i := slices.IndexFunc(names, func(name string) bool { return !ValidVar(name) }); i >= 0 {
		return fmt.Errorf("%s: %.80q cannot name a variable; use letters, digits and underscores, with no $", key, text.Variable(names[i]))
	}
	return nil
}

func checkSeeds(seeds []Seed) error {
	for _, s := range seeds {
		switch {
		case !inHome("~/" + s.Path), strings.HasPrefix(s.Path, "~"):
			return fmt.Errorf(`seeds: %.80q is no path from the home folder; write one like ".agent/settings.json"`, s.Path)
		case (s.JSON == "") == (s.TOML == ""):
			return fmt.Errorf("seeds: give %.80q either json or toml", s.Path)
		case s.JSON != "" && json.Unmarshal([]byte(Blanks{}.Fill(s.JSON)), new(map[string]json.RawMessage)) != nil:
			return fmt.Errorf("seeds: the json for %.80q is not one object; correct it, and put no quotes around a blank such as {project}", s.Path)
		case toml.Unmarshal([]byte(Blanks{}.Fill(s.TOML)), &struct{}{}) != nil:
			return fmt.Errorf("seeds: the toml for %.80q is not TOML; correct it, and put no quotes around a blank such as {project}", s.Path)
		}
	}
	return nil
}

// reservedHeaders frame or route a request, so none can carry a secret.
var reservedHeaders = strings.Fields("Host Content-Length Transfer-Encoding Connection Upgrade Te Trailer Keep-Alive Accept-Encoding Proxy-Connection")

// HeaderKey reads a header with {} where the value goes.
func HeaderKey(variable, written string) (Key, error) {
	header, template, _ := strings.Cut(written, ":")
	key := Key{Var: variable, Header: textproto.CanonicalMIMEHeaderKey(strings.TrimSpace(header))}
	key.Prefix, key.Suffix, _ = strings.Cut(strings.TrimSpace(template), "{}")
	switch {
	case strings.Count(template, "{}") != 1 || !httpguts.ValidHeaderFieldName(key.Header) || !httpguts.ValidHeaderFieldValue(template):
		return key, errors.New(`header: write a name and one {} where the value goes, as in "X-Api-Key: {}"`)
	case slices.Contains(reservedHeaders, key.Header):
		return key, fmt.Errorf("header: %s cannot carry a secret; name the header that the service documents", key.Header)
	}
	return key, nil
}

// trim drops the spaces around the text in fields and lists.
func trim(v reflect.Value) {
	switch v.Kind() {
	case reflect.String:
		v.SetString(strings.TrimSpace(v.String()))
	case reflect.Slice:
		for i := range v.Len() {
			trim(v.Index(i))
		}
	case reflect.Struct:
		for i := range v.NumField() {
			trim(v.Field(i))
		}
	}
}

// explainTOML rewords an error of the TOML decoder. It names a line and quotes no value, since a key may have been pasted there.
func explainTOML(err error) error {
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		path := unknown.Errors[0].Key()
		key := path[len(path)-1]
		next := "see docs/agents.md for the keys"
		switch near := text.Nearest(strings.ToLower(key), keysOf(reflect.TypeFor[Preset]())); {
		case near == key:
			next = "move it to its own table, or above the first one"
		case near != "":
			next = "did you mean " + near + "?"
		}
		return fmt.Errorf("line %d: there is no key %.80q here; %s", line, text.Variable(key), next)
	}
	problem := strings.TrimPrefix(err.Error(), "toml: ")
	next := `write TOML, with plain quotes around text, as in routes = ["example.com"]`
	if strings.HasPrefix(problem, "cannot ") { // the rest names Go's types
		problem = "the value is of the wrong kind"
		next = `write text in quotes, a list as ["one", "two"], and each key under [[keys]]`
	}
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := bad.Position()
		problem = fmt.Sprintf("line %d: %s", line, problem)
	}
	return fmt.Errorf("%s; %s", problem, next)
}

// keysOf lists the keys of a table and of those in it.
func keysOf(t reflect.Type) (keys []string) {
	if t.Kind() == reflect.Slice || t.Kind() == reflect.Map {
		t = t.Elem()
	}
	if t.Kind() == reflect.Struct {
		for field := range t.Fields() {
			keys = append(keys, field.Tag.Get("toml"))
			keys = append(keys, keysOf(field.Type)...)
		}
	}
	return keys
}
