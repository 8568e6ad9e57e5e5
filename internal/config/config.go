// Package config reads the user's own configuration file. Nothing in a project is read here: only the user says
// where a secret comes from or goes.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/secret"
	"github.com/agent-room/room/internal/text"
)

const maxSize = 256 << 10

// A Config is the file, checked.
type Config struct {
	Allow, Deny []policy.Rule
	Hide        []string
	Networks    []netip.Prefix
	Secrets     map[string]Secret
}

// The file as it is written.
type document struct {
	Allow           []string               `toml:"allow"`
	Deny            []string               `toml:"deny"`
	Hide            []string               `toml:"hide"`
	PrivateNetworks []string               `toml:"private_networks"`
	Secrets         map[string]secretTable `toml:"secrets"`
}

// Path is where the user with this home folder keeps the file.
func Path(home string) string {
	dir := os.Getenv("XDG_CONFIG_HOME")
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(home, ".config")
	}
	return filepath.Join(dir, "room", "config.toml")
}

// Load reads the user's file. Having none is no error, and having one that cannot be read is, since it may deny things.
func Load(home string) (Config, error) {
	path := Path(home)
	file, err := os.Open(path)
	if _, link := os.Lstat(path); errors.Is(err, fs.ErrNotExist) && link != nil {
		return Config{}, nil
	} else if err != nil {
		return Config{}, fmt.Errorf("%w; make it a file that you can read, or remove it", err)
	}
	defer file.Close()
	content, err := text.Read(file, maxSize)
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w; make it a TOML file within that size", path, err)
	}
	c, err := Parse(content, home)
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

// Parse checks all of a file's content, also the secrets that a run does not use.
func Parse(content, home string) (Config, error) {
	d, err := decode(content)
	if err != nil {
		return Config{}, err
	}
	c := Config{Hide: trimmed(d.Hide), Secrets: map[string]Secret{}}
	var errAllow, errDeny error
	c.Allow, errAllow = policy.ParseRules(d.Allow)
	c.Deny, errDeny = policy.ParseRules(d.Deny)
	if err := cmp.Or(under("allow", errAllow), under("deny", errDeny)); err != nil {
		return Config{}, err
	}
	if i := slices.IndexFunc(c.Hide, func(glob string) bool { return glob[0] == '/' || glob[0] == '~' }); i >= 0 {
		return Config{}, fmt.Errorf("hide: %.80q names a place, and this list is for every project; write a glob from a project's top, as in certs/*.key", c.Hide[i])
	}
	for _, network := range d.PrivateNetworks {
		prefix, err := parseNetwork(strings.TrimSpace(network))
		if err != nil {
			return Config{}, fmt.Errorf("private_networks: %.80q is no network; write one like 10.0.0.0/8", network)
		}
		c.Networks = append(c.Networks, prefix)
	}
	for _, name := range slices.Sorted(maps.Keys(d.Secrets)) {
		if err := secret.CheckName(name); err != nil {
			return Config{}, err
		}
		if c.Secrets[name], err = d.Secrets[name].check(name, home); err != nil {
			return Config{}, under("[secrets."+name+"]", err)
		}
	}
	return c, nil
}

func parseNetwork(s string) (netip.Prefix, error) {
	if addr, err := netip.ParseAddr(s); err == nil {
		return addr.Prefix(addr.BitLen())
	}
	prefix, err := netip.ParsePrefix(s)
	return prefix.Masked(), err
}

// under says which key an error is about.
func under(key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", key, err)
}
