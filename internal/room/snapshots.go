package room

import (
	"context"

	"github.com/agent-room/room/internal/workspace"
	"github.com/agent-room/room/internal/workspace/snapshot"
)

// Snapshots are the saved states of one room's files.
type Snapshots struct{ room *Room }

// Snapshots gives access to the room's snapshots.
func (r *Room) Snapshots() Snapshots { return Snapshots{r} }

// CheckLabel refuses what cannot be a snapshot's label.
func CheckLabel(label string) error { return checkName("label", label) }

// Take saves the room's files under a label, or under the next number if the label is empty.
func (s Snapshots) Take(ctx context.Context, label string) (snapshot.Snapshot, error) {
	if err := CheckLabel(label); label != "" && err != nil {
		return snapshot.Snapshot{}, err
	}
	return fromWorkspace(ctx, s.room, func(w *workspace.Workspace) (snapshot.Snapshot, error) { return w.Snapshot(ctx, label) })
}

// List describes the snapshots.
func (s Snapshots) List(ctx context.Context) ([]snapshot.Snapshot, error) {
	return fromWorkspace(ctx, s.room, func(w *workspace.Workspace) ([]snapshot.Snapshot, error) { return w.Snapshots() })
}

// Remove deletes a snapshot.
func (s Snapshots) Remove(ctx context.Context, label string) error {
	if err := CheckLabel(label); err != nil {
		return err
	}
	return s.room.withWorkspace(ctx, func(w *workspace.Workspace) error { return w.RemoveSnapshot(label) })
}

// Restore puts the room's files back as a snapshot has them. It first takes a snapshot of what that replaces.
func (s Snapshots) Restore(ctx context.Context, label string) (snapshot.RestoreReport, error) {
	if err := CheckLabel(label); err != nil {
		return snapshot.RestoreReport{}, err
	}
	return fromWorkspace(ctx, s.room, func(w *workspace.Workspace) (snapshot.RestoreReport, error) { return w.Restore(ctx, label) })
}

// ResetMachine moves the disk of the room's virtual machine into a new snapshot, so that the next run starts from the
// image. It returns the snapshot's label, or "" if the room has no such disk.
func (s Snapshots) ResetMachine(ctx context.Context) (label string, err error) {
	return fromWorkspace(ctx, s.room, func(w *workspace.Workspace) (string, error) { return w.ResetMachine(ctx) })
}
