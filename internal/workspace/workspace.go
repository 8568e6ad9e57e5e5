// Package workspace gives a room a private copy of a project, and brings the room's changes back.
//
// A manifest records each file as it was when project and room last agreed on it. That is the merge
// base: Sync carries the project's edits in, and Apply the room's edits out, each only where the other
// side still equals the base.
//
// The room's tree is hostile. It is touched only through safefs, and host git never runs on it.
package workspace

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path/filepath"

	"github.com/agent-room/room/internal/safefs"
)

// Names in a workspace's folder.
const (
	treeDir      = "tree"    // the room's copy
	objectsDir   = "objects" // the project's git objects, which the room's .git borrows
	baseDir      = "base"    // by hash, base contents that git does not have
	scratchDir   = "scratch"
	manifestFile = "manifest"
)

// ObjectsInRoom is where the room must be shown Objects, read-only.
const ObjectsInRoom = "/run/room/objects"

// A Workspace is open for one operation. The caller keeps two from being open at once.
type Workspace struct {
	project           Project
	dir               string
	host, state, tree *safefs.Dir
	fresh             bool // it has never been synced
	manifest
}

// Open opens the workspace kept in dir. If there is none it starts empty, and Sync fills it.
func Open(project Project, dir string) (_ *Workspace, err error) {
	w := &Workspace{project: project, dir: dir}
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
	return w, nil
}

// Close releases the workspace.
func (w *Workspace) Close() {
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

// The manifest is this line, then gob, which unlike JSON keeps names that are not UTF-8.
const manifestHeader = "room manifest 1\n"

type manifest struct {
	Files       map[string]entry
	Hide        []string        // the patterns of the last sync
	Hidden      map[string]bool // the project's paths that were left out then
	MountPoints []string        // files that the boundary may have made then
	Git         gitState
}

// An entry is one path's base.
type entry struct {
	Base content
	// What each side looked like while it was known to equal the base. Zero means that it must be read.
	Host, Room safefs.Info
	// An ignored file is synced but has no stored base. An ignored folder is copied once, and its files have no entries.
	Ignored bool
	InGit   bool // the base is among the borrowed objects
}

func (w *Workspace) load() error {
	w.Files = map[string]entry{}
	data, err := w.state.ReadFile(manifestFile, math.MaxInt64)
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := w.state.Stat(treeDir); err == nil {
			return fmt.Errorf("the room has lost its manifest; its files are in %s: save what you need, then run room rm --force", Tree(w.dir))
		}
		for _, name := range []string{treeDir, objectsDir, baseDir} {
			if err := w.state.Mkdir(name, 0o755); err != nil {
				return err
			}
		}
		w.fresh = true
		return nil
	}
	if err != nil {
		return err
	}
	body, ok := bytes.CutPrefix(data, []byte(manifestHeader))
	if !ok || gob.NewDecoder(bytes.NewReader(body)).Decode(&w.manifest) != nil {
		return fmt.Errorf("the room's manifest is damaged or from a newer release; upgrade room, or save what you need from %s and run room rm --force", Tree(w.dir))
	}
	return nil
}

func (w *Workspace) save() error {
	buffer := bytes.NewBufferString(manifestHeader)
	if err := gob.NewEncoder(buffer).Encode(&w.manifest); err != nil {
		return err
	}
	if err := w.state.WriteFile(manifestFile, buffer.Bytes()); err != nil {
		return err
	}
	return w.pruneBase()
}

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
