package workspace

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"sync/atomic"
	"time"

	"github.com/agent-room/room/internal/safefs"
)

type manifest struct {
	Files       map[string]entry
	Hide        []string           // the patterns of the last sync
	Hidden      map[string]bool    // the project's paths that were kept from the room then
	Include     []string           // the patterns of the last sync
	LeftOut     map[string]bool    // those of the hidden paths that are only ignored
	Given       map[string]content // the committed version that the room was last given in place of the project's file
	HandedOver  map[string]content // what the room has made and had applied, at paths that could be kept from it
	MountPoints []string           // files that the boundary may have made then
	Git         gitState
	Subs        map[string]*gitState // of the submodules that are checked out
	From        string               // the commit that the room stays at, instead of following the project
	Lent        map[string]int64     // the bulks that are in the lower layer, and since when
	Since       int64                // when the last run began, unless the room is a copy
	Line        []string             // the snapshots that the room's files have come through, each by its id
	Replaying   bool                 // a replay of the room's work has begun, and the next sync must finish it
	Unresolved  map[string]content   // what a sync has left at each conflict that can have no markers
	// OnlyShown is set from the room's first start with the objects in shownDir. An earlier release gave it all of the project's.
	OnlyShown bool
	Overlay   overlayState
	Direct    directState
}

// An entry is one path's base.
type entry struct {
	Base content
	// What each side looked like while it was known to equal the base. With no inode, it must be read.
	Host, Room safefs.Info
	// An ignored file is synced, and is no change unless the room stops ignoring it. An ignored folder is a bulk.
	Ignored bool
	Forced  bool // ignore rules do not count: the room added it by force, or edited it before they matched
	InGit   bool // the base is among the borrowed objects
	Assumed bool // on the index's word
}

func (e entry) isBulk() bool { return e.Ignored && e.Base.Kind == folder }

// file gives the base if it is a file or link, and otherwise nothing.
func (e entry) file() content { return e.Base.file() }

// perm gives the permissions that the project's file had, or zero if they are not known.
func (e entry) perm() fs.FileMode { return cmp.Or(e.Host.Mode, e.Room.Mode).Perm() }

// watched reports whether any difference from the entry is a change.
func (e entry) watched() bool { return !e.Ignored && e.Base.Kind.isFile() }

func (w *Workspace) damaged(name string) error {
	return fmt.Errorf("the room's file %s is missing or damaged; save what you need from %s, then run %s", name, Tree(w.dir), w.command("rm", "--force"))
}

func (w *Workspace) readManifest(name string) (manifest, error) {
	data, err := w.state.ReadFile(name, math.MaxInt64)
	m, ok := decodeManifest(data)
	if err == nil && !ok {
		err = cmp.Or(w.checkFormat(name, data, manifestHeader), w.damaged(name))
	}
	ensure(&m.Files)
	ensure(&m.Subs)
	ensure(&m.Lent)
	ensure(&m.Overlay.Seen)
	return m, err
}

// A Memory spares the end of a short run from reading the manifest that its start has just had.
type Memory struct{ kept atomic.Pointer[remembered] }

type remembered struct {
	manifest
	file safefs.Info
}

// remember needs the manifest to be as it is stored.
func (w *Workspace) remember() {
	const short = 2 * time.Second // after which it is not worth the space
	if file, err := w.state.Stat(manifestFile); err == nil && w.config.Memory != nil {
		memory := w.config.Memory
		memory.kept.Store(&remembered{w.manifest, file})
		time.AfterFunc(short, func() { memory.kept.Store(nil) })
	}
}

func (w *Workspace) load() (err error) {
	if w.config.Memory != nil {
		kept := w.config.Memory.kept.Swap(nil)
		if file, _ := w.state.Stat(manifestFile); kept != nil && file == kept.file {
			w.manifest = kept.manifest
			return nil
		}
	}
	if w.manifest, err = w.readManifest(manifestFile); !errors.Is(err, fs.ErrNotExist) {
		w.Since = max(w.Since, w.readSince())
		return err
	}
	if _, err := w.state.Stat(treeDir); err == nil {
		return w.damaged(manifestFile)
	}
	w.fresh, w.awaitFlushes = true, w.state.FlushInBackground()
	w.OnlyShown = true
	for _, name := range []string{treeDir, objectsDir, baseDir} {
		if err := w.state.Mkdir(name, 0o755); err != nil {
			return err
		}
	}
	return nil
}

// write stores the manifest in the middle of an operation.
func (w *Workspace) write() error {
	data, err := encodeManifest(w.manifest)
	if err == nil {
		err = w.markUnflushed(copiesMark)
	}
	if err == nil && w.differsOnlyInSince(data) {
		err = w.writeSince()
	} else if err == nil {
		err = errors.Join(w.state.WriteFile(manifestFile, data), w.state.RemoveAll(sinceLink))
	}
	if err != nil {
		return err
	}
	w.learned = false
	return errors.Join(w.awaitFlushes(), w.endJournal())
}

// save stores the manifest at the end of one.
func (w *Workspace) save() error {
	if err := w.write(); err != nil {
		return err
	}
	return w.prune()
}

// setBase records an entry, or for one with no base forgets the path.
func (w *Workspace) setBase(name string, e entry) {
	if w.Files[name] = e; e.Base.Kind == absent {
		delete(w.Files, name)
	}
}
