package room

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/rootfs"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/workspace"
	"github.com/agent-room/room/internal/workspace/syncer"
)

// roomFiles are a room's workspace and home, made ready for one run.
type roomFiles struct {
	syncedWorkspace
	home      rootfs.Home
	idleHides []string      // the values of --hide that matched nothing
	policy    policy.Policy // the plan's, with the room's stored rules
}

// A syncedWorkspace is a workspace that has been brought up to the project.
type syncedWorkspace struct {
	report    syncer.Report
	unflushed []string         // the files that the sync has copied, which may not be on the disk yet
	covers    []boundary.Mount // over the secrets of the repositories that the user has mounted
}

// syncWorkspace makes the room if it is new, and brings its workspace and its home up to date. With allowOverlay, large
// ignored folders may be shown through an overlay, and are then not copied.
func (held *reservation) syncWorkspace(ctx context.Context, allowOverlay bool) (roomFiles, error) {
	r, p := held.room, held.plan
	if err := held.openRoom(ctx); err != nil {
		return roomFiles{}, err
	}
	synced, err := held.syncProject(ctx, allowOverlay)
	if err != nil {
		return roomFiles{}, err
	}
	if r.Mode().Traits().EditsProject {
		if err := r.MarkLive(synced.report.Repositories); err != nil {
			return roomFiles{}, err
		}
	}
	idleHides := p.IdleHides(synced.report.Hidden)
	if synced.report.Hidden, err = p.OutOfSight(synced.report.Hidden); err != nil {
		return roomFiles{}, err
	}
	if synced.report.LeftOut, err = p.OutOfSight(synced.report.LeftOut); err != nil {
		return roomFiles{}, err
	}
	home, err := rootfs.PrepareHome(p, r.record.Seed)
	if err != nil {
		return roomFiles{}, err
	}
	if err := held.writeSession(held.request.session.Files); err != nil {
		return roomFiles{}, err
	}
	if err := saveRegistries(r.Room, p.Registries); err != nil {
		return roomFiles{}, err
	}
	rules, err := withStoredRules(r.Room, p.Policy)
	if err != nil {
		return roomFiles{}, err
	}
	return roomFiles{syncedWorkspace: synced, home: home, idleHides: idleHides, policy: rules}, nil
}

// openRoom loads the room or begins a new one, and refuses a run that could lose work.
func (held *reservation) openRoom(ctx context.Context) error {
	r := held.room
	err := r.load()
	isNew := errors.Is(err, state.ErrNoRoom)
	switch {
	case isNew:
		if err := held.beginRoom(ctx); err != nil {
			return err
		}
	case err != nil:
		return err
	case held.request.Remove:
		if err := r.checkApplied(ctx, held.lock); err != nil {
			return fmt.Errorf("--rm would lose work: %v, or drop -n to get a throwaway room", err) //nolint:errorlint // for run, this is no Finding
		}
	}
	if r.Mode().Traits().EditsProject {
		if err := r.CheckAlone(); err != nil {
			return err
		}
	}
	if r.Stack() == policy.Stranger && !isNew { // a stranger's code leaves nothing in the home for the next run
		return newHome(ctx, r)
	}
	return nil
}

// beginRoom readies the folder of a room that does not exist yet, and clears what killed starts have left behind.
// The room exists only once startBoundary has saved its record.
func (held *reservation) beginRoom(ctx context.Context) error {
	r := held.room
	r.EraseUnfinished()
	r.record = r.NewRecord(held.plan.Settings.Stack, held.plan.Settings.Mode)
	if err := state.Empty(r.Folder); err != nil {
		return err
	}
	return newHome(ctx, r)
}

// newHome gives a room a home with nothing in it but the settings that git needs.
func newHome(ctx context.Context, r *Room) error {
	return inDir(r.Folder, func(dir *safefs.Dir) error {
		if err := dir.RemoveAll(state.HomeDir); err != nil {
			return err
		}
		if err := dir.Mkdir(state.HomeDir, 0o700); err != nil {
			return err
		}
		return dir.WriteFile(state.HomeDir+"/.gitconfig", r.repository().UserConfig(ctx))
	})
}

// syncProject brings the workspace up to the project, and works out what hides the secrets in the user's mounts.
func (held *reservation) syncProject(ctx context.Context, allowOverlay bool) (synced syncedWorkspace, err error) {
	r, p := held.room, held.plan
	options := p.Sync
	options.CanLink = allowOverlay && p.Traits.Overlay && !p.Settings.CopyIgnored && !r.record.NoOverlay && !posix.Mac
	r.syncedForRun = false
	err = r.inWorkspace(ctx, held.lock, func(w *workspace.Workspace) error {
		report, err := w.Sync(ctx, options)
		if err != nil {
			return err
		}
		r.syncedForRun = true
		unflushed := w.JustCopied()
		covers, err := w.CoverMounts(ctx, p.Settings.Mounts, r.Home)
		synced = syncedWorkspace{report: report, unflushed: unflushed, covers: covers}
		return err
	})
	return synced, err
}

// retryWithoutOverlay calls attempt, and once more without overlays if the boundary cannot mount one. Large ignored folders
// are then copied, and the room sees the same either way.
func (held *reservation) retryWithoutOverlay(attempt func(allowOverlay bool) (Ended, error)) (Ended, error) {
	ended, err := attempt(true)
	diskIsFull := errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT)
	if !errors.Is(err, boundary.ErrNoOverlay) || diskIsFull {
		return ended, err
	}
	r := held.room
	willRecur := held.plan.Traits.BuiltIn // another boundary's failure may be its engine's, and says nothing of the next run
	switch needsOverlay := r.Mode().Traits().Sparse; {
	case needsOverlay && willRecur:
		return Ended{}, fmt.Errorf("%w; that happens if something is mounted inside the project, or if %s is on a filesystem that cannot hold one; use a room with --workspace copy", err, r.State)
	case needsOverlay:
		return Ended{}, fmt.Errorf("%w; use another --boundary, or a room with --workspace copy", err)
	case willRecur:
		r.record.NoOverlay = true
	}
	if err := r.Save(r.record); err != nil {
		return Ended{}, err
	}
	return attempt(false)
}
