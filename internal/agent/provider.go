package agent

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/agent-room/room/internal/cloud"
	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/secret"
)

// A provider is one of the preset's that the user has chosen, as the user's own settings have it.
type provider struct {
	policy.Provider
	settings *hostSettings
	values   policy.Values
	regions  []string          // that of values first
	env      map[string]string // for the room
	// problem is the first reason why no key may go to it. Reading a setting can add one.
	problem error
}

// providerWays returns the ways to log in to the providers that the user has chosen.
func (s *hostSettings) providerWays() (ways []way) {
	for _, described := range s.agent.Providers {
		if choice(described, s.own.get).Name == "" {
			continue
		}
		p := s.readProvider(described)
		for _, key := range p.Keys {
			w, exists := s.wayOf(p.Key(key, p.values), p.Conditions)
			if key.Gateway && w.Moved.Value() == "" || key.Command != "" && s.own.get(key.Command).Value() == "" || !exists {
				continue
			}
			if key.Cloud != "" || key.Command != "" {
				w.Vars = nil
			}
			w.provider = p
			w.Disputed = cmp.Or(p.problem, w.Disputed, p.checkComplete(w))
			ways = append(ways, w)
		}
	}
	return ways
}

// choice returns the setting that chooses a provider. It has no Name if none does.
func choice(p policy.Provider, get func(name string) Setting) Setting {
	for _, name := range slices.Sorted(maps.Keys(p.When)) {
		setting := get(name)
		value := strings.ToLower(setting.Value())
		if value != "" && slices.ContainsFunc(p.When[name], func(pattern string) bool { return doublestar.MatchUnvalidated(pattern, value) }) {
			return setting
		}
	}
	return Setting{}
}

// inRoom looks a setting up as the agent in the room will have it.
func (s *hostSettings) inRoom(name string) Setting {
	readings := s.readings(name)
	return readings[len(readings)-1]
}

// checkOwnChoice returns an error if the project or --env chooses a provider, and the user's own settings do not.
func (s *hostSettings) checkOwnChoice() error {
	for _, p := range s.agent.Providers {
		if other := choice(p, s.inRoom); other.Name != "" && choice(p, s.own.get).Name == "" {
			return fmt.Errorf("%s chooses %s, and only your own variables and settings can say where a key goes; choose it there too", other, p.Name)
		}
	}
	return nil
}

func (s *hostSettings) readProvider(described policy.Provider) *provider {
	p := &provider{Provider: described, settings: s, values: policy.Values{}, env: map[string]string{}}
	own := choice(described, s.own.get)
	p.checkOrigin(own, "choose it in your own settings")
	if p.Service == "" && choice(described, s.inRoom).Name == "" {
		p.refuse(fmt.Errorf("%s chooses %s, and the project's settings or --env turn that off; make them agree", own, p.Name))
	}
	for _, name := range slices.Sorted(maps.Keys(p.Values)) {
		p.values[name] = p.readValue(name)
	}
	p.regions = []string{p.values[policy.Region]}
	for _, name := range s.variablesLike(p.MoreRegions) {
		region := p.checked(policy.Region, p.get("$"+name))
		p.env[name] = region
		if region != "" && !slices.Contains(p.regions, region) {
			p.regions = append(p.regions, region)
		}
	}
	for _, name := range p.Pass {
		p.env[name] = s.own.variable(name).Value()
	}
	for name, template := range p.Env {
		p.env[name], _ = p.values.Fill(template)
		if passed := s.run.passed(name); p.env[name] != template && passed != "" && passed != p.env[name] {
			p.refuse(fmt.Errorf("--env %s is set only in the room, which cannot say where a key goes; export it instead", name))
		}
	}
	maps.DeleteFunc(p.env, func(_, value string) bool { return value == "" })
	return p
}

func (p *provider) refuse(problem error) { p.problem = cmp.Or(p.problem, problem) }

// checkOrigin refuses a setting that a room could have written.
func (p *provider) checkOrigin(setting Setting, next string) {
	if setting.File != "" && p.settings.run.Writable.Changeable(setting.File) {
		p.refuse(fmt.Errorf("%s comes from a file that a room can change, which cannot say where a key goes; %s", setting, next))
	}
}

// get looks up a setting that says where a key goes, or whose it is, and so has to be the user's own.
func (p *provider) get(name string) Setting {
	own, projects := p.settings.own.get(name), p.settings.all.get(name)
	next := "put the value that you mean in your own settings"
	if strings.Contains(name, "$"+projects.Name) {
		next = "export " + projects.Name + " with the value that you mean"
	}
	p.checkOrigin(own, next)
	if own.Value() != projects.Value() {
		p.refuse(fmt.Errorf("%s differs from your own settings, and a project cannot say where a key goes; %s", projects, next))
	}
	return own
}

// checked gives a setting as one of the provider's values, or "" if it cannot be that.
func (p *provider) checked(name string, setting Setting) string {
	switch {
	case !policy.ValidValue(setting.Value()):
		p.refuse(fmt.Errorf("%s is no plain name, so it cannot be part of an address of %s; use only letters, digits and hyphens", setting, p.Name))
	case !p.Values[name].Accepts(setting.Value()):
		p.refuse(fmt.Errorf("%s is no %s of %s; correct it", setting, name, p.Name))
	default:
		return setting.Value()
	}
	return ""
}

