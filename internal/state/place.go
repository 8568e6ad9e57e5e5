package state

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/secret"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace/git"
)

// RemovedDir is the folder of removed rooms, beside those of the projects.
const RemovedDir = "removed"

// A Place is where the user is working. The Place that ForUser returns has only Home and State.
type Place struct {
	Home    string // the user's home folder
	State   string // the folder of all the user's rooms
	Project git.Project
	Dir     string // the working folder, which is in the project
	Given   string // Dir as -C named it, or "" without that flag
}

// ForUser finds the user's home folder and state folder from their environment.
func ForUser(getenv func(string) string) (Place, error) {
	home := getenv("HOME")
	if !filepath.IsAbs(home) || filepath.Clean(home) == "/" {
		return Place{}, fmt.Errorf("HOME is %q; set it to your home folder", home)
	}
	stateHome := getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(stateHome) {
		stateHome = filepath.Join(home, ".local/state")
	}
	p := Place{Home: hostpath.Real(home), State: hostpath.Real(filepath.Join(stateHome, "room"))}
	p.Project.Writable = hostpath.NewWritable() // there is no project yet
	inSystem := slices.ContainsFunc(boundary.System(), func(dir string) bool { return hostpath.Within(p.State, dir) })
	if inSystem && !hostpath.Within(p.State, p.Home) {
		return Place{}, fmt.Errorf("room's state in %s is among the system's tools, which every room reads; set XDG_STATE_HOME to another folder", p.State)
	}
	return p, nil
}

// Locate returns the user's Place in the project around dir, or around the current folder if dir is empty.
func (p Place) Locate(dir string) (Place, error) {
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return Place{}, fmt.Errorf("cannot find the current folder: %w; cd into a project", err)
	}
	p.Dir = hostpath.Real(absolute)
	p.Given = dir
	p.Project = git.Project{Root: p.Dir, Writable: hostpath.NewWritable(p.Dir)}
	info, err := os.Stat(p.Dir)
	if errors.Is(err, fs.ErrNotExist) && (exists(p.Rooms()) || exists(p.RemovedRooms())) {
		return p, nil // the rooms of a project that has been deleted can still be listed and removed
	} else if err != nil || !info.IsDir() {
		return Place{}, fmt.Errorf("-C %s: there is no such folder; name a project's folder", dir)
	}
	marks, err := p.liveMarks()
	if err != nil {
		return Place{}, err
	}
	project, err := git.FindProject(p.Dir, p.Home, trustsGit(marks))
	switch {
	case err == nil:
		p.Project = project
	case exists(p.Rooms()) && !hostpath.Within(p.Home, p.Dir):
		// A direct room may have made its folder look like a bare repository, and that must not stop an undo.
	default:
		return Place{}, err
	}
	if hostpath.Overlap(p.State, p.Project.Root) {
		return Place{}, fmt.Errorf("the project %s and room's state in %s overlap; set XDG_STATE_HOME to a folder outside the project", p.Project.Root, p.State)
	}
	p.Project.Writable = hostpath.NewWritable(p.Project.Root)
	return p, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Rooms returns the folder of the project's rooms.
func (p Place) Rooms() string {
	label := filepath.Base(p.Project.Root)
	return filepath.Join(p.State, fmt.Sprintf("%.40s-%.8x", label, sha256.Sum256([]byte(p.Project.Root))))
}

// RemovedRooms returns the folder of the project's removed rooms.
func (p Place) RemovedRooms() string {
	return filepath.Join(p.State, RemovedDir, filepath.Base(p.Rooms()))
}

// ProjectCommand spells out a command line that acts on the project, whichever the room.
func (p Place) ProjectCommand(words ...string) string {
	return Room{Place: p, Name: Main}.Command(words...)
}

// Absolute resolves a path that the user typed in Dir.
func (p Place) Absolute(path string) string { return hostpath.Absolute(path, p.Dir, p.Home) }

// Output resolves the path at which the user wants an export. It refuses one in the state, or through a link that a room could have made.
func (p Place) Output(path string) (string, error) {
	full := hostpath.Real(p.Absolute(path))
	if path == "" || hostpath.Within(full, p.State) {
		return "", fmt.Errorf("%q is no place for an export; name one outside room's state", path)
	}
	if link := hostpath.NewWritable(p.Project.Root).FirstLink(p.Absolute(path)); link != "" {
		return "", fmt.Errorf("%s goes through the link %s, which a room could have made; if you mean where it leads, write %s", path, link, text.Shell(full))
	}
	return full, nil
}

// Spell turns a path from the project's top into one that the user can type in Dir. It is the inverse of InProject.
func (p Place) Spell(name string) string {
	spelled, err := filepath.Rel(p.Dir, filepath.Join(p.Project.Root, name))
	if err != nil {
		return filepath.Join(p.Project.Root, name)
	} else if spelled[0] == '-' || spelled[0] == '~' {
		return "./" + spelled
	}
	return spelled
}

// InProject turns paths as the user typed them into paths from the project's top.
func (p Place) InProject(paths []string) ([]string, error) {
	inside := make([]string, len(paths))
	for i, path := range paths {
		full := p.Absolute(path)
		if !hostpath.Within(full, p.Project.Root) {
			full = hostpath.Real(full)
		}
		if !hostpath.Within(full, p.Project.Root) || path == "" {
			return nil, fmt.Errorf("%q is outside the project; name paths in %s", path, p.Project.Root)
		}
		inside[i] = filepath.Clean("." + full[len(p.Project.Root):])
	}
	return inside, nil
}

// SecretStore returns the user's stored secrets. Their folder is beside those of the projects, whose names end in a hash.
func (p Place) SecretStore() secret.Store {
	return secret.Store{Dir: filepath.Join(p.State, "secrets")}
}
