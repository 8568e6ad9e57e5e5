package snapshot

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
)

// MachineDir is the folder of the state with a virtual machine's lasting root. It is flat, and only one sparse file in
// it changes, machineDisk. This package copies that file and never looks into it.
const (
	MachineDir  = "machine"
	machineDisk = "disk"
)

// MachinePath is the folder for the lasting root of a room's virtual machine. Snapshots and forks have it too.
func MachinePath(dir string) string { return filepath.Join(dir, MachineDir) }

// unsavedMachine stands among a snapshot's skips for a disk that was in use.
var unsavedMachine = scan.Skip{Path: "../" + MachineDir, Reason: "the machine's disk is in use; stop the room to save that too"}

// HasMachine reports whether a folder of the state has a virtual machine's disk.
func HasMachine(w *store.Workspace, folder string) bool {
	_, err := w.State.Stat(folder + "/" + machineDisk)
	return err == nil
}

// copyMachine makes the folder to a copy of a machine's folder, or removes it if there is no machine. A copy that is
// cut short has no disk.
func copyMachine(ctx context.Context, w *store.Workspace, from string, into *safefs.Dir, to string) error {
	if err := removeMachine(into, to); err != nil || !HasMachine(w, from) {
		return err
	}
	entries, err := w.State.Glance(from)
	if err != nil {
		return err
	}
	if err := into.MkdirAll(to); err != nil {
		return err
	}
	for _, e := range entries {
		if e.Name != machineDisk {
			err = errors.Join(err, w.State.Link(from+"/"+e.Name, into, to+"/"+e.Name))
		}
	}
	if err != nil {
		return err
	}
	return w.State.CopySparse(ctx, from+"/"+machineDisk, into, to+"/"+machineDisk)
}

// removeMachine removes a machine's folder. The disk goes first, so that what is left never counts as a machine.
func removeMachine(dir *safefs.Dir, folder string) error {
	if err := dir.RemoveAll(folder + "/" + machineDisk); err != nil && !safefs.Absent(err) {
		return err
	}
	return dir.RemoveAll(folder)
}

// ResetMachine moves the machine's disk into a new snapshot, whose label it gives, so that the next run has a fresh one.
func ResetMachine(ctx context.Context, w *store.Workspace) (label string, err error) {
	if err := w.RefuseRunning(); err != nil || !HasMachine(w, MachineDir) {
		return "", err
	}
	w.MovingMachine = true
	s, err := Save(ctx, w, FreeLabel(w, "before-reset-"), false)
	if err != nil {
		return "", store.WithRetryAdvice(w, "reset", err)
	}
	return s.Label, w.State.Rename(MachineDir, w.State, snapshotFile(s.Label, MachineDir))
}
