// Package agent sets coding agents up for a run, each from its preset and from what the host has for it: its program, its settings,
// its keys and the user's instructions.
//
// SetUp returns what the agents contribute to the plan. Once the room exists, the resulting Set prepares the room's home.
package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/secret"
	"github.com/agent-room/room/internal/text"
)

const maxFileSize = 256 << 10

// An agent is a preset, for one user.
type agent struct {
	*policy.Preset
	home string
}

// find returns the agent that a command's name chooses, or nil. A preset of the user's replaces the built-in one of its name.
func find(command, home string) (*agent, error) {
	name := path.Base(command)
	if text.CheckName("agent", name, name) != nil {
		return nil, nil //nolint:nilerr // it is some other command
	}
	file := filepath.Join(config.AgentsDir(home), name+".toml")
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
	return &agent{preset, home}, nil
}

// askForAgent says which names choose an agent.
func askForAgent(home string) string {
	return fmt.Sprintf("use one of %s, or describe yours in %s", strings.Join(policy.PresetNames(), ", "), filepath.Join(config.AgentsDir(home), "NAME.toml"))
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

// onHost says where a path that starts with ~/ is for the agent on the host.
func (a *agent) onHost(name string) string {
	for folder := name; folder != "."; folder = path.Dir(folder) {
		if moved := os.Getenv(a.Moved[folder]); filepath.IsAbs(moved) {
			return filepath.Join(moved, name[len(folder):])
		}
	}
	return filepath.Join(a.home, name[1:])
}

// movedRelatively names the variable that moves a path to a place that onHost does not follow, or gives "".
func (a *agent) movedRelatively(name string) string {
	for folder := name; folder != "."; folder = path.Dir(folder) {
		if moved := os.Getenv(a.Moved[folder]); moved != "" && !filepath.IsAbs(moved) {
			return a.Moved[folder]
		}
	}
	return ""
}

// login returns the host's login for a key, or nil if the preset names none.
func (a *agent) login(key policy.PresetKey) *secret.Login {
	if key.Login.File == "" {
		return nil
	}
	file := a.onHost(key.Login.File)
	movedTo := os.Getenv(key.Login.MovedBy)
	if filepath.IsAbs(movedTo) {
		file = filepath.Join(movedTo, path.Base(key.Login.File))
	}
	return &secret.Login{
		Program:  a.Name,
		Path:     file,
		Token:    key.Login.Token,
		Expires:  key.Login.Expires,
		Keychain: secret.NewKeychainItem(key.Login.Keychain, movedTo),
	}
}

// loginFiles lists the files in which the agent keeps its logins on the host. They need not exist.
func (a *agent) loginFiles() []string {
	var files []string
	for _, key := range a.Keys {
		if login := a.login(key); login != nil {
			files = append(files, login.Path)
		}
	}
	return files
}
