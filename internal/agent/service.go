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

// A Way is one of the preset's keys, as the user's settings have it.
type Way struct {
	policy.PresetKey
	Vars   []string // the host's variables that may hold the key
	Stored Setting  // the key itself, if a setting is its one place
	Moved  Setting  // the endpoint, if it is not the default one
	// RuledOut names the setting by which the user does not use this key, or its service, with this project.
	RuledOut string
	// Disputed is set if the project's settings name another endpoint. The key could be for either, so it goes to neither.
	Disputed error
}

// Services groups the ways to log in, in their order. A run uses one of each group.
func (s *Settings) Services() (services [][]Way) {
	for _, key := range s.agent.Keys {
		way, exists := s.way(key)
		if !exists {
			continue
		}
		i := slices.IndexFunc(services, func(ways []Way) bool { return ways[0].Service == key.Service })
		if i < 0 {
			i, services = len(services), append(services, nil)
		}
		if way.Gateway && way.Moved.Value() != "" {
			services[i] = slices.Insert(services[i], 0, way)
		} else {
			services[i] = append(services[i], way)
		}
	}
	return services
}

// way reports false for a key of a provider that the settings would have to define, and do not.
func (s *Settings) way(key policy.PresetKey) (way Way, exists bool) {
	way = Way{PresetKey: key, Vars: key.Names(), Stored: s.own.get(key.Setting), Moved: s.own.endpoint(key)}
	named := s.own.get(key.NamedBy).Value()
	switch {
	case key.Endpoint.Setting != "" && cmp.Or(way.Moved.Value(), key.Endpoint.Default) == "":
		return way, false
	case named != "":
		way.Vars, way.Stored = []string{named}, Setting{}
	case key.NamedBy != "" && way.Stored.Name == "":
		return way, false
	}
	way.RuledOut = cmp.Or(s.check(s.agent.Conditions), s.check(key.Conditions))
	way.Disputed = s.dispute(way)
	return way, true
}

func (ls layers) endpoint(key policy.PresetKey) Setting {
	if moved := ls.get(key.Endpoint.Setting); moved.Name != "" {
		return moved
	}
	return ls.variable(key.Endpoint.Var)
}

// dispute compares the user's endpoint with the one that the agent would use in this project.
func (s *Settings) dispute(way Way) error {
	host := func(moved Setting) string {
		address, err := url.Parse(cmp.Or(moved.Value(), way.Endpoint.Default))
		if err != nil {
			return moved.Value()
		}
		return strings.ToLower(address.Host)
	}
	projects := s.all.endpoint(way.PresetKey)
	next := "put the address in your own settings"
	if way.Endpoint.Var != "" {
		next = "export " + way.Endpoint.Var + " with the address that your key is for"
	}
	switch {
	case way.Moved.File != "" && s.start.Changeable(way.Moved.File):
		return fmt.Errorf("%s comes from a file that a room can change, which cannot say where a key goes; %s", way.Moved, next)
	case way.Moved.Value() == "" && way.Moved.Name != "" && way.Moved.Name != way.Endpoint.Var:
		return fmt.Errorf("%s is empty, or names a variable or file that is; give it an address, or remove it", way.Moved)
	case host(projects) == host(way.Moved), strings.TrimSpace(os.Getenv(way.Endpoint.Var)) != "":
		return nil
	}
	return fmt.Errorf("%s names another service than your own settings do, and a project cannot say where a key goes; %s", projects, next)
}

// check holds the conditions against the user's own settings, the project's, and the room's variables. It names
// the setting that fails one, or gives "".
func (s *Settings) check(c policy.Conditions) string {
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

func (s *Settings) readings(name string) []Setting {
	readings := []Setting{s.own.get(name), s.all.get(name)}
	if variable, ok := strings.CutPrefix(name, "$"); ok && s.start.Passed(variable) != "" {
		readings = append(readings, Setting{Name: "--env " + variable, Values: []string{s.start.Passed(variable)}})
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

// CheckChosen returns an error if the settings choose a service for which the run has no key, since the agent would take another.
func (s *Settings) CheckChosen(taken []Way) error {
	chosen := s.all.get(s.agent.ChosenBy)
	if chosen.Value() == "" {
		return nil
	}
	for _, value := range chosen.Values {
		service, _, _ := strings.Cut(value, "/")
		if slices.ContainsFunc(taken, func(way Way) bool { return way.Service == service }) {
			return nil
		}
	}
	return fmt.Errorf("%s chooses a provider for which %s has no key in a room, and no other takes its place; choose a model of one that has a key, or bring that provider's with --secret", chosen, s.agent.Name)
}

// Carried gives the JSON that tells the agent in the room of the user's choice of service, or "" if the preset has none.
func (s *Settings) Carried(taken []Way) string {
	if s.agent.Carry.Var == "" {
		return ""
	}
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
	for _, way := range taken {
		if name, _, _ := strings.Cut(way.Endpoint.Setting, "|"); name != "" && way.Moved.Value() != "" {
			add(strings.TrimSpace(name), way.Moved.Value())
		}
	}
	return string(overJSON(carried, []byte(cmp.Or(s.agent.Env[s.agent.Carry.Var], "{}"))))
}

// NoKey says how to give the agent a key, by one of the ways.
func (a *Agent) NoKey(ways []Way) error {
	var names []string
	login := ""
	for _, way := range ways {
		if way.Stored.Name != "" {
			return fmt.Errorf("%s needs a key, and %s gives none; fill that in, or export the variable that it names", a.Name, way.Stored)
		}
		for _, name := range way.Vars {
			if name = text.Variable(name); !slices.Contains(names, name) { // a key may have been pasted in a name's place
				names = append(names, name)
			}
		}
		if way.Login.File != "" {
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
