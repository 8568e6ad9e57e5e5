package agent

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/text"
)

// A way is a way to log in: one of the preset's keys, as the user's settings have it.
type way struct {
	policy.PresetKey
	Vars   []string // the host's variables that may hold the key
	Stored Setting  // the key itself, if a setting is its one place
	Moved  Setting  // the endpoint, if it is not the default one
	// RuledOut names the setting by which the user does not use this key, or its service, with this project.
	RuledOut string
	// Disputed is set if the project's settings name another endpoint. The key could be for either, so it goes to neither.
	Disputed error

	provider *provider // nil for the vendor, or a gateway
}

// ways lists the ways to log in. Those of a provider that the user has chosen replace the others of its service.
func (s *hostSettings) ways() []way {
	ofProviders := s.providerWays()
	var ways []way
	for _, key := range s.agent.Keys {
		replaced := slices.ContainsFunc(s.agent.Providers, func(p policy.Provider) bool {
			return p.Service == key.Service && choice(p, s.own.get).Name != ""
		})
		if w, exists := s.wayOf(key, s.agent.Conditions); exists && !replaced {
			ways = append(ways, w)
		}
	}
	return append(ways, ofProviders...)
}

// services groups the ways to log in, in their order. A run uses one of each group.
func (s *hostSettings) services() (services [][]way) {
	for _, w := range s.ways() {
		i := slices.IndexFunc(services, func(ways []way) bool { return ways[0].Service == w.Service })
		if i < 0 {
			i = len(services)
			services = append(services, nil)
		}
		if w.Gateway && w.Moved.Value() != "" {
			services[i] = slices.Insert(services[i], 0, w)
		} else {
			services[i] = append(services[i], w)
		}
	}
	return services
}

// wayOf applies the settings to one of the preset's keys. It reports false for a key of a provider that the settings would have to define, and do not.
func (s *hostSettings) wayOf(key policy.PresetKey, shared policy.Conditions) (w way, exists bool) {
	w = way{PresetKey: key, Vars: key.Names(), Stored: s.own.get(key.Setting), Moved: s.own.endpoint(key)}
	named := s.own.get(key.NamedBy).Value()
	switch {
	case key.Endpoint.Setting != "" && cmp.Or(w.Moved.Value(), key.Endpoint.Default) == "" && len(key.Routes) > 0: // a provider's key has none
		return w, false
	case named != "":
		w.Vars, w.Stored = []string{named}, Setting{}
	case key.NamedBy != "" && w.Stored.Name == "":
		return w, false
	}
	w.RuledOut = cmp.Or(s.check(shared), s.check(key.Conditions))
	w.Disputed = s.dispute(w)
	return w, true
}

func (ls layers) endpoint(key policy.PresetKey) Setting {
	if moved := ls.get(key.Endpoint.Setting); moved.Name != "" {
		return moved
	}
	return ls.variable(key.Endpoint.Var)
}

// dispute compares the user's endpoint with the one that the agent would use in this project.
func (s *hostSettings) dispute(w way) error {
	host := func(moved Setting) string {
		address, err := url.Parse(cmp.Or(moved.Value(), w.Endpoint.Default))
		if err != nil {
			return moved.Value()
		}
		return strings.ToLower(address.Host)
	}
	projects := s.all.endpoint(w.PresetKey)
	next := "put the address in your own settings"
	if w.Endpoint.Var != "" {
		next = "export " + w.Endpoint.Var + " with the address that your key is for"
	}
	switch {
	case w.Moved.File != "" && s.run.Writable.Changeable(w.Moved.File):
		return fmt.Errorf("%s comes from a file that a room can change, which cannot say where a key goes; %s", w.Moved, next)
	case w.Moved.Value() == "" && w.Moved.Name != "" && w.Moved.Name != w.Endpoint.Var:
		return fmt.Errorf("%s is empty, or names a variable or file that is; give it an address, or remove it", w.Moved)
	case host(projects) == host(w.Moved), strings.TrimSpace(os.Getenv(w.Endpoint.Var)) != "":
		return nil
	}
	return fmt.Errorf("%s names another service than your own settings do, and a project cannot say where a key goes; %s", projects, next)
}

