package config

import (
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"strings"

	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace/mode"
)

// A Key is a name at the top of a file.
type Key string

// The keys. Most stand for the flag of that name.
const (
	Allow           Key = "allow"
	Deny            Key = "deny"
	Hide            Key = "hide"
	Include         Key = "include"
	Env             Key = "env"
	Mount           Key = "mount"
	Publish         Key = "publish"
	HostPorts       Key = "host_ports"
	Memory          Key = "memory"
	CPUs            Key = "cpus"
	Pids            Key = "pids"
	Timeout         Key = "timeout"
	Ask             Key = "ask"
	Clipboard       Key = "clipboard"
	Nested          Key = "nested"
	Workspace       Key = "workspace"
	Boundary        Key = "boundary"
	Image           Key = "image"
	Engine          Key = "engine"
	Runtime         Key = "runtime"
	VMM             Key = "vmm"
	Disk            Key = "disk"
	Namespace       Key = "namespace"
	CarrierImage    Key = "carrier_image"
	CopyIgnored     Key = "copy_ignored"
	ConnectTo       Key = "connect_to"
	PrivateNetworks Key = "private_networks"
	Secrets         Key = "secrets"
)

// A number can be written with or without quotes.
type number string

// The file as it is written.
type document struct {
	Allow           []string               `toml:"allow"`
	Deny            []string               `toml:"deny"`
	Hide            []string               `toml:"hide"`
	Include         []string               `toml:"include"`
	Env             []string               `toml:"env"`
	Mount           []string               `toml:"mount"`
	Publish         []number               `toml:"publish"`
	HostPorts       []number               `toml:"host_ports"`
	Memory          number                 `toml:"memory"`
	CPUs            number                 `toml:"cpus"`
	Pids            number                 `toml:"pids"`
	Timeout         number                 `toml:"timeout"`
	Ask             bool                   `toml:"ask"`
	Clipboard       bool                   `toml:"clipboard"`
	Nested          bool                   `toml:"nested"`
	Workspace       string                 `toml:"workspace"`
	CopyIgnored     bool                   `toml:"copy_ignored"`
	Boundary        string                 `toml:"boundary"`
	Image           string                 `toml:"image"`
	Engine          string                 `toml:"engine"`
	Runtime         string                 `toml:"runtime"`
	VMM             string                 `toml:"vmm"`
	Disk            number                 `toml:"disk"`
	Namespace       string                 `toml:"namespace"`
	CarrierImage    string                 `toml:"carrier_image"`
	ConnectTo       []string               `toml:"connect_to"`
	PrivateNetworks []string               `toml:"private_networks"`
	Secrets         map[string]secretTable `toml:"secrets"`
}

// Keys lists them all, in the order in which they are documented.
func Keys() (keys []Key) {
	for field := range reflect.TypeFor[document]().Fields() {
		keys = append(keys, Key(field.Tag.Get("toml")))
	}
	return keys
}

// A Setting is a key's value, or one item of its list, as a flag would take it. A secret's is its name.
type Setting struct {
	Key   Key    `json:"key"`
	Value string `json:"value"`
	Line  int    `json:"line,omitempty"`
}

// check finds the mistakes that do not depend on the machine.
func (s Setting) check() error {
	switch s.Key {
	case Allow, Deny:
		_, err := policy.ParseRules([]string{s.Value})
		return err
	case Hide, Include:
		if strings.HasPrefix(s.Value, "/") || strings.HasPrefix(s.Value, "~") {
			return fmt.Errorf("%.80q names a place; write a glob from a project's top, as in certs/*.key", s.Value)
		}
	case Env:
		if name, value, _ := strings.Cut(s.Value, "="); !policy.ValidVar(name) || strings.ContainsRune(value, 0) {
			return fmt.Errorf("%.80q cannot be set; write VAR=VALUE, with letters, digits and underscores in VAR and no NUL in VALUE", text.Variable(name))
		}
	case Workspace:
		if _, err := mode.Parse(s.Value); err != nil {
			return err
		}
	case PrivateNetworks:
		_, err := ParseNetwork(s.Value)
		return err
	}
	if s.Value == "" && s.Key != Secrets {
		return errors.New("it is empty; give a value, or drop it")
	}
	return nil
}

// ParseNetwork reads an item of private_networks.
func ParseNetwork(s string) (netip.Prefix, error) {
	if addr, err := netip.ParseAddr(s); err == nil {
		return addr.Prefix(addr.BitLen())
	}
	prefix, err := netip.ParsePrefix(s)
	if err != nil {
		return prefix, fmt.Errorf("%.80q is no network; write one like 10.0.0.0/8", s)
	}
	return prefix.Masked(), nil
}
