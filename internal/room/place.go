package room

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/agent-room/room/internal/boundary/launch"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace"
)

// A Place is where the user is working.
type Place struct {
	Project workspace.Project
	Dir     string // in the project
	// Progress, if set, is told how far a long step has come. Calls may be concurrent.
	Progress func(what string, done, total int)
	// Warn, if set, is told of trouble that cannot wait for a command's end.
	Warn func(string)

	given string // Dir as -C named it
	home  string
	state string
}

// Locate finds the project around dir, or around the current folder if dir is empty.
func Locate(dir string) (Place, error) {
	p, err := locateUser()
	if err != nil {
		return Place{}, err
	}
	if p.Dir, err = filepath.Abs(dir); err != nil {
		return Place{}, fmt.Errorf("cannot find the current folder: %w; cd into a project", err)
	}
	p.Dir, p.given = hostpath.Real(p.Dir), dir
	// The rooms of a project that has been deleted can still be listed and removed.
	if _, err := os.Stat(p.Dir); errors.Is(err, fs.ErrNotExist) {
		p.Project = workspace.Project{Root: p.Dir}
		if p.hasRooms() {
			return p, nil
		}
	}
	if info, err := os.Stat(p.Dir); err != nil || !info.IsDir() {
		return Place{}, fmt.Errorf("-C %s: there is no such folder; name a project's folder", dir)
	}
	runs, err := p.liveRuns()
	if err != nil {
		return Place{}, err
	}
	if p.Project, err = workspace.FindProject(p.Dir, p.home, trustsGit(runs)); err != nil {
		// A direct room may have made its folder look like a bare repository, and that must not stop an undo.
		p.Project = workspace.Project{Root: p.Dir}
		if _, none := os.Stat(p.rooms()); none != nil || hostpath.Within(p.home, p.Dir) {
			return Place{}, err
		}
	}
	if hostpath.Overlap(p.state, p.Project.Root) {
		return Place{}, fmt.Errorf("the project %s and room's state in %s overlap; set XDG_STATE_HOME to a folder outside the project", p.Project.Root, p.state)
	}
	hostpath.Distrust(p.Project.Root)
	return p, nil
}

func locateUser() (Place, error) {
	home, state := os.Getenv("HOME"), os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(home) || filepath.Clean(home) == "/" {
		return Place{}, fmt.Errorf("HOME is %q; set it to your home folder", home)
	}
	if !filepath.IsAbs(state) {
		state = filepath.Join(home, ".local/state")
	}
	p := Place{home: hostpath.Real(home), state: hostpath.Real(filepath.Join(state, "room"))}
	if !hostpath.Within(p.state, p.home) && inSystem(p.state) {
		return Place{}, fmt.Errorf("room's state in %s is among the system's tools, which every room reads; set XDG_STATE_HOME to another folder", p.state)
	}
	return p, nil
}

// rooms is the folder of the project's rooms.
func (p Place) rooms() string {
	label := filepath.Base(p.Project.Root)
	return filepath.Join(p.state, fmt.Sprintf("%.40s-%.8x", label, sha256.Sum256([]byte(p.Project.Root))))
}

// hasRooms reports whether the project has any, removed ones included.
func (p Place) hasRooms() bool {
	_, noRooms := os.Stat(p.rooms())
	_, noRemoved := os.Stat(p.removedRooms())
	return noRooms == nil || noRemoved == nil
}

// ProjectCommand spells out a command that acts on the project, whichever the room.
func (p Place) ProjectCommand(words ...string) string {
	return (&Room{Place: p, Name: Main}).Command(words...)
}

// Program is the path of this one.
func Program() (string, error) { return launch.Self() }

// User gives the user's home folder, and the folder of all rooms.
func User() (home, state string, err error) {
	p, err := locateUser()
	return p.home, p.state, err
}

// absolute reads a path as typed in the user's folder. A shell does not expand the ~ in --mount=~/x or in a:~/b.
func (p Place) absolute(path string) string {
	switch {
	case path == "~" || strings.HasPrefix(path, "~/"):
		return filepath.Join(p.home, path[1:])
	case filepath.IsAbs(path):
		return filepath.Clean(path)
	}
	return filepath.Join(p.Dir, path)
}

// Output resolves the path of a file or folder that the user has asked for.
func (p Place) Output(path string) (string, error) {
	full := hostpath.Real(p.absolute(path))
	if path == "" || hostpath.Within(full, p.state) {
		return "", fmt.Errorf("%q is no place for an export; name one outside room's state", path)
	}
	if link := hostpath.FirstLinkIn([]string{p.Project.Root}, p.absolute(path)); link != "" {
		return "", fmt.Errorf("%s goes through the link %s, which a room could have made; if you mean where it leads, write %s", path, link, text.Shell(full))
	}
	return full, nil
}

// Spell gives a path in the project as an argument that InProject takes.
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
		full := p.absolute(path)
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
