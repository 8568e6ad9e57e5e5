// Package room is one room's life: its state on disk, a run from the options to the exit status, and
// the review of what it changed. There is no daemon; the process that calls Run is the supervisor.
package room

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace"
	"github.com/agent-room/room/internal/workspace/mode"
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
const format = 3

type record struct {
	Format    int          `json:"format"`
	Project   string       `json:"project"`
	Stack     policy.Stack `json:"stack"`
	Workspace mode.Name    `json:"workspace"`
	Created   time.Time    `json:"created"`
	Seed      string       `json:"seed"`                 // of the placeholders
	Writable  []string     `json:"writable,omitempty"`   // all that has ever been mounted writable
	NoOverlay bool         `json:"no_overlay,omitempty"` // one has failed to mount, so ignored folders are copied
	Walls                  // those of its last run, which its jobs have too
}

// A Room is a name in a place. It need not exist yet.
type Room struct {
	Place
	Name          string
	dir           string
	record        record
	memory        workspace.Memory
	ran           bool   // this process has supervised a run of it
	diskMayBeFull bool   // the command is one that frees space, or looks for what took it
	nextWalls     *Walls // those of the run that is starting, for a job if the last run's can no longer be had

	triedPods bool  // recoverPods has nothing more to do
	podsLeft  error // why it has failed
	askedDisk int64 // the --disk of the run that is starting, which recoverPods may use too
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
func (r *Room) Mode() mode.Name { return r.record.Workspace }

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
	hostpath.Distrust(append([]string{r.record.Project}, r.record.Writable...)...)
	return err
}
