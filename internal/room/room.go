// Package room is one room's life: its state on disk, a run from the options to the exit status, and
// the review of what it changed. There is no daemon; the process that calls Run is the supervisor.
package room

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/launch"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace"
)

// Main is the room that each project has unless another is named.
const Main = "main"

// Names in a room's folder, beside the workspace's own.
const (
	recordFile = "room.json" // written last and removed first: without it, a folder is no room
	rulesFile  = "rules.json"
	lockFile   = "lock"
	homeDir    = "home"
	startDir   = "start"  // files made anew for each run
	engineDir  = "engine" // what a container engine reads until it has cleared up, which can be after a kill
)

// format is the version of all that is in a room's folder.
const format = 2

type record struct {
	Format    int            `json:"format"`
	Project   string         `json:"project"`
	Stack     policy.Stack   `json:"stack"`
	Workspace workspace.Mode `json:"workspace"`
	Created   time.Time      `json:"created"`
	Seed      string         `json:"seed"`                 // of the placeholders
	Writable  []string       `json:"writable,omitempty"`   // all that has ever been mounted writable
	NoOverlay bool           `json:"no_overlay,omitempty"` // one has failed to mount, so ignored folders are copied
	Walls                    // those of its last run, which its jobs have too
}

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
	p.Dir, p.given = realPath(p.Dir), dir
	// The rooms of a project that has been deleted can still be listed and removed.
	if _, err := os.Stat(p.Dir); errors.Is(err, fs.ErrNotExist) {
		p.Project = workspace.Project{Root: p.Dir}
		if _, err := os.Stat(p.rooms()); err == nil {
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
		if _, none := os.Stat(p.rooms()); none != nil || workspace.Within(p.home, p.Dir) {
			return Place{}, err
		}
	}
	if workspace.Within(p.state, p.Project.Root) || workspace.Within(p.Project.Root, p.state) {
		return Place{}, fmt.Errorf("the project %s and room's state in %s overlap; set XDG_STATE_HOME to a folder outside the project", p.Project.Root, p.state)
	}
	return p, nil
}

// Program is the path of this one.
func Program() (string, error) { return launch.Self() }

func locateUser() (Place, error) {
	home, state := os.Getenv("HOME"), os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(home) || filepath.Clean(home) == "/" {
		return Place{}, fmt.Errorf("HOME is %q; set it to your home folder", home)
	}
	if !filepath.IsAbs(state) {
		state = filepath.Join(home, ".local/state")
	}
	p := Place{home: realPath(home), state: realPath(filepath.Join(state, "room"))}
	if !workspace.Within(p.state, p.home) && inSystem(p.state) {
		return Place{}, fmt.Errorf("room's state in %s is among the system's tools, which every room reads; set XDG_STATE_HOME to another folder", p.state)
	}
	return p, nil
}

// realPath resolves the links in as much of an absolute path as exists.
func realPath(path string) string {
	if resolved, err := posix.RealPath(path); err == nil {
		return resolved
	}
	path = filepath.Clean(path)
	return filepath.Join(realPath(filepath.Dir(path)), filepath.Base(path))
}

func inSystem(path string) bool {
	return slices.ContainsFunc(boundary.System(), func(dir string) bool { return workspace.Within(path, dir) })
}

// rooms is the folder of the project's rooms.
func (p Place) rooms() string {
	label := filepath.Base(p.Project.Root)
	return filepath.Join(p.state, fmt.Sprintf("%.40s-%.8x", label, sha256.Sum256([]byte(p.Project.Root))))
}

// A Room is a name in a place. It need not exist yet.
type Room struct {
	Place
	Name   string
	dir    string
	record record
	memory workspace.Memory
	ran    bool // this process has supervised a run of it

	triedPods bool  // recoverPods has nothing more to do
	podsLeft  error // why it has failed
}

// Room names a room of the project.
func (p Place) Room(name string) (*Room, error) {
	if err := checkName("room name", name); err != nil {
		return nil, err
	}
	// A room made in a plain folder stays that folder's when a repository appears above it.
	alone := p
	alone.Project = workspace.Project{Root: p.Dir}
	if _, err := os.Stat(filepath.Join(alone.rooms(), name, recordFile)); err == nil && p.Dir != p.Project.Root {
		p = alone
	}
	return &Room{Place: p, Name: name, dir: filepath.Join(p.rooms(), name)}, nil
}

func checkName(what, name string) error { return text.CheckName(what, name, name) }

// CheckLabel refuses what cannot be a snapshot's label.
func CheckLabel(label string) error { return checkName("label", label) }

// Mode is the kind of workspace of a room that has been used.
func (r *Room) Mode() workspace.Mode { return r.record.Workspace }

// Stack is that of a room that has been used.
func (r *Room) Stack() policy.Stack { return r.record.Stack }

// Command spells out a command that acts on this room from where the user is.
func (r *Room) Command(words ...string) string {
	words = append([]string{"room"}, words...)
	if r.Name != Main {
		words = append(words, "-n", r.Name)
	}
	if r.given != "" {
		words = append(words, "-C", r.given)
	}
	for i, word := range words {
		words[i] = text.Shell(word)
	}
	return strings.Join(words, " ")
}

// Tree is where the room's copy of the project is kept.
func (r *Room) Tree() string { return workspace.Tree(r.dir) }

var errNoRoom = errors.New("no such room")

func (r *Room) load() error {
	err := readState(r, recordFile, &r.record, &r.record.Format)
	if errors.Is(err, fs.ErrNotExist) {
		return errNoRoom
	}
	return err
}

// readState reads a JSON file of the state, in which version points at the format.
func readState[T any](r *Room, name string, into *T, version *int) error {
	file := filepath.Join(r.dir, name)
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	switch err := json.Unmarshal(data, into); {
	case *version > format:
		return newerFormat(file, *version, format)
	case err != nil || *version < 1:
		return fmt.Errorf("%s is damaged; save what you need from its folder, then run %s", file, r.Command("rm", "--force"))
	}
	return nil
}

func writeState[T any](dir, name string, value T) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return inDir(dir, func(d *safefs.Dir) error { return d.WriteFile(name, append(data, '\n')) })
}

func inDir(path string, f func(*safefs.Dir) error) error {
	dir, err := safefs.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return f(dir)
}

// ProjectCommand spells out a command that acts on the project, whichever the room.
func (p Place) ProjectCommand(words ...string) string {
	return (&Room{Place: p, Name: Main}).Command(words...)
}
