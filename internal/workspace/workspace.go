// Package workspace gives a room a private copy of a project, and brings the room's changes back.
//
// A manifest records each file as it was when project and room last agreed on it. That is the merge
// base: Sync carries the project's edits in, and Apply the room's edits out, each only where the other
// side still equals the base.
//
// The room's tree is hostile. It is touched only through safefs, and host git never runs on it.
package workspace

import (
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/agent-room/room/internal/safefs"
)

// Names in a workspace's folder.
const (
	treeDir      = "tree"     // the room's copy
	objectsDir   = "objects"  // the project's git objects, which the room's .git borrows
	baseDir      = "base"     // by hash, base contents that git does not have
	bulksDir     = "bulks"    // the listings of ignored folders
	replacedDir  = "replaced" // the user's uncommitted files that recent applies replaced
	scratchDir   = "scratch"
	manifestFile = "manifest"
	journalFile  = "journal"
)

// ObjectsInRoom is where the room must be shown Objects, read-only.
const ObjectsInRoom = "/run/room/objects"

// A Workspace is open for one operation. The caller keeps two from being open at once.
type Workspace struct {
	project           Project
	dir               string
	host, state, tree *safefs.Dir
	fresh             bool // it has never been synced
	command           func(words ...string) string
	manifest

	journal struct {
		sync.Mutex
		file    *os.File
		encoder *gob.Encoder
	}
}

// Open opens the workspace kept in dir. If there is none it starts empty, and Sync fills it.
// Command spells out, for messages, a command of room's that acts on this room.
func Open(project Project, dir string, command func(words ...string) string) (_ *Workspace, err error) {
	w := &Workspace{project: project, dir: dir, command: command}
	defer func() {
		if err != nil {
			w.Close()
		}
	}()
	if w.host, err = safefs.Open(project.Root); err != nil {
		return nil, err
	}
	if w.state, err = safefs.Open(dir); err != nil {
		return nil, err
	}
	if err := w.load(); err != nil {
		return nil, err
	}
	if w.tree, err = w.state.Sub(treeDir); err != nil {
		return nil, fmt.Errorf("%w; if the room took its own access away, give it back with chmod u+rwx", err)
	}
	if err := w.replayJournal(); err != nil {
		return nil, err
	}
	return w, nil
}

// Close releases the workspace.
func (w *Workspace) Close() {
	w.closeJournal()
	for _, d := range []*safefs.Dir{w.host, w.state, w.tree} {
		if d != nil {
			d.Close()
		}
	}
}

// Tree is the folder that the room must be shown at the project's path.
func Tree(dir string) string { return filepath.Join(dir, treeDir) }

// Objects is the folder that the room must be shown at ObjectsInRoom.
func Objects(dir string) string { return filepath.Join(dir, objectsDir) }

// scratch gives an empty folder on the tree's filesystem, out of the room's sight.
func (w *Workspace) scratch() (dir *safefs.Dir, done func(), err error) {
	if err := errors.Join(w.state.RemoveAll(scratchDir), w.state.Mkdir(scratchDir, 0o700)); err != nil {
		return nil, nil, err
	}
	if dir, err = w.state.Sub(scratchDir); err != nil {
		return nil, nil, err
	}
	return dir, func() {
		dir.Close()
		_ = w.state.RemoveAll(scratchDir) // or the next user does
	}, nil
}
