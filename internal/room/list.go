package room

import (
	"context"
	"errors"
	"time"

	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/removed"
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
	removed.Expire(p.Place)
	p.Project.Writable = p.WritableByRooms(p.Rooms())
	return p.list(ctx, p.Rooms())
}

// ListAll describes the rooms of every project.
func (h Host) ListAll(ctx context.Context) ([]Entry, error) {
	p, err := h.User()
	if err != nil {
		return nil, err
	}
	projects, err := state.Subfolders(p.State)
	p.Project.Writable = p.WritableByRooms(projects...)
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

// list describes the rooms in one project's folder.
func (p Place) list(ctx context.Context, project string) ([]Entry, error) {
	folders, err := state.Subfolders(project)
	entries := []Entry{}
	for _, folder := range folders {
		r := p.open(p.InFolder(folder))
		if errors.Is(r.load(), state.ErrNoRoom) {
			continue
		}
		r.Project = p.Project.At(r.record.Project)
		entries = append(entries, describeRoom(ctx, r))
	}
	return entries, errors.Join(err, context.Cause(ctx))
}

// describeRoom describes a loaded room as far as it can. A failure becomes the entry's Problem.
func describeRoom(ctx context.Context, r *Room) Entry {
	e := Entry{
		Name:      r.Name,
		Project:   r.record.Project,
		State:     "stopped",
		Stack:     r.record.Stack,
		Workspace: r.record.Workspace,
		Created:   r.record.Created,
	}
	err := r.locked(ctx, func(l *state.Lock) error {
		if l.Running() {
			e.State = "running"
		}
		return r.inWorkspace(ctx, l, func(w *workspace.Workspace) error { return e.countWork(ctx, w) })
	})
	if err != nil {
		e.Problem = err.Error()
	}
	if dir, err := safefs.Open(r.Folder); err == nil { // it may just have been removed
		e.Disk = dir.Usage()
		dir.Close()
	}
	return e
}

func (e *Entry) countWork(ctx context.Context, w *workspace.Workspace) error {
	changes, changesErr := w.Changes(ctx)
	e.Changes = len(changes.Files)
	e.Committed = changes.Committed
	for _, t := range changes.WorkTrees {
		if t.HasWork() {
			e.WorkTrees++
		}
	}
	snapshots, snapshotsErr := w.Snapshots()
	e.Snapshots = len(snapshots)
	return errors.Join(changesErr, snapshotsErr)
}