// check holds the conditions against the user's own settings, the project's, and the room's variables. It names
// the setting that fails one, or gives "".
func (s *hostSettings) check(c policy.Conditions) string {
	for _, name := range slices.Sorted(maps.Keys(c.Only)) {
		for _, setting := range s.readings(name) {
			if !hasAny(setting, c.Only[name]) {
				return cmp.Or(setting.String(), "the lack of "+name)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Unless)) {
		for _, setting := range s.readings(name) {
			if hasAny(setting, c.Unless[name]) {
				return setting.String()
			}
		}
	}
	return ""
}

func (s *hostSettings) readings(name string) []Setting {
	readings := []Setting{s.own.get(name), s.all.get(name)}
	if variable, ok := strings.CutPrefix(name, "$"); ok && s.run.passed(variable) != "" {
		readings = append(readings, Setting{Name: "--env " + variable, Values: []string{s.run.passed(variable)}})
	}
	return readings
}

// hasAny reports whether one of a setting's values is listed. One that is not set has the value "".
func hasAny(setting Setting, listed []string) bool {
	if setting.Value() == "" {
		return slices.Contains(listed, "")
	}
	return slices.ContainsFunc(setting.Values, func(value string) bool {
		return value != "" && slices.ContainsFunc(listed, func(item string) bool { return strings.EqualFold(item, value) })
	})
}

// checkChosen returns an error if the settings choose a service for which the run has no key, since the agent would take another.
func (s *hostSettings) checkChosen(taken []foundKey) error {
	chosen := s.all.get(s.agent.ChosenBy)
	if chosen.Value() == "" {
		return nil
	}
	for _, value := range chosen.Values {
		service, _, _ := strings.Cut(value, "/")
		if slices.ContainsFunc(taken, func(w foundKey) bool { return w.Service == service }) {
			return nil
		}
	}
	return fmt.Errorf("%s chooses a provider for which %s has no key in a room, and no other takes its place; choose a model of one that has a key, or bring that provider's with --secret", chosen, s.agent.Name)
}

// carried gives the JSON that tells the agent in the room of the user's choice of service.
func (s *hostSettings) carried(taken []chosenKey) string {
	carried := json.RawMessage("{}")
	add := func(name string, value any) {
		data, _ := json.Marshal(nested(name, value)) // it holds only text
		carried = overJSON(carried, data)
	}
	for _, name := range s.agent.Carry.Settings {
		if own := s.own.get(name); own.Value() != "" && own.File == s.all.get(name).File {
			add(name, own.Value())
		}
	}
	for _, w := range taken {
		if name, _, _ := strings.Cut(w.Endpoint.Setting, "|"); name != "" && w.Moved.Value() != "" {
			add(strings.TrimSpace(name), w.Moved.Value())
		}
	}
	return string(overJSON(carried, []byte(cmp.Or(s.agent.Env[s.agent.Carry.Var], "{}"))))
}

// askForKey says how to give the agent a key, by one of the ways.
func (a *agent) askForKey(ways []way) error {
	var names []string
	login := ""
	for _, w := range ways {
		if w.Stored.Name != "" {
			return fmt.Errorf("%s needs a key, and %s gives none; fill that in, or export the variable that it names", a.Name, w.Stored)
		}
		for _, name := range w.Vars {
			if name = text.Variable(name); !slices.Contains(names, name) { // a key may have been pasted in a name's place
				names = append(names, name)
			}
		}
		if w.Login.File != "" {
			login = ", or log in with " + a.Name + " on the host"
		}
	}
	if len(names) == 0 {
		return fmt.Errorf("%s needs a key, and its settings name no provider that has one; define one, or bring a key with --secret", a.Name)
	}
	first, last := names[0], len(names)-1
	if last > 0 {
		names = []string{strings.Join(names[:last], ", "), names[last]}
	}
	return fmt.Errorf("%s needs a key, for which the room gets a placeholder; export %s, or store one with room secret set %s%s", a.Name, strings.Join(names, " or "), first, login)
}
