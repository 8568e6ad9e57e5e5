package policy

import (
	"bytes"
	"cmp"
	"embed"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

//go:embed ecosystems/*.toml
var ecosystems embed.FS

// An Ecosystem is what downloading from one kind of registry takes. Each is a file in ecosystems/.
type Ecosystem struct {
	Name string `toml:"-"`
	// Routes hold for each registry. {index} is its address, and {registry} is that without a last segment
	// from IndexFolders.
	Routes        []string
	IndexFolders  []string `toml:"index_folders"`
	Default       string   // the public registry, unless the ecosystem's tool always names one
	Public        string   // the public registry, if it does
	DefaultRoutes []string `toml:"default_routes"` // what the public one needs besides
	// Hints are words in a request's address or User-Agent that make it worth asking the ecosystem's tool whether the request is
	// for one of its registries. With none, asking costs nothing.
	Hints []string
}

// NoToken is what a tool in a room gets if it does not start without a token. The gate takes it out of requests.
const NoToken = "room-has-no-token"

// EcosystemNames lists the ecosystems.
func EcosystemNames() []string {
	names, _ := fs.Glob(ecosystems, "ecosystems/*.toml")
	for i, file := range names {
		names[i] = strings.TrimSuffix(path.Base(file), ".toml")
	}
	return names
}

// LoadEcosystem reads an ecosystem by name.
func LoadEcosystem(name string) (Ecosystem, error) {
	e := Ecosystem{Name: name}
	data, err := ecosystems.ReadFile("ecosystems/" + name + ".toml")
	if err == nil {
		err = toml.NewDecoder(bytes.NewReader(data)).DisallowUnknownFields().Decode(&e)
	}
	if err != nil {
		return e, fmt.Errorf("preset %s: %w", name, err)
	}
	return e, nil
}

// Rules gives the rules that allow downloads from the registries, which are URLs.
func (e Ecosystem) Rules(registries []string) ([]Rule, error) {
	var texts []string
	for _, index := range registries {
		index = strings.TrimRight(index, "/")
		at, err := ParseRule(index)
		if err != nil || strings.Contains(index, "*") || at.Scheme == TCP || len(at.methods) > 0 {
			return nil, fmt.Errorf("@%s: the registry %.200q is not a plain http or https address; correct it in the tool's settings", e.Name, index)
		}
		registry := index
		if last := path.Base(at.path); slices.Contains(e.IndexFolders, last) {
			registry = strings.TrimSuffix(index, "/"+last)
		}
		for _, route := range e.Routes {
			texts = append(texts, strings.NewReplacer("{registry}", registry, "{index}", index).Replace(route))
		}
		if index == cmp.Or(e.Default, e.Public) {
			texts = append(texts, e.DefaultRoutes...)
		}
	}
	return ParseRules(texts)
}

// Ecosystems names those that the rules mention, each once.
func Ecosystems(rules []Rule) []string {
	var names []string
	for _, r := range rules {
		if r.ecosystem != "" && !slices.Contains(names, r.ecosystem) {
			names = append(names, r.ecosystem)
		}
	}
	return names
}

// Expand replaces each ecosystem among the rules by the rules for its registries. As a deny rule it closes them to every
// method. One that registries does not have stays as it is.
func Expand(rules []Rule, deny bool, registries map[string][]string) ([]Rule, error) {
	var expanded []Rule
	for _, r := range rules {
		urls, known := registries[r.ecosystem]
		if r.ecosystem == "" || !known {
			expanded = append(expanded, r)
			continue
		}
		e, err := LoadEcosystem(r.ecosystem)
		if err != nil {
			return nil, err
		}
		own, err := e.Rules(urls)
		if err != nil {
			return nil, err
		}
		for _, r := range own {
			if deny {
				if r, err = r.anyForPlaceholders(); err != nil {
					return nil, err
				}
				r.methods, r.only = nil, anyRequests
				if r.path == "/**" {
					r.path, r.pattern = "", pattern{}
				}
			}
			if !slices.ContainsFunc(expanded, func(other Rule) bool { return other.String() == r.String() }) {
				expanded = append(expanded, r)
			}
		}
	}
	return expanded, nil
}
