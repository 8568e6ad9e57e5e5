// Package store keeps a workspace's folder, and is what every higher layer is handed as a *Workspace.
//
// The folder, called the state, holds the room's tree and these records:
//   - The Manifest has the base: each file and each repository as it was when project and room last agreed.
//   - The Journal lists what a sync has begun since the manifest was written, so that a killed sync can be finished.
//   - Contents holds files by hash: the bases that git does not have, and what undo needs.
//   - Unflushed marks what may not have reached the disk, for package repair.
//   - Smaller records say what has been applied, exported and reviewed.
//
// Records are gob, which matches fields by name. Renaming a field of a stored type silently drops its data.
package store

import (
	"fmt"
	"sync"
	"time"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/mode"
	"github.com/agent-room/room/internal/workspace/scan"
)

// A Workspace is open for one operation. The caller keeps two from being open at once.
type Workspace struct {
	Config  Config
	Mode    Mode
	Traits  mode.Traits
	Project git.Project
	Dir     string

	Host            *safefs.Dir   // the project
	State           *safefs.Dir   // the workspace's folder, Dir
	Tree            *safefs.Dir   // its TreeDir
	Lower           *safefs.Dir   // its LowerDir
	Fresh           bool          // it has never been synced
	ActiveIncludes  scan.Includes // those of the sync that is going on, or else of the last
	ManifestChanged bool          // looking at the room has added to the manifest
	MovingMachine   bool          // a snapshot need not copy its disk
	NotRefilled     []string      // see space.NotRefilled
	opened          time.Time
	awaitFlushes    func() error // those of a new room, which go on beside its first sync
	Manifest

	journal struct {
		sync.Mutex
		records int // how many this operation has added
	}
}

// Open opens a room's folders and loads its manifest, or makes them if the room is new. It calls newMode for the
// room's Mode, and recovers nothing that a killed command has left.
func Open(c Config, newMode func(mode.Name, *Workspace) Mode) (_ *Workspace, err error) {
	w := &Workspace{
		Config:       c,
		Traits:       c.Mode.Traits(),
		Project:      c.Project,
		Dir:          c.Dir,
		opened:       time.Now(),
		awaitFlushes: func() error { return nil },
	}
	w.Mode = newMode(c.Mode, w)
	defer func() {
		if err != nil {
			w.Close()
		}
	}()
	if w.Host, err = safefs.Open(c.Project.Root); err != nil {
		return nil, err
	}
	if w.State, err = safefs.Open(c.Dir); err != nil {
		return nil, err
	}
	w.State.RemoveUnfinished()
	if err := w.loadManifest(); err != nil {
		return nil, err
	}
	w.ActiveIncludes = w.Include
	if w.Unswept() && w.Git.Head == "" { // a .git there now may be the room's doing
		w.Project = git.Project{Root: c.Project.Root, Writable: c.Project.Writable}
	}
	if w.Tree, err = w.State.Sub(TreeDir); err != nil {
		return nil, fmt.Errorf("%w; if the room took its own access away, give it back with chmod u+rwx", err)
	}
	if w.Lower, err = openStateDir(w, LowerDir); err != nil {
		return nil, err
	}
	return w, nil
}

// Close releases the workspace.
func (w *Workspace) Close() {
	_ = w.awaitFlushes() // only a failed sync has any left
	for _, d := range []*safefs.Dir{w.Host, w.State, w.Tree, w.Lower} {
		if d != nil {
			d.Close()
		}
	}
}

// Command spells out, for a message, a command of room's that acts on this room.
func (w *Workspace) Command(words ...string) string { return w.Config.Command(words...) }
