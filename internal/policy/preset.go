package policy

import (
	"bytes"
	"embed"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

//go:embed presets/*.toml
var presets embed.FS

// A Preset is what one program needs from a room. Each is a file in presets/, named as the command is.
type Preset struct {
	Name     string `toml:"-"`
	Routes   []string
	Endpoint struct {
		Var     string // the host's variable that moves {endpoint}
		Default string
	}
	Keys       []Key // the first that is set is used
	Unattended struct {
		Args   []string
		Unless []string // flags with which the user has already chosen
	}
	Env     map[string]string
	Install []string // folders that are mounted whole when the command lives in them
	Seeds   []Seed
}

// A Seed is merged into a JSON file in the room's home folder before each run.
type Seed struct {
	Path string
	JSON string
}

// PresetFor returns the preset that a command's name chooses, or nil.
func PresetFor(command string) (*Preset, error) {
	if name := path.Base(command); slices.Contains(PresetNames(), name) {
		return LoadPreset(name)
	}
	return nil, nil
}

// LoadPreset reads a preset by name.
func LoadPreset(name string) (*Preset, error) {
	data, err := presets.ReadFile("presets/" + name + ".toml")
	if err != nil {
		return nil, fmt.Errorf("there is no preset %q; use one of @%s, or name a host", "@"+name, strings.Join(PresetNames(), ", @"))
	}
	p := &Preset{Name: name}
	if err := toml.NewDecoder(bytes.NewReader(data)).DisallowUnknownFields().Decode(p); err != nil {
		return nil, fmt.Errorf("preset %s: %w", name, err)
	}
	return p, nil
}

// PresetNames lists the presets.
func PresetNames() []string {
	names, _ := fs.Glob(presets, "presets/*.toml")
	for i, file := range names {
		names[i] = strings.TrimSuffix(path.Base(file), ".toml")
	}
	return names
}

// RoutesAt gives the preset's routes for a service at the given URL.
func (p *Preset) RoutesAt(endpoint string) []string {
	routes := make([]string, len(p.Routes))
	for i, route := range p.Routes {
		routes[i] = strings.ReplaceAll(route, "{endpoint}", strings.TrimRight(endpoint, "/"))
	}
	return routes
}

// Command adds the arguments that make the program run unattended.
func (p *Preset) Command(argv []string) []string {
	for _, arg := range argv[1:] {
		flag, _, _ := strings.Cut(arg, "=")
		if slices.Contains(p.Unattended.Args, flag) || slices.Contains(p.Unattended.Unless, flag) {
			return argv
		}
	}
	return slices.Concat(argv[:1], p.Unattended.Args, argv[1:])
}
