//go:build linux && !asmac

package container

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/pelletier/go-toml/v2"
)

// settings are all that a room's Podman gets of containers.conf: where its own files and programs are. Every other
// key is dropped, since many add mounts, variables, devices or capabilities, and some cannot be undone by a flag.
type settings struct {
	Containers struct {
		PidsLimit int `toml:"pids_limit"`
	} `toml:"containers"`
	Engine struct {
		StaticDir       string              `toml:"static_dir,omitempty"`
		TmpDir          string              `toml:"tmp_dir,omitempty"`
		VolumePath      string              `toml:"volume_path,omitempty"`
		DatabaseBackend string              `toml:"database_backend,omitempty"`
		LockType        string              `toml:"lock_type,omitempty"`
		NumLocks        int                 `toml:"num_locks,omitempty"`
		CgroupManager   string              `toml:"cgroup_manager,omitempty"`
		EventsLogger    string              `toml:"events_logger,omitempty"`
		ConmonPath      []string            `toml:"conmon_path,omitempty"`
		HelperDirs      []string            `toml:"helper_binaries_dir,omitempty"`
		Runtimes        map[string][]string `toml:"runtimes,omitempty"`
	} `toml:"engine"`
	Network struct {
		Backend   string `toml:"network_backend,omitempty"`
		ConfigDir string `toml:"network_config_dir,omitempty"`
	} `toml:"network"`
}

// settingsFiles lists the files that Podman would read. Each overrides those before it.
func settingsFiles() (files []string) {
	own := os.Getenv("XDG_CONFIG_HOME")
	if !filepath.IsAbs(own) {
		own = filepath.Join(os.Getenv("HOME"), ".config")
	}
	for _, dir := range []string{"/usr/share", "/etc", own} {
		file := dir + "/containers/containers.conf"
		files = append(files, file)
		entries, _ := os.ReadDir(file + ".d") // The folder need not exist.
		for _, entry := range entries {
			if filepath.Ext(entry.Name()) == ".conf" {
				files = append(files, file+".d/"+entry.Name())
			}
		}
	}
	if only := os.Getenv("CONTAINERS_CONF"); only != "" {
		files = []string{only}
	}
	return append(files, os.Getenv("CONTAINERS_CONF_OVERRIDE")) // If the variable is not set, the file is not found.
}

func keptSettings(files []string) ([]byte, error) {
	var s settings
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err == nil {
			err = toml.Unmarshal(data, &s)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("cannot read Podman's settings in %s: %v; mend the file, or name another in CONTAINERS_CONF", file, err) //nolint:errorlint // not a fault of the state folder
		}
	}
	s.Containers.PidsLimit = 0 // A room has only the limits that it was given.
	return toml.Marshal(s)
}