func (p *provider) readValue(name string) string {
	places := p.Values[name]
	setting := p.get(places.Setting)
	if login := p.settings.agent.login(p.Keys[0]); setting.Value() == "" && places.Login != "" && login != nil {
		setting = Setting{places.Login, login.Path, []string{login.Field(places.Login)}}
	}
	if setting.Value() == "" && places.InProfile {
		profile, err := p.host().AWSProfile(p.get(p.AWSProfile).Value())
		p.refuse(err)
		setting = Setting{name, profile[name].File, []string{profile[name].Value}}
	}
	if setting.Value() != "" {
		p.checkOrigin(setting, "put the "+name+" in your own settings")
	}
	return cmp.Or(p.checked(name, setting), places.Default)
}

// checkComplete returns an error if a way needs a value that the user does not have.
func (p *provider) checkComplete(w way) error {
	if cmp.Or(w.Moved.Value(), w.Endpoint.Default) != "" && len(w.APIRoutes) > 0 {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(p.values)) {
		if p.values[name] == "" {
			setting := strings.NewReplacer("$", "", "|", "or").Replace(p.Values[name].Setting)
			return fmt.Errorf("%s needs your %s at %s; set %s", p.settings.agent.Name, name, p.Name, setting)
		}
	}
	return nil
}

// variablesLike lists the variables that match a pattern, of the shell's and of those in the settings.
func (s *hostSettings) variablesLike(pattern string) (names []string) {
	for _, assignment := range os.Environ() {
		name, _, _ := strings.Cut(assignment, "=")
		names = append(names, name)
	}
	for _, l := range s.all {
		names = append(names, valuesAt(l.variables(), nil)...)
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !policy.ValidVar(name) || !doublestar.MatchUnvalidated(pattern, name) })
	slices.Sort(names)
	return slices.Compact(names)
}

func (p *provider) host() cloud.Host {
	return cloud.Host{
		Home:     p.settings.run.Home,
		Writable: p.settings.run.Writable,
		Getenv:   func(name string) string { return p.get("$" + name).Value() },
		SourceOf: func(name string) secret.Source { return sourceOf(p.get("$" + name)) },
	}
}

// credentials says where the key of a way is that names a command or a cloud.
func (p *provider) credentials(w way) (config.Secret, error) {
	switch command := p.get(w.Command).Value(); {
	case command != "" && w.Arguments != "":
		return config.Secret{From: cloud.Command(append([]string{command}, p.get(w.Arguments).Values...)...)}, nil
	case command != "":
		return config.Secret{From: cloud.Script(command)}, nil
	case w.Cloud == policy.AWSCloud:
		return p.host().AWS(p.get(p.AWSProfile).Value())
	case w.Cloud == policy.GoogleCloud:
		return p.host().Google()
	default:
		return p.host().Azure()
	}
}

// inCloud looks where the cloud's SDK would, or takes the command that the agent's settings name.
func (c keyChooser) inCloud(w way) (foundKey, error) {
	if w.provider == nil || w.Cloud == "" && w.Command == "" {
		return foundKey{}, nil
	}
	found, err := w.provider.credentials(w)
	if problem := cmp.Or(w.provider.problem, w.Disputed); problem != nil {
		return foundKey{}, noKeyError{problem}
	} else if err != nil {
		return foundKey{}, noKeyError{fmt.Errorf("%s uses %s, but %w", c.agent.Name, w.provider.Name, err)}
	}
	if w.Cloud == policy.GoogleCloud {
		w.Seeds = append(slices.Clip(w.Seeds), cloud.GoogleSeed)
	}
	return foundKey{way: w, name: c.agent.Name + "-" + string(cmp.Or(w.Cloud, "command")), secret: found}, nil
}

// A regionalKey is a way's key as it is in one region.
type regionalKey struct {
	policy.PresetKey
	region string
}

// inRegions gives the way's key for each region in use, or once if it has none.
func (w way) inRegions() []regionalKey {
	keys := []regionalKey{{PresetKey: w.PresetKey}}
	if w.provider != nil {
		keys[0].region = w.provider.regions[0]
		for _, region := range w.provider.regions[1:] {
			keys = append(keys, regionalKey{w.provider.Key(w.PresetKey, w.provider.values.In(region)), region})
		}
	}
	return keys
}

// signsWith reports whether a secret is one that signs for the way's provider.
func (w way) signsWith(s config.Secret) bool {
	return w.Cloud == policy.AWSCloud && s.AWS != nil && slices.Contains(s.AWS.Services, policy.Bedrock)
}

// withoutRivals drops the keys of other services where the settings choose a provider and no model, since the agent in the room
// would pick among all that have a key.
func (s *hostSettings) withoutRivals(found []foundKey) []foundKey {
	chosen := s.all.get(s.agent.ChosenBy).Values
	isChosen := func(k foundKey) bool { return slices.Contains(chosen, k.Service) }
	if !slices.ContainsFunc(found, func(k foundKey) bool { return k.provider != nil && isChosen(k) }) {
		return found
	}
	return slices.DeleteFunc(found, func(k foundKey) bool { return !isChosen(k) && !slices.Contains(s.run.Named, k.name) })
}
