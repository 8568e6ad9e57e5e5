package room

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/statefile"
	"github.com/agent-room/room/internal/workspace"
)

// Recovered describes a room that has come back.
type Recovered struct {
	Room     *Room
	From     Removal
	Replaced string   // the folder with the files that its applies replaced, if there are any
	Missing  []string // ignored files that were copies of the project's, which has deleted them since
}

// Recover brings back a NAME@NUMBER, or the last removed room of a NAME. With a newName, it comes back under that.
func (p Place) Recover(ctx context.Context, id, newName string) (Recovered, error) {
	removals, err := p.removalsOf(id)
	if err != nil {
		return Recovered{}, err
	}
	m := removals[len(removals)-1]
	name := cmp.Or(newName, m.Name)
	if err := checkName("room name", name); err != nil {
		return Recovered{}, err
	}
	if _, err := os.Stat(p.Project.Root); err != nil {
		return Recovered{}, fmt.Errorf("the project %s is gone, and its room %s is in %s; %s", p.Project.Root, m.Name, m.dir, p.ifMoved())
	}
	r := p.open(state.Room{Place: p.Place, Name: name, Folder: m.dir})
	recovered := Recovered{Room: r, From: m}
	err = withRemoval(ctx, m, func(l *state.Lock) error {
		if err := r.load(); err != nil {
			return err
		}
		if err := r.moveIn(ctx); err != nil {
			return err
		}
		tidyRemoved(filepath.Dir(m.dir))
		_ = os.Remove(r.Path(removalFile)) // in a room that is not removed, it means nothing
		return r.inWorkspace(ctx, l, func(w *workspace.Workspace) error {
			recovered.Replaced, recovered.Missing = w.Replaced(), w.NotRefilled()
			return nil
		})
	})
	switch {
	case errors.Is(err, errNameTaken):
		err = workspace.Findingf("there is already a room named %s; recover this one beside it with %s", name, p.ProjectCommand("recover", id, "--as", p.freeName(m.Name)))
	case errors.Is(err, state.ErrNoRoom):
		err = fmt.Errorf("%s is no longer kept; %s lists the removed rooms that are", m.ID, p.ProjectCommand("ls", "--removed"))
	case err != nil && r.Folder != m.dir:
		err = fmt.Errorf("%s is back, and the next command on it finishes filling it: %w", name, err)
	}
	return recovered, r.Explain(err)
}

var errNameTaken = errors.New("the project has a room of that name")

// moveIn moves a locked and loaded room from wherever it is to its name's place among the project's rooms.
func (r *Room) moveIn(ctx context.Context) error {
	target := r.Where().open(r.Named(r.Name))
	return statefile.Retry(ctx, func() error {
		if err := target.vacate(); err != nil {
			return err
		}
		if err := r.relocate(ctx); err != nil {
			return err
		}
		err := moveFolder(r.Folder, target.Folder)
		if errors.Is(err, fs.ErrExist) { // a start has come between
			return state.ErrBusy
		} else if err == nil {
			r.Folder = target.Folder
		}
		return err
	})
}

// vacate clears what a killed start has left under the room's name. It returns errNameTaken if there is a room.
func (r *Room) vacate() error {
	if !errors.Is(r.load(), state.ErrNoRoom) {
		return errNameTaken
	}
	l, err := state.TryAcquire(r.Folder)
	if errors.Is(err, state.ErrNoRoom) {
		return nil
	} else if err != nil {
		return err
	}
	defer l.Close()
	if !errors.Is(r.load(), state.ErrNoRoom) {
		return errNameTaken
	}
	return state.Erase(r.Folder)
}

// freeName gives a name like another that no room of the project has.
func (p Place) freeName(like string) string {
	taken, _ := p.Names() // if they cannot be read, using the name fails
	for n := 2; ; n++ {
		if name := fmt.Sprintf("%.56s-%d", like, n); !slices.Contains(taken, name) {
			return name
		}
	}
}
