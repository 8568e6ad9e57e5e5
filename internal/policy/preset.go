package policy

import (
	"cmp"
	"embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/bodyscan"
)

//go:embed presets/*.toml presets/apis/*.toml
var presets embed.FS

// A Preset is what one agent needs from a room. Each is a file named as the command is: in presets/, or the user's own.
type Preset struct {
	Name       string                     `toml:"-"`
	Routes     []string                   `toml:"routes"`   // the routes of each key that has none of its own
	Endpoint   PresetEndpoint             `toml:"endpoint"` // the endpoint of those keys, unless they name one
	API        string                     `toml:"api"`      // the API of each key that names none: one of APIs, or of presets/apis
	APIs       map[string]bodyscan.Fields `toml:"apis"`
	APIRoutes  map[string][]string        `toml:"api_routes"` // go with Routes, by the API that they have in place of API
	WebSearch  WebSearch                  `toml:"web_search"`
	Allow      []string                   `toml:"allow"` // rules that get no key
	Keys       []PresetKey                `toml:"keys"`
	Providers  []Provider                 `toml:"providers"`
	Unattended Unattended                 `toml:"unattended"`
	ACP        []string                   `toml:"acp"` // flags and subcommands with which it speaks the Agent Client Protocol
	Env        map[string]string          `toml:"env"`
	Pass       []string                   `toml:"pass"`    // the host's variables that the room gets as they are
	Package    string                     `toml:"package"` // on npm, for an image that is built with the agent
	Install    []string                   `toml:"install"` // folders that are mounted whole when the command lives in them
	// Instructions are the user's files and folders that the room sees read-only. With /* at its end, a folder itself stays writable.
	Instructions []string          `toml:"instructions"`
	Moved        map[string]string `toml:"moved"` // for a folder of the host, the variable that puts it elsewhere
	Seeds        []Seed            `toml:"seeds"`
	Sessions     Sessions          `toml:"sessions"`
	Bring        Bring             `toml:"bring"`

	MCP MCPFormat `toml:"mcp"`

	Settings   []SettingsSource `toml:"settings"` // the strongest first
	Conditions                  // those that hold for every key
	ChosenBy   string           `toml:"chosen_by"` // the setting whose value, up to a slash, is the service in use
	Carry      Carry            `toml:"carry"`
}

// WebSearch names the setting by which an agent has its service read the web, and so gives the blank {web_search}.
type WebSearch struct {
	Setting string `toml:"setting"`
	Off     string `toml:"off"`     // its value in a room that does not have all of the preset Web
	Default string `toml:"default"` // its value in one that does, unless the user has set another
}

// A PresetEndpoint is the URL that stands for {endpoint}.
type PresetEndpoint struct {
	Var     string `toml:"var"`     // the host's variable that moves it
	Setting string `toml:"setting"` // the agent's setting that moves it, which beats Var
	Default string `toml:"default"`
}

// A PresetKey is one way to log in.
type PresetKey struct {
	Service   string              `toml:"service"` // a run uses one key of each
	Var       string              `toml:"var"`     // holds the key on the host, and the placeholder in the room
	Also      []string            `toml:"also"`    // its other names on the host
	Header    string              `toml:"header"`
	Gateway   bool                `toml:"gateway"` // the key is preferred if the endpoint has been moved
	Routes    []string            `toml:"routes"`
	APIRoutes map[string][]string `toml:"api_routes"`
	Endpoint  PresetEndpoint      `toml:"endpoint"`
	API       string              `toml:"api"`
	Login     PresetLogin         `toml:"login"`
	Setting   string              `toml:"setting"`  // the agent's setting that holds the key; if it is set, no variable or login is used
	NamedBy   string              `toml:"named_by"` // the setting that names the host's variable, in place of Var and Also
	Conditions
	// AccountVar, if set, means that the key is of no use without {account}, and names the host's variable that can give it.
	AccountVar string            `toml:"account_var"`
	Env        map[string]string `toml:"env"`
	Seeds      []Seed            `toml:"seeds"`

	// These are for the keys of a Provider.
	Cloud     Cloud  `toml:"cloud"`     // the key is the user's credential for this cloud, and Var holds only its placeholder
	Command   string `toml:"command"`   // the setting with a line of the shell that prints the key
	Arguments string `toml:"arguments"` // the setting with that command's arguments, if it is a program and no line

	scanners map[string]*bodyscan.Scanner // by the names of APIs
}

