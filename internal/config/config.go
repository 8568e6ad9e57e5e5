// Package config reads and edits the two configuration files: the user's own, and a project's. It checks their TOML
// against a Schema and returns each value as text, with its line. Package settings says what the values mean and which of
// them hold. Only the tables of secrets are checked here in full, and only the user's file has any.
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

// The limits of a file. Every start reads a project's, even when it is not trusted.
const (
	maxSize           = 256 << 10
	maxProjectEntries = 1000
)

// A File is one configuration file that fits its schema.
type File struct {
	Path    string
	Data    []byte  // as it was saved; nil if there is no file
	Entries []Entry // in the file's order
	Secrets Secrets // a project's file has none
	Imports Imports // nor any of these

	schema    Schema
	isProject bool
}

// An Entry is a key's value, or one item of its list, as a flag would take it. A secret's Value is its name.
type Entry struct {
	Key, Value string
	Line       int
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

// ProjectFile is the name of a project's file, at its top.
const ProjectFile = "room.toml"

// LoadUser reads the user's file. Having none is no error. Having one that cannot be read is, since it may deny things.
func LoadUser(home string, schema Schema) (File, error) {
	return File{Path: Path(home), schema: schema}.load(home)
}

// LoadProject is LoadUser for the file of the project at root. It follows no link.
func LoadProject(root string, schema Schema) (File, error) {
	return File{Path: filepath.Join(root, ProjectFile), schema: schema, isProject: true}.load("")
}

// Parse checks the content of a user's file.
func Parse(content, home string, schema Schema) (File, error) {
	return File{Data: []byte(content), schema: schema}.parse(home)
}

func (f File) load(home string) (File, error) {
	if _, err := os.Lstat(f.Path); errors.Is(err, fs.ErrNotExist) {
		return f, nil
	}
	var err error
	if f.Data, err = f.read(); err != nil {
		return File{}, err
	}
	parsed, err := f.parse(home)
	return parsed, under(f.Path, err)
}

// read returns the file's bytes, up to one more than maxSize. It does not block on a pipe or take a terminal.
func (f File) read() ([]byte, error) {
	flags := os.O_RDONLY | syscall.O_NONBLOCK | syscall.O_NOCTTY
	if f.isProject {
		flags |= syscall.O_NOFOLLOW
	}
	file, err := os.OpenFile(f.Path, flags, 0)
	if f.isProject && errors.Is(err, syscall.ELOOP) {
		return nil, fmt.Errorf("%s is a link, and room follows none in a project; put the file itself there, or remove it", f.Path)
	}
	if err != nil {
		return nil, unreadable(err)
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !f.canBe(info.Mode()) {
		return nil, fmt.Errorf("%s is not a regular file; make it one, or remove it", f.Path)
	}
	data, err := io.ReadAll(io.LimitReader(file, maxSize+1))
	if err != nil {
		return nil, unreadable(err)
	}
	return data, nil
}

// canBe reports whether the file can be of a type. The user's may be a link to /dev/null.
func (f File) canBe(mode fs.FileMode) bool {
	return mode.IsRegular() || !f.isProject && mode&fs.ModeCharDevice != 0
}

func unreadable(err error) error {
	return fmt.Errorf("%w; make it a file that you can read, or remove it", err)
}

// content returns Data as UTF-8 text.
func (f File) content() (string, error) {
	content, err := text.Read(bytes.NewReader(f.Data), maxSize)
	if err != nil {
		return "", fmt.Errorf("%w; make it a TOML file within that size", err)
	}
	return content, nil
}

// parse returns f with the Entries and Secrets that its Data has. It checks the secrets that a run does not use, too.
func (f File) parse(home string) (File, error) {
	content, err := f.content()
	if err != nil {
		return File{}, err
	}
	entries, tables, err := decode(content, f.schema, f.isProject)
	if err != nil {
		return File{}, err
	}
	if f.isProject && len(entries) > maxProjectEntries {
		return File{}, fmt.Errorf("it has over %d values, which would hold up every start; shorten its lists with wildcards", maxProjectEntries)
	}
	f.Entries = entries
	f.Imports = tables.Imports
	if err := f.Imports.check(); err != nil {
		return File{}, err
	}
	f.Secrets = Secrets{}
	for _, name := range slices.Sorted(maps.Keys(tables.Secrets)) {
		if err := secret.CheckName(name); err != nil {
			return File{}, err
		}
		if f.Secrets[name], err = tables.Secrets[name].check(name, home); err != nil {
			return File{}, under("[secrets."+name+"]", err)
		}
	}
	return f, nil
}

// under says which file or key an error is about. It returns nil for nil.
func under(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", name, err)
}
