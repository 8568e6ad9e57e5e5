package snapshot

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/objects"
	"github.com/agent-room/room/internal/workspace/relocate"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// A ForkConverter is a Mode whose forks have another mode.
type ForkConverter interface {
	// ConvertFork takes out of a fork's manifest what only this mode can use.
	ConvertFork(fork *store.Manifest)
}

// Fork makes the empty folder dir a workspace with the same tree and base, or those of a snapshot. It
// also copies the other folders of the room's that are named. A direct room's fork is a copy. It
// returns what could not be copied.
func Fork(ctx context.Context, w *store.Workspace, open func(context.Context, store.Config) (*store.Workspace, error), dir, label string, others ...string) (skipped []scan.Skip, err error) {
	var want *Listing
	if label != "" {
		if want, err = Read(w, label); err != nil {
			return nil, err
		}
	}
	if _, err := changes.List(ctx, w); err != nil { // which gives the manifest all that it should have by now
		return nil, err
	}
	to, err := safefs.Open(dir)
	if err != nil {
		return nil, err
	}
	defer to.Close()
	shared := []string{store.ObjectsDir, store.LFSDir, objects.ShownDir, objects.NarrowDir, store.ContentsDir, store.DepListingsDir, store.LowerDir}
	if want != nil {
		shared = append(shared, store.SnapshotContentsDir, store.SnapshotsDir+"/"+label, want.Lower)
	} else {
		others = append(others, store.TreeDir)
	}
	for i, name := range append(shared, others...) {
		more, err := cloneTree(ctx, w, name, to, name, i < len(shared))
		if err != nil {
			return nil, err
		}
		for _, s := range more {
			if name != store.TreeDir {
				s.Path = "../" + name + "/" + s.Path
			}
			skipped = append(skipped, s)
		}
	}
	switch {
	case want != nil:
		err = copyMachine(ctx, w, snapshotFile(label, MachineDir), to, MachineDir)
	case !w.Config.MachineInUse:
		err = copyMachine(ctx, w, MachineDir, to, MachineDir)
	default:
		skipped = append(skipped, unsavedMachine)
	}
	if err := errors.Join(err, w.Checkpoint(), w.State.Link(store.ManifestFile, to, store.ManifestFile), to.Mkdir(store.TreeDir, 0o755)); err != nil {
		return nil, err
	}
	config := w.Config
	config.Dir = dir
	config.Running = false
	config.Mode = config.Mode.OfFork()
	fork, err := open(ctx, config)
	if err != nil {
		return nil, err
	}
	defer fork.Close()
	if want != nil {
		shifts, err := readApplyLog(w, want.Created)
		if err = errors.Join(err, become(ctx, fork, want, &Listing{}, shifts), relocate.FixRestored(w, fork), to.RemoveAll(store.SnapshotsDir)); err != nil {
			return nil, err
		}
		skipped = append(skipped, want.Skipped...)
	}
	missing := map[string]bool{} // these must not pass for deletions
	for _, s := range skipped {
		missing[s.Path] = true
	}
	maps.DeleteFunc(fork.Files, func(name string, _ store.Entry) bool { return relpath.IsCovered(missing, name) })
	if m, ok := w.Mode.(ForkConverter); ok {
		m.ConvertFork(&fork.Manifest)
	}
	if want == nil {
		recognise(fork, sameAsBase(w))
	}
	return skipped, errors.Join(fork.SaveAndPrune(), fork.FlushBelow("."))
}

// sameAsBase lists the tree's files that stat alone shows to equal their base.
func sameAsBase(w *store.Workspace) map[string]listedItem {
	items := map[string]listedItem{}
	for name, e := range w.Files {
		if info, err := w.Tree.Stat(name); err == nil && info == e.Room {
			items[name] = listedItem{Info: info, Content: e.Base}
		}
	}
	return items
}

// replaceByLinks makes one folder of the state hold the same files as another, which may be missing.
func replaceByLinks(ctx context.Context, w *store.Workspace, from, to string) error {
	const temporary = "linking"
	if err := errors.Join(w.State.RemoveAll(temporary), w.State.Mkdir(temporary, 0o755)); err != nil {
		return err
	}
	if _, err := cloneTree(ctx, w, from, w.State, temporary, true); err != nil {
		return err
	}
	return errors.Join(w.State.RemoveAll(to), w.State.MkdirAll(relpath.Parent(to)), w.State.Rename(temporary, w.State, to))
}

// cloneTree repeats a folder of the state, if it exists, with an overlay's marks. Files that never change can be links.
func cloneTree(ctx context.Context, w *store.Workspace, name string, into *safefs.Dir, newName string, link bool) ([]scan.Skip, error) {
	if _, err := w.State.Stat(name); name == "" || safefs.Absent(err) {
		return nil, nil
	}
	if err := into.MkdirAll(newName); err != nil {
		return nil, err
	}
	var skipped []scan.Skip
	err := OpenFolders(w.State, name, into, newName, func(from, to *safefs.Dir) error {
		l, err := scan.ListAll(ctx, from, ".")
		if err != nil {
			return err
		}
		var folders, files []string
		for _, name := range xmaps.SortedKeys(l.Items) {
			if !l.Items[name].Mode.IsDir() {
				files = append(files, name)
			} else if folders = append(folders, name); err == nil {
				err = errors.Join(to.Mkdir(name, 0o700), to.SetOpaque(name, from.Opaque(name)))
				if w.Layered() && newName == store.TreeDir {
					to.MarkMerged(name)
				}
			}
		}
		var mu sync.Mutex
		err = errors.Join(err, store.WithProgress(ctx, w, "copying", files, func(name string) (err error) {
			switch it := l.Items[name]; {
			case it.Whiteout():
				return to.MakeWhiteout(name)
			case content.KindOf(it.Mode) == content.Special || link && !posix.Mac && from.Link(name, to, name) == nil:
				return nil
			}
			if _, err = content.Copy(from, name, to, name); scan.IsSkippable(err) && !safefs.Absent(err) {
				mu.Lock()
				defer mu.Unlock()
				l.Unread[name] = err
			} else if !scan.IsSkippable(err) {
				return err
			}
			return nil
		}))
		for _, name := range slices.Backward(folders) {
			err = errors.Join(err, to.Chmod(name, l.Items[name].Mode))
		}
		skipped = l.Skips()
		return err
	})
	return skipped, err
}

// OpenFolders opens a folder on each side.
func OpenFolders(a *safefs.Dir, nameA string, b *safefs.Dir, nameB string, f func(a, b *safefs.Dir) error) error {
	subA, err := a.Sub(nameA)
	if err != nil {
		return err
	}
	defer subA.Close()
	subB, err := b.Sub(nameB)
	if err != nil {
		return err
	}
	defer subB.Close()
	return f(subA, subB)
}
