package policy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// A Cloud is one whose own credentials can stand for a key.
type Cloud string

// The clouds that a key can name.
const (
	AWSCloud    Cloud = "aws"
	GoogleCloud Cloud = "google"
	AzureCloud  Cloud = "azure"
)

// Bedrock is the only service for which a key of AWSCloud signs.
const Bedrock = "bedrock"

// Region is the name of the one of a Provider's Values of which a run can have several.
const Region = "region"

// A Provider is a cloud's service that the user can choose in place of the vendor's. Its keys then replace the others of
// their service. In its endpoints, routes, variables and seeds, {NAME} stands for one of its Values.
type Provider struct {
	Name    string `toml:"name"`
	Service string `toml:"service"`
	// When maps settings to patterns. The provider is chosen if one of those settings has a value that matches.
	When map[string][]string `toml:"when"`
	Conditions

	Values      map[string]ProviderValue `toml:"values"`
	MoreRegions string                   `toml:"more_regions"` // a pattern of the variables that give a model its own region
	AWSProfile  string                   `toml:"aws_profile"`  // the setting that names one

	Endpoint  PresetEndpoint      `toml:"endpoint"`
	Regions   map[string]string   `toml:"regions"` // the regions that have another default endpoint, and that endpoint
	APIRoutes map[string][]string `toml:"api_routes"`

	Env   map[string]string `toml:"env"`
	Pass  []string          `toml:"pass"`
	Seeds []Seed            `toml:"seeds"`
	Keys  []PresetKey       `toml:"keys"`
}

// A ProviderValue is a region, project or resource. Its fields are the places where it may be, the strongest first.
type ProviderValue struct {
	Setting   string `toml:"setting"`
	Login     string `toml:"login"`      // a field of the login of the provider's first key
	InProfile bool   `toml:"in_profile"` // the AWS profile has it, under the same name
	Default   string `toml:"default"`
	// Like is a pattern that the value has to match, where another name would lead to a host that anyone can have.
	Like string `toml:"like"`
}

// Accepts reports whether a value, which may be absent, can be part of the provider's addresses.
func (v ProviderValue) Accepts(value string) bool {
	return ValidValue(value) && (value == "" || v.Like == "" || doublestar.MatchUnvalidated(v.Like, value))
}

// Values are those of a Provider for one user, by name. One that the user does not have is "".
type Values map[string]string

// ValidValue reports whether a value can neither widen a route nor lead to another domain.
func ValidValue(value string) bool {
	return len(value) <= 64 && strings.Trim(value, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-") == ""
}

// Fill reports false if the template needs a value that is missing.
func (v Values) Fill(template string) (string, bool) {
	for name, value := range v {
		blank := "{" + name + "}"
		if value == "" && strings.Contains(template, blank) {
			return "", false
		}
		template = strings.ReplaceAll(template, blank, value)
	}
	return template, true
}

// In gives the same values for another region.
func (v Values) In(region string) Values {
	other := maps.Clone(v)
	other[Region] = region
	return other
}

// Key completes one of the provider's keys. It leaves out the routes that need a missing value. A gateway's key has only
// those at the endpoint.
func (p Provider) Key(key PresetKey, values Values) PresetKey {
	key.Service = p.Service
	key.Endpoint = p.Endpoint
	key.Endpoint.Default, _ = values.Fill(cmp.Or(p.Regions[values[Region]], p.Endpoint.Default))
	key.Routes = nil
	key.APIRoutes = map[string][]string{}
	for api, routes := range p.APIRoutes {
		for _, route := range routes {
			if route, ok := values.Fill(route); ok && (!key.Gateway || strings.Contains(route, "{endpoint}")) {
				key.APIRoutes[api] = append(key.APIRoutes[api], route)
			}
		}
	}
	key.Seeds = slices.Concat(p.Seeds, key.Seeds)
	for i, seed := range key.Seeds {
		key.Seeds[i].JSON, _ = values.Fill(seed.JSON)
		key.Seeds[i].TOML, _ = values.Fill(seed.TOML)
	}
	return key
}

func (p *Preset) checkProviders() error {
	for i, provider := range p.Providers {
		if err := provider.check(); err != nil {
			return fmt.Errorf("[[providers]] number %d: %w", i+1, err)
		}
	}
	return nil
}

func (p Provider) check() error {
	if p.Name == "" || len(p.When) == 0 || len(p.Keys) == 0 || len(p.APIRoutes) == 0 {
		return errors.New("give it a name, when, api_routes and [[providers.keys]]")
	}
	patterns := append(slices.Concat(slices.Collect(maps.Values(p.When))...), p.MoreRegions)
	for _, value := range p.Values {
		patterns = append(patterns, value.Like)
	}
	for _, pattern := range patterns {
		if !doublestar.ValidatePattern(pattern) {
			return fmt.Errorf(`%.80q is no pattern; write one like "https://*.example.com/**"`, pattern)
		}
	}
	samples := Values{}
	for name := range p.Values {
		samples[name] = "sample"
	}
	for _, key := range p.Keys {
		switch _, hasRegion := p.Values[Region]; {
		case !slices.Contains([]Cloud{"", AWSCloud, GoogleCloud, AzureCloud}, key.Cloud):
			return fmt.Errorf("there is no cloud %.80q; use aws, google or azure", key.Cloud)
		case !hasRegion && (key.Cloud == AWSCloud || p.MoreRegions != ""):
			return errors.New(`it needs a region; add values.region = { setting = "$AWS_REGION" }`)
		}
		if err := p.Key(key, samples).check(); err != nil {
			return err
		}
	}
	return cmp.Or(checkVars("pass", p.Pass...), checkVars("env", slices.Sorted(maps.Keys(p.Env))...))
}

// settingNames may list "".
func (p Provider) settingNames() []string {
	names := slices.Concat(p.Conditions.settingNames(), slices.Sorted(maps.Keys(p.When)), []string{p.AWSProfile, p.Endpoint.Setting})
	for _, value := range p.Values {
		names = append(names, value.Setting)
	}
	for _, key := range p.Keys {
		names = slices.Concat(names, key.settingNames(), []string{key.Setting, key.NamedBy, key.Command, key.Arguments})
	}
	return names
}
