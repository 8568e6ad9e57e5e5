package store

import (
	"errors"
	"path/filepath"
	"sync"

	"github.com/agent-room/room/internal/safefs"
)

// Names in a workspace's folder.
const (
	TreeDir        = "tree"     // the room's files
	LowerDir       = "lower"    // a layer below them: links to dependency folders in a copy, masks in an overlay
	ObjectsDir     = "objects"  // all of the project's git objects, for host git alone: see objects.ShownDir
	LFSDir         = "lfs"      // and those of Git LFS
	HistoryDir     = "history"  // repositories of ours that hold the room's commits, checked
	ContentsDir    = "base"     // contents, by hash
	DepListingsDir = "bulks"    // the listings of dependency folders
	ReplacedDir    = "replaced" // the user's uncommitted files that recent applies replaced
	MountsDir      = "mounts"   // what this run's mounts need
	ScratchDir     = "scratch"  // see Workspace.Scratch
	ManifestFile   = "manifest"
	journalFile    = "journal"
)

// A snapshot is a folder in SnapshotsDir with a listing of the room's tree and a copy of its manifest. Contents are shared:
// each is in git, or once in SnapshotContentsDir. Labels start with a letter or digit, and the other names there with a dot.
const (
	SnapshotsDir        = "snapshots"
	SnapshotContentsDir = SnapshotsDir + "/.kept"
	SnapshotAboutFile   = "about"
	SnapshotListFile    = "list"
)

// TreePath returns the folder that holds the room's files, given the workspace's folder.
func TreePath(dir string) string { return filepath.Join(dir, TreeDir) }

// Path returns the host's path for a name in the state.
func (w *Workspace) Path(name string) string { return filepath.Join(w.Dir, name) }

// openStateDir opens a folder of the state, making it if need be.
func openStateDir(w *Workspace, name string) (*safefs.Dir, error) {
	if err := w.State.MkdirAll(name); err != nil {
		return nil, err
	}
	return w.State.Sub(name)
}

// EmptyStateDir opens a folder of the state with nothing in it.
func (w *Workspace) EmptyStateDir(name string) (*safefs.Dir, error) {
	if err := w.State.RemoveAll(name); err != nil {
		return nil, err
	}
	return openStateDir(w, name)
}

// Scratch gives an empty folder on the tree's filesystem, out of the room's sight. There is one at a time.
func (w *Workspace) Scratch() (dir *safefs.Dir, done func(), err error) {
	if err := w.Unflushed().Mark(CopiesMark); err != nil { // what is made here goes on into the tree
		return nil, nil, err
	}
	if dir, err = w.EmptyStateDir(ScratchDir); err != nil {
		return nil, nil, err
	}
	return dir, func() {
		dir.Close()
		_ = w.State.RemoveAll(ScratchDir) // or the next user does
	}, nil
}

// LazyScratch is Scratch for a caller that may not need it. The folder is made by the first call of get.
func (w *Workspace) LazyScratch() (get func() (*safefs.Dir, error), done func()) {
	cleanUp := func() {}
	return sync.OnceValues(func() (*safefs.Dir, error) {
		dir, done, err := w.Scratch()
		if err == nil {
			cleanUp = done
		}
		return dir, err
	}), func() { cleanUp() }
}

// RemoveAllBut removes each entry of a folder of the state whose name is not needed.
func (w *Workspace) RemoveAllBut(dir string, needed map[string]bool) error {
	entries, err := w.State.Glance(dir)
	for _, e := range entries {
		if !needed[e.Name] {
			err = errors.Join(err, w.State.RemoveAll(dir+"/"+e.Name))
		}
	}
	return err
}

// ReplaceLink makes a symbolic link in the state, in one step with removing the old one.
func ReplaceLink(w *Workspace, name, text string) error {
	temporary := name + ".new"
	if err := w.State.RemoveAll(temporary); err != nil {
		return err
	}
	if err := w.State.Symlink(text, temporary); err != nil {
		return err
	}
	return w.State.Rename(temporary, w.State, name)
}
