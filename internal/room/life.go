package room

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/agent-room/room/internal/boundary/all"
	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/statefile"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace"
	"github.com/agent-room/room/internal/workspace/mode"
)

// locked calls f with the existing room loaded and its state locked.
func (r *Room) locked(ctx context.Context, f func(*state.Lock) error) error {
	l, err := state.Acquire(ctx, r.Folder)
	if err == nil {
		defer l.Close()
		if err = r.load(); err == nil {
			return f(l)
		}
	}
	return r.explainAbsence(err)
}

func (r *Room) explainAbsence(err error) error {
	if !errors.Is(err, state.ErrNoRoom) {
		return err
	}
	hint := r.Where().adoptionHint()
	if slices.ContainsFunc(r.Where().Removals(), func(m Removal) bool { return m.Name == r.Name }) {
		hint = fmt.Sprintf("; %s brings the removed one back, and %s deletes it for good", r.ProjectCommand("recover", r.Name), r.ProjectCommand("rm", "--removed", r.Name))
	}
	return fmt.Errorf("%s has no room named %s; room ls lists its rooms, and room run makes one%s", r.Project.Root, r.Name, hint)
}

func (p Place) ifMoved() string {
	return fmt.Sprintf("if you moved the project, run room adopt %s in its new place", text.Shell(p.Project.Root))
}

// inWorkspace needs the lock on the state.
func (r *Room) inWorkspace(ctx context.Context, l *state.Lock, f func(*workspace.Workspace) error) error {
	if _, err := os.Stat(r.Project.Root); err != nil {
		return fmt.Errorf("the project %s is gone; the room's copy is in %s; %s", r.Project.Root, r.Tree(), r.Where().ifMoved())
	}
	if err := r.recoverPods(ctx, l); err != nil && !r.diskMayBeFull {
		return err
	}
	if r.record.Format < state.Format { // this release reads all earlier formats, and an earlier release could not read what it writes
		r.record.Format = state.Format
		_ = r.Save(r.record) // on a full disk nothing else gets written either
	}
	w, err := workspace.Open(ctx, r.workspaceConfig(l.Running()))
	if err != nil {
		return err
	}
	defer w.Close()
	return f(w)
}

func (r *Room) workspaceConfig(running bool) workspace.Config {
	return workspace.Config{
		Project: r.Project, Dir: r.Folder, Name: r.Name, Mode: r.record.Workspace, Running: running, OnCopies: all.Traits(r.record.Boundary).Copies,
		MachineInUse: running && all.Traits(r.record.Boundary).Root && r.hasDisk(),
		Memory:       &r.memory, JustRan: r.ran, Swept: r.UnmarkLive, Policy: config.Paths(r.Home), Command: r.Command, Inside: r.runJob, Update: r.update, Progress: r.host.Events.Progress,
		Places: r.places(), DiskMayBeFull: r.diskMayBeFull,
	}
}

// withWorkspace calls f with the room's workspace, while nobody else can sync or apply it. The room may be running.
func (r *Room) withWorkspace(ctx context.Context, f func(*workspace.Workspace) error) error {
	r.catchUp(ctx)
	return r.locked(ctx, func(l *state.Lock) error { return r.inWorkspace(ctx, l, f) })
}

// fromWorkspace is withWorkspace for a function that has a result.
func fromWorkspace[T any](ctx context.Context, r *Room, f func(*workspace.Workspace) (T, error)) (result T, err error) {
	err = r.withWorkspace(ctx, func(w *workspace.Workspace) (err error) {
		result, err = f(w)
		return err
	})
	return result, err
}

// begin readies the locked folder of a room that does not exist yet, and clears what killed starts left behind.
func (r *Room) begin(ctx context.Context, stack policy.Stack, modeName mode.Name) error {
	r.EraseUnfinished()
	r.record = r.NewRecord(stack, modeName)
	if err := state.Empty(r.Folder); err != nil {
		return err
	}
	return r.newHome(ctx)
}

// Remove removes the room, and keeps for a while what only it has. It refuses a room with unapplied work. With force
// it takes any room, and keeps nothing. A later release's room is always refused, since this one cannot know what it
// has left in the project or elsewhere.
func (r *Room) Remove(ctx context.Context, force bool) (*Kept, error) {
	l, err := state.Acquire(ctx, r.Folder)
	if err != nil {
		return nil, r.explainAbsence(err)
	}
	defer l.Close()
	if l.Running() {
		return nil, workspace.Findingf("%s is running; end its command first", r.Name)
	}
	if err := r.load(); errors.Is(err, state.ErrNoRoom) || errors.Is(err, statefile.ErrNewer) || err != nil && !force {
		return nil, r.explainAbsence(err)
	}
	if force {
		r.triedPods = true
		// This clears what a killed command left in the project, if the room can be read at all.
		_ = r.inWorkspace(ctx, l, func(w *workspace.Workspace) error { return w.EndRun(ctx) })
		return nil, r.destroy(ctx)
	}
	if err := r.checkApplied(ctx, l); err != nil {
		return nil, fmt.Errorf("%w, or drop it with %s", err, r.Command("rm", "--force"))
	}
	if err := r.release(ctx); err != nil {
		return nil, err
	}
	kept, err := r.keep(ctx, l)
	if err != nil {
		return nil, fmt.Errorf("%s is not removed, since it could not be kept (%s keeps nothing): %w", r.Name, r.Command("rm", "--force"), err)
	}
	return kept, nil
}

// release removes what the room's runs have left outside its folder.
func (r *Room) release(ctx context.Context) error {
	if err := r.releaseBoundaries(ctx); err != nil {
		return err
	}
	r.UnmarkLive()
	return nil
}

func (r *Room) releaseBoundaries(ctx context.Context) error {
	spec := r.leftSpec()
	for _, name := range all.Names() {
		if err := all.Get(name).Remove(ctx, spec); err != nil {
			return err
		}
	}
	return nil
}

func (r *Room) destroy(ctx context.Context) error {
	tidyRemoved(r.RemovedRooms()) // a recover that was cut short may have left it empty
	if err := r.release(ctx); err != nil {
		return err
	}
	return state.Erase(r.Folder)
}

func (r *Room) checkApplied(ctx context.Context, l *state.Lock) error {
	return r.inWorkspace(ctx, l, func(w *workspace.Workspace) error {
		if r.podsLeft != nil {
			return workspace.Findingf("%s may have work in a pod; try again when that can be reached", r.Name)
		}
		if work, err := w.Unapplied(ctx, text.List); err != nil {
			return err
		} else if work != "" {
			return workspace.Findingf("%s has %s", r.Name, work)
		}
		labels, err := w.UntakenSnapshots(ctx)
		if err == nil && len(labels) > 0 {
			err = workspace.Findingf("%s has unapplied work in snapshots (%s); bring one back with %s", r.Name, text.List(labels), r.Command("restore", labels[0]))
		}
		return err
	})
}

// newHome gives the room a home with nothing in it but the settings that git needs.
func (r *Room) newHome(ctx context.Context) error {
	if err := inDir(r.Folder, func(dir *safefs.Dir) error {
		return cmp.Or(dir.RemoveAll(state.HomeDir), dir.Mkdir(state.HomeDir, 0o700))
	}); err != nil {
		return err
	}
	return inDir(r.Folder, func(dir *safefs.Dir) error {
		return dir.WriteFile(state.HomeDir+"/.gitconfig", r.Project.UserConfig(ctx))
	})
}
