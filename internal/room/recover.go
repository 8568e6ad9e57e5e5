package room

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/agent-room/room/internal/removed"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/workspace"
	"github.com/agent-room/room/internal/workspace/store"
)

// Removals are the removed rooms of one project. A method that takes an id takes NAME@NUMBER, or NAME for all of that name.
type Removals struct{ place Place }

// Removals gives access to the project's removed rooms.
func (p Place) Removals() Removals { return Removals{p} }

// AllRemovals lists the removed rooms of every project, the oldest first.
func (h Host) AllRemovals() ([]removed.Room, error) {
	user, err := h.User()
	if err != nil {
		return nil, err
	}
	removed.Expire(user.Place)
	return removed.ListAll(user.Place), nil
}

// List returns those whose time is not over, the oldest first.
func (s Removals) List() []removed.Room {
	removed.Expire(s.place.Place)
	return removed.List(s.place.Place)
}

// find returns the removed rooms that an id stands for, the oldest first. It fails if there is none.
func (s Removals) find(id string) ([]removed.Room, error) {
	p := s.place.Place
	found := slices.DeleteFunc(removed.List(p), func(r removed.Room) bool { return r.ID != id && r.Name != id })
	if len(found) == 0 {
		return nil, fmt.Errorf("%s has no removed room %.80q; %s lists those that are kept%s", p.Project.Root, id, p.ProjectCommand("ls", "--removed"), adoptionHint(p))
	}
	return found, nil
}

// Purge deletes removed rooms for good, and returns the NAME@NUMBER of each.
func (s Removals) Purge(ctx context.Context, id string) (purged []string, err error) {
	found, err := s.find(id)
	if err != nil {
		return nil, err
	}
	for _, r := range found {
		if err := r.Purge(ctx); err != nil {
			return purged, err
		}
		purged = append(purged, r.ID)
	}
	return purged, nil
}

// Recovered describes a room that has come back.
type Recovered struct {
	Room     *Room
	From     removed.Room
	Replaced string   // the folder with the files that its applies replaced, if there are any
	Missing  []string // ignored files that were copies of the project's, which has deleted them since
}

// Recover brings back the last removed room that an id stands for. With a newName, it comes back under that.
func (s Removals) Recover(ctx context.Context, id, newName string) (Recovered, error) {
	p := s.place
	found, err := s.find(id)
	if err != nil {
		return Recovered{}, err
	}
	from := found[len(found)-1]
	name := cmp.Or(newName, from.Name)
	if err := checkName("room name", name); err != nil {
		return Recovered{}, err
	}
	if _, err := os.Stat(p.Project.Root); err != nil {
		return Recovered{}, fmt.Errorf("the project %s is gone, and its room %s is in %s; %s", p.Project.Root, from.Name, from.Folder, ifMoved(p.Place))
	}
	r := p.open(state.Room{Place: p.Place, Name: name, Folder: from.Folder})
	recovered, err := bringBack(ctx, r, from)
	switch {
	case errors.Is(err, errNameTaken):
		beside := p.ProjectCommand("recover", id, "--as", freeName(p.Place, from.Name))
		err = store.Findingf("there is already a room named %s; recover this one beside it with %s", name, beside)
	case errors.Is(err, state.ErrNoRoom):
		err = fmt.Errorf("%s is no longer kept; %s lists the removed rooms that are", from.ID, p.ProjectCommand("ls", "--removed"))
	case err != nil && r.Folder != from.Folder:
		err = fmt.Errorf("%s is back, and the next command on it finishes filling it: %w", name, err)
	}
	return recovered, p.Explain(err)
}

// bringBack moves a removed room to the project's rooms as r, and opens its workspace, which puts back the files that
// the removal left out.
func bringBack(ctx context.Context, r *Room, from removed.Room) (Recovered, error) {
	lock, err := from.Lock(ctx)
	if err != nil {
		return Recovered{}, err
	}
	defer lock.Close()
	if err := r.load(); err != nil {
		return Recovered{}, err
	}
	if err := moveIn(ctx, r); err != nil {
		return Recovered{}, err
	}
	from.Forget(r.Folder)
	recovered := Recovered{Room: r, From: from}
	err = r.inWorkspace(ctx, lock, func(w *workspace.Workspace) error {
		recovered.Replaced = w.Replaced()
		recovered.Missing = w.NotRefilled()
		return nil
	})
	return recovered, err
}
