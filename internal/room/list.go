package room

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/workspace"
	"github.com/agent-room/room/internal/workspace/mode"
)

// An Entry describes a room in a list.
type Entry struct {
	Name      string       `json:"name"`
	Project   string       `json:"project"`
	State     string       `json:"state"` // running or stopped
	Stack     policy.Stack `json:"stack"`
	Workspace mode.Name    `json:"workspace"`
	Created   time.Time    `json:"created"`
	Changes   int          `json:"changes"`
	Committed bool         `json:"committed"`  // it has commits that have not been applied
	WorkTrees int          `json:"work_trees"` // how many of them hold work that is nowhere else
	Snapshots int          `json:"snapshots"`
	Disk      int64        `json:"disk"`              // bytes, apart from files that are linked from the project or another room
	Problem   string       `json:"problem,omitempty"` // why the rest is incomplete
}

// List describes the project's rooms.
func (p Place) List(ctx context.Context) ([]Entry, error) {
	p.distrustRooms(p.Rooms())
	return p.list(ctx, p.Rooms())
}

// distrustRooms is for a command that is about no one room of the projects.
func (p Place) distrustRooms(projects ...string) {
	for _, project := range projects {
		dirs, _ := subfolders(project) // there may be none
		for _, dir := range dirs {
			p.InFolder(dir).Peek() // which notes what the room can write
		}
	}
}

// ListAll describes the rooms of every project.
func (h Host) ListAll(ctx context.Context) ([]Entry, error) {
	p, err := h.User()
	if err != nil {
		return nil, err
	}
	projects, err := subfolders(p.State)
	p.distrustRooms(projects...)
	all := []Entry{}
	for _, dir := range projects {
		entries, err := p.list(ctx, dir)
		if err != nil {
			return nil, err
		}
		all = append(all, entries...)
	}
	return all, err
}

func subfolders(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var dirs []string
	for _, entry := range entries {
		if entry.IsDir() {
			dirs = append(dirs, filepath.Join(dir, entry.Name()))
		}
	}
	return dirs, err
}

func (p Place) list(ctx context.Context, project string) ([]Entry, error) {
	dirs, err := subfolders(project)
	entries := []Entry{}
	for _, dir := range dirs {
		r := p.open(p.InFolder(dir))
		if errors.Is(r.load(), state.ErrNoRoom) {
			continue
		}
		r.Project = workspace.ProjectAt(r.record.Project)
		e := Entry{Name: r.Name, Project: r.record.Project, State: "stopped", Stack: r.record.Stack, Workspace: r.record.Workspace, Created: r.record.Created}
		if err := r.locked(ctx, func(l *state.Lock) error {
			if l.Running() {
				e.State = "running"
			}
			return r.inWorkspace(ctx, l, func(w *workspace.Workspace) error {
				changes, err := w.Changes(ctx)
				snapshots, listErr := w.Snapshots()
				e.Changes, e.Committed, e.Snapshots = len(changes.Files), changes.Committed, len(snapshots)
				for _, t := range changes.WorkTrees {
					if t.HasWork() {
						e.WorkTrees++
					}
				}
				return errors.Join(err, listErr)
			})
		}); err != nil {
			e.Problem = err.Error()
		}
		_ = inDir(dir, func(d *safefs.Dir) error { e.Disk = d.Usage(); return nil }) // it may just have been removed
		entries = append(entries, e)
	}
	return entries, errors.Join(err, context.Cause(ctx))
}

// Names lists the project's rooms without opening or locking any.
func (p Place) Names() (names []string, err error) {
	dirs, err := subfolders(p.Rooms())
	for _, dir := range dirs {
		if _, err := os.Stat(filepath.Join(dir, state.RecordFile)); err == nil {
			names = append(names, filepath.Base(dir))
		}
	}
	return names, err
}
