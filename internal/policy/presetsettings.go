package policy

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
)

// A SettingsSource is a place from which the agent on the host takes its settings.
//
// Elsewhere in a preset, a setting's name is $VARIABLE or a dotted field. Of several with | between them, the first that
// has a value counts. In a field, * is any name, and {other} is the value of another field.
type SettingsSource struct {
	Files   []string `toml:"files"`   // the user's, from ~/, / or $VARIABLE; the first that exists is read
	Project []string `toml:"project"` // in each folder from the current one to the project's top
	Above   bool     `toml:"above"`   // Project is looked for above the project too
	Var     string   `toml:"var"`     // holds the settings as JSON
	Flags   []string `toml:"flags"`   // the agent's, whose value stands for {} in Files, or is that of Sets
	Sets    string   `toml:"sets"`
	Assigns bool     `toml:"assigns"` // each value of Flags is NAME=VALUE
	Env     string   `toml:"env"`     // the table that holds variables; a .env file is one
	Yields  bool     `toml:"yields"`  // an exported variable overrules the file's
	Expands bool     `toml:"expands"` // values can hold {env:NAME} and {file:PATH}
}

// Conditions say under which settings a key is in use. Each maps a setting's name to values, where "" is none.
type Conditions struct {
	Only   map[string][]string `toml:"only"`
	Unless map[string][]string `toml:"unless"`
}

// Carry names a variable that holds settings as JSON. The room gets these of the user's in it, and moved endpoints.
type Carry struct {
	Var      string   `toml:"var"`
	Settings []string `toml:"settings"`
}

// checkSettings checks all that the preset says of the agent's settings.
func (p *Preset) checkSettings() error {
	for i, source := range p.Settings {
		if err := source.check(); err != nil {
			return fmt.Errorf("[[settings]] number %d: %w", i+1, err)
		}
	}
	names := slices.Concat(p.settingNames(), p.Carry.Settings)
	optional := []string{p.ChosenBy, p.WebSearch.Setting}
	for _, key := range p.Keys {
		names = append(names, key.settingNames()...)
		optional = append(optional, key.Setting, key.NamedBy, key.Endpoint.Setting)
	}
	for _, provider := range p.Providers {
		optional = append(optional, provider.settingNames()...)
	}
	for _, name := range append(names, slices.DeleteFunc(optional, func(name string) bool { return name == "" })...) {
		if !validSetting(name) {
			return fmt.Errorf(`%.80q cannot name a setting; write one like "provider.url" or "$AGENT_URL"`, name)
		}
	}
	if p.Carry.Var != "" {
		return checkVars("carry", p.Carry.Var)
	}
	return nil
}

func (c Conditions) settingNames() []string {
	return slices.Concat(slices.Sorted(maps.Keys(c.Only)), slices.Sorted(maps.Keys(c.Unless)))
}

func validSetting(names string) bool {
	for name := range strings.SplitSeq(names, "|") {
		name = strings.TrimSpace(name)
		if variable, ok := strings.CutPrefix(name, "$"); ok && !ValidVar(variable) || slices.Contains(strings.Split(name, "."), "") {
			return false
		}
	}
	return true
}

func (s SettingsSource) check() error {
	for _, name := range s.Files {
		if !inHome(name) && !strings.HasPrefix(name, "/") && !strings.HasPrefix(name, "$") && name != "{}" {
			return fmt.Errorf(`files: %.80q does not start with ~/, / or $VARIABLE; write one like "~/.agent/settings.json"`, name)
		}
	}
	for _, name := range s.Project {
		if !fs.ValidPath(name) {
			return fmt.Errorf(`project: %.80q is no path in a project; write one like ".agent/settings.json"`, name)
		}
	}
	switch {
	case len(s.Files)+len(s.Project) == 0 && cmp.Or(s.Var, s.Sets) == "" && !s.Assigns:
		return errors.New(`it names no place; add files = ["~/.agent/settings.json"]`)
	case (s.Sets != "" || s.Assigns) && len(s.Flags) == 0:
		return errors.New(`sets needs the flag that does so, as assigns does; add flags = ["--model"]`)
	case s.Var != "":
		return checkVars("var", s.Var)
	}
	return nil
}
