package workspace

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/agent-room/room/internal/safefs"
)

// A virtual machine's lasting root is a flat folder, of which only one sparse file changes. Nothing here looks into that.
const (
	machineDir  = "machine"
	machineDisk = "disk"
)

// Machine is the folder for the lasting root of a room's virtual machine. Snapshots and forks have it too.
func Machine(dir string) string { return filepath.Join(dir, machineDir) }

// unsavedMachine stands among a snapshot's skips for a disk that was in use.
var unsavedMachine = Skip{Path: "../" + machineDir, Reason: "the machine's disk is in use; stop the room to save that too"}

func (w *Workspace) hasMachine(folder string) bool {
	_, err := w.state.Stat(folder + "/" + machineDisk)
	return err == nil
}

// copyMachine makes a folder a twin of a machine's, or removes it if there is none. A copy that is cut short has no disk.
func (w *Workspace) copyMachine(ctx context.Context, from string, into *safefs.Dir, to string) error {
	if err := removeMachine(into, to); err != nil || !w.hasMachine(from) {
		return err
	}
	entries, err := w.state.Glance(from)
	if err = errors.Join(err, into.MkdirAll(to)); err != nil {
		return err
	}
	for _, e := range entries {
		if e.Name != machineDisk {
			err = errors.Join(err, w.state.Link(from+"/"+e.Name, into, to+"/"+e.Name))
		}
	}
	if err != nil {
		return err
	}
	return w.state.CopySparse(ctx, from+"/"+machineDisk, into, to+"/"+machineDisk)
}

func removeMachine(dir *safefs.Dir, folder string) error {
	if err := dir.RemoveAll(folder + "/" + machineDisk); err != nil && !safefs.Absent(err) {
		return err
	}
	return dir.RemoveAll(folder)
}

// ResetMachine moves the machine's disk into a new snapshot, whose label it gives, so that the next run has a fresh one.
func (w *Workspace) ResetMachine(ctx context.Context) (label string, err error) {
	if err := w.refuseRunning(); err != nil || !w.hasMachine(machineDir) {
		return "", err
	}
	w.movingMachine = true
	s, err := w.snapshot(ctx, w.freeLabel("before-reset-"), false)
	if err != nil {
		return "", w.retry("reset", err)
	}
	return s.Label, w.state.Rename(machineDir, w.state, snapshotFile(s.Label, machineDir))
}