// A PresetLogin names the JSON file in which the agent on the host keeps a key, and fields of it.
type PresetLogin struct {
	File    string            `toml:"file"`
	Token   string            `toml:"token"`
	Expires string            `toml:"expires"`
	Unless  map[string]string `toml:"unless"`  // fields, and values that mean that the token is not in use
	Account string            `toml:"account"` // the field that stands for {account}; the room gets it as it is
	Pass    map[string]string `toml:"pass"`    // variables, and the fields that the room gets in them as they are
	Claims  PresetClaims      `toml:"claims"`
	// MovedBy is the variable that names another folder for File.
	MovedBy string `toml:"moved_by"`
	// Keychain is the item that takes File's place on macOS. It holds the same JSON, or the token alone.
	Keychain string `toml:"keychain"`
}

// PresetClaims names a field of a login that holds a JWT, and those of its claims that the blank {jwt} repeats.
type PresetClaims struct {
	From  string   `toml:"from"`
	Names []string `toml:"names"`
}

// A Seed is merged into a file in the room's home folder before each run. It has either JSON or TOML.
type Seed struct {
	Path   string `toml:"path"`
	JSON   string `toml:"json"`
	TOML   string `toml:"toml"`
	Unless string `toml:"unless"` // a top-level setting of the user's in that file, with which the seed is left out
}

// LoadPreset reads a built-in preset by name.
func LoadPreset(name string) (*Preset, error) {
	data, err := presets.ReadFile("presets/" + name + ".toml")
	if err != nil {
		return nil, fmt.Errorf("there is no preset %q; use one of @%s, or name a host", "@"+name, strings.Join(PresetNames(), ", @"))
	}
	p, err := ParsePreset(name, string(data))
	if err != nil {
		return nil, fmt.Errorf("preset %s: %w", name, err)
	}
	return p, nil
}

// PresetNames lists the built-in presets.
func PresetNames() []string {
	names, _ := fs.Glob(presets, "presets/*.toml")
	for i, file := range names {
		names[i] = strings.TrimSuffix(path.Base(file), ".toml")
	}
	return names
}

// defaultRoutes gives the routes of all the preset's keys, each at its default endpoint.
func (p *Preset) defaultRoutes() (routes []string) {
	for _, key := range p.Keys {
		if key.Endpoint.Default == "" && key.Endpoint.Setting != "" { // only the user's settings say where it goes
			continue
		}
		for _, route := range key.routesAt(key.Endpoint.Default) {
			if !slices.Contains(routes, route) {
				routes = append(routes, route)
			}
		}
	}
	return routes
}

// routesByAPI gives all of the key's routes, by the name of the API that is spoken on them.
func (k PresetKey) routesByAPI() map[string][]string {
	routes := map[string][]string{k.API: k.Routes}
	for api, others := range k.APIRoutes {
		routes[api] = slices.Concat(routes[api], others)
	}
	return routes
}

func (k PresetKey) routesAt(endpoint string) []string {
	routes := k.Routes
	for _, api := range slices.Sorted(maps.Keys(k.APIRoutes)) {
		routes = slices.Concat(routes, k.APIRoutes[api])
	}
	return withEndpoint(routes, endpoint)
}

func withEndpoint(routes []string, endpoint string) []string {
	filled := make([]string, len(routes))
	for i, route := range routes {
		filled[i] = strings.ReplaceAll(route, "{endpoint}", strings.TrimRight(endpoint, "/"))
	}
	return filled
}

// Names lists the host's variables that may hold the key.
func (k PresetKey) Names() []string { return append([]string{k.Var}, k.Also...) }

// Grant binds the key to its routes, at the given URL or else the default one.
func (k PresetKey) Grant(name, endpoint string) (Grant, error) {
	key, err := HeaderKey(k.Var, cmp.Or(k.Header, "Authorization: Bearer {}"))
	if err != nil {
		return Grant{}, err
	}
	return NewGrant(name, key, k.routesAt(cmp.Or(endpoint, k.Endpoint.Default)))
}

// Blanks are what a run fills in, in seeds and in a key's variables.
type Blanks struct {
	Project, Endpoint, Placeholder, Account, WebSearch string
	Claims                                             string // a JSON object, for {jwt}, which has the placeholder as its signature
}

// Fill writes each blank as a quoted string, which JSON and TOML both read.
func (b Blanks) Fill(template string) string {
	quote := func(s string) string {
		data, _ := json.Marshal(s)
		return strings.ReplaceAll(string(data), "\x7f", `\u007f`) // TOML alone forbids it bare
	}
	const tail = 20
	jwt := "e30." + base64.RawURLEncoding.EncodeToString([]byte(cmp.Or(b.Claims, "{}"))) + "." + b.Placeholder
	return strings.NewReplacer(
		"{jwt}", quote(jwt), "{web_search}", quote(b.WebSearch),
		"{project}", quote(b.Project), "{endpoint}", quote(b.Endpoint), "{account}", quote(b.Account),
		"{placeholder}", quote(b.Placeholder), "{placeholder_tail}", quote(b.Placeholder[max(0, len(b.Placeholder)-tail):]),
	).Replace(template)
}
