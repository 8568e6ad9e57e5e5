// Package config reads and edits the two configuration files: the user's own, and a project's. It says what a file
// asks for, and package room decides what it gets. Only the user's says where a secret comes from or goes.
package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/agent-room/room/internal/secret"
	"github.com/agent-room/room/internal/text"
)

const maxSize = 256 << 10

// A Config is one file, checked.
type Config struct {
	Path     string
	Data     []byte            // as it was saved; nil if there is no file
	Settings []Setting         // in the file's order
	Secrets  map[string]Secret // a project's file has none

	project bool
}

// Dir is where the user with this home folder keeps the file, and agents of their own.
func Dir(home string) string {
	dir := os.Getenv("XDG_CONFIG_HOME")
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(home, ".config")
	}
	return filepath.Join(dir, "room")
}

// Path is the user's file.
func Path(home string) string { return filepath.Join(Dir(home), "config.toml") }

// AgentsDir holds the user's own presets.
func AgentsDir(home string) string { return filepath.Join(Dir(home), "agents") }

// Paths lists the user's folder and what is read from it, each of which may be a link to somewhere else.
func Paths(home string) []string {
	agents := AgentsDir(home)
	paths := []string{Dir(home), Path(home), agents}
	entries, _ := os.ReadDir(agents) // there need be none
	for _, entry := range entries {
		paths = append(paths, filepath.Join(agents, entry.Name()))
	}
	return paths
}

// Load reads the user's file. Having none is no error, and having one that cannot be read is, since it may deny things.
func Load(home string) (Config, error) { return Config{Path: Path(home)}.load(home, 0) }

// ProjectFile is the name of a project's file, at its top.
const ProjectFile = "room.toml"

// LoadProject is Load for a project's file. It follows no link.
func LoadProject(root string) (Config, error) {
	return Config{Path: filepath.Join(root, ProjectFile), project: true}.load("", syscall.O_NOFOLLOW)
}

func (c Config) load(home string, flags int) (Config, error) {
	if _, err := os.Lstat(c.Path); errors.Is(err, fs.ErrNotExist) {
		return c, nil
	}
	file, err := os.OpenFile(c.Path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY|flags, 0)
	if c.project && errors.Is(err, syscall.ELOOP) {
		return Config{}, fmt.Errorf("%s is a link, and room follows none in a project; put the file itself there, or remove it", c.Path)
	} else if err != nil {
		return Config{}, fmt.Errorf("%w; make it a file that you can read, or remove it", err)
	}
	defer file.Close()
	// The user's may be a link to /dev/null.
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() && (c.project || info.Mode()&fs.ModeCharDevice == 0) {
		return Config{}, fmt.Errorf("%s is not a regular file; make it one, or remove it", c.Path)
	}
	if c.Data, err = io.ReadAll(io.LimitReader(file, maxSize+1)); err != nil {
		return Config{}, fmt.Errorf("%w; make it a file that you can read, or remove it", err)
	}
	if err := c.parse(home); err != nil {
		return Config{}, fmt.Errorf("%s: %w", c.Path, err)
	}
	return c, nil
}

func (c Config) content() (string, error) {
	content, err := text.Read(bytes.NewReader(c.Data), maxSize)
	if err != nil {
		return "", fmt.Errorf("%w; make it a TOML file within that size", err)
	}
	return content, nil
}

// Parse checks the content of a user's file.
func Parse(content, home string) (Config, error) {
	c := Config{Data: []byte(content)}
	if err := c.parse(home); err != nil {
		return Config{}, err
	}
	return c, nil
}

const maxProjectSettings = 1000

// parse checks all of the file, also the secrets that a run does not use.
func (c *Config) parse(home string) error {
	content, err := c.content()
	if err != nil {
		return err
	}
	var tables map[string]secretTable
	if c.Settings, tables, err = decode(content, c.project); err != nil {
		return err
	}
	if c.project && len(c.Settings) > maxProjectSettings {
		return fmt.Errorf("it has over %d values, which would hold up every start; shorten its lists with wildcards", maxProjectSettings)
	}
	for _, s := range c.Settings {
		if err := s.check(); err != nil {
			return fmt.Errorf("line %d: %s: %w", s.Line, s.Key, err)
		}
	}
	c.Secrets = map[string]Secret{}
	for _, name := range slices.Sorted(maps.Keys(tables)) {
		if err := secret.CheckName(name); err != nil {
			return err
		}
		if c.Secrets[name], err = tables[name].check(name, home); err != nil {
			return under("[secrets."+name+"]", err)
		}
	}
	return nil
}

// under says which key an error is about.
func under(key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", key, err)
}
