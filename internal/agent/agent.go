// Package agent finds what the host has for a coding agent: its preset, its settings, its login, and the user's instructions.
package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/secret"
	"github.com/agent-room/room/internal/text"
)

const maxFileSize = 256 << 10

// An Agent is a preset, for one user.
type Agent struct {
	*policy.Preset
	home string
}

// For gives the agent that a command's name chooses, or nil. The user's file in dir replaces a built-in one.
func For(command, dir, home string) (*Agent, error) {
	name := path.Base(command)
	if text.CheckName("agent", name, name) != nil {
		return nil, nil //nolint:nilerr // it is some other command
	}
	file := filepath.Join(dir, name+".toml")
	var preset *policy.Preset
	_, err := os.Lstat(file)
	switch {
	case !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR):
		preset, err = load(name, file)
	case slices.Contains(policy.PresetNames(), name):
		preset, err = policy.LoadPreset(name)
	default:
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return &Agent{preset, home}, nil
}

// Parse gives the agent that a preset's text describes.
func Parse(name, content, home string) (*Agent, error) {
	preset, err := policy.ParsePreset(name, content)
	if err != nil {
		return nil, err
	}
	return &Agent{preset, home}, nil
}

func load(name, path string) (*policy.Preset, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // it could be a FIFO
	if err != nil {
		return nil, fmt.Errorf("%v; make it a file that you can read, or remove it", err) //nolint:errorlint // not a fault of the state folder
	}
	defer file.Close()
	content, err := text.Read(file, maxFileSize)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; make it a TOML file of up to %d KiB", path, err, maxFileSize>>10)
	}
	preset, err := policy.ParsePreset(name, content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return preset, nil
}

// OnHost says where a path that starts with ~/ is for the agent on the host.
func (a *Agent) OnHost(name string) string {
	for folder := name; folder != "."; folder = path.Dir(folder) {
		if moved := os.Getenv(a.Moved[folder]); filepath.IsAbs(moved) {
			return filepath.Join(moved, name[len(folder):])
		}
	}
	return filepath.Join(a.home, name[1:])
}

// movedRelatively names the variable that moves a path to a place that OnHost does not follow, or gives "".
func (a *Agent) movedRelatively(name string) string {
	for folder := name; folder != "."; folder = path.Dir(folder) {
		if moved := os.Getenv(a.Moved[folder]); moved != "" && !filepath.IsAbs(moved) {
			return a.Moved[folder]
		}
	}
	return ""
}

// Login gives the host's login for a key, or nil if the preset names none.
func (a *Agent) Login(key policy.PresetKey) *secret.Login {
	if key.Login.File == "" {
		return nil
	}
	return &secret.Login{Program: a.Name, Path: a.OnHost(key.Login.File), Token: key.Login.Token, Expires: key.Login.Expires}
}
