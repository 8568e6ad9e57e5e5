package workspace

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/safefs"
)

// A forkConverter is a Mode whose forks have another mode.
type forkConverter interface {
	// convertFork takes out of a fork's manifest what only this mode can use.
	convertFork(fork *manifest)
}

// Fork makes the empty folder dir a workspace with the same tree and base, or those of a snapshot. It
// also copies the other folders of the room's that are named. A direct room's fork is a copy. It
// returns what could not be copied.
func (w *Workspace) Fork(ctx context.Context, dir, label string, others ...string) (skipped []Skip, err error) {
	var want *snapshot
	if label != "" {
		if want, err = w.readSnapshot(label); err != nil {
			return nil, err
		}
	}
	if _, err := w.Changes(ctx); err != nil { // which gives the manifest all that it should have by now
		return nil, err
	}
	to, err := safefs.Open(dir)
	if err != nil {
		return nil, err
	}
	defer to.Close()
	shared := []string{objectsDir, lfsDir, shownDir, narrowDir, baseDir, bulksDir, lowerDir}
	if want != nil {
		shared = append(shared, keptDir, snapshotsDir+"/"+label, want.Lower)
	} else {
		others = append(others, treeDir)
	}
	for i, name := range append(shared, others...) {
		more, err := w.cloneTree(ctx, name, to, name, i < len(shared))
		if err != nil {
			return nil, err
		}
		for _, s := range more {
			if name != treeDir {
				s.Path = "../" + name + "/" + s.Path
			}
			skipped = append(skipped, s)
		}
	}
	switch {
	case want != nil:
		err = w.copyMachine(ctx, snapshotFile(label, machineDir), to, machineDir)
	case !w.config.MachineInUse:
		err = w.copyMachine(ctx, machineDir, to, machineDir)
	default:
		skipped = append(skipped, unsavedMachine)
	}
	if err := errors.Join(err, w.write(), w.state.Link(manifestFile, to, manifestFile), to.Mkdir(treeDir, 0o755)); err != nil {
		return nil, err
	}
	config := w.config
	config.Dir = dir
	config.Running = false
	config.Mode = config.Mode.OfFork()
	fork, err := Open(ctx, config)
	if err != nil {
		return nil, err
	}
	defer fork.Close()
	if want != nil {
		shifts, err := w.readShifts(want.Created)
		if err = errors.Join(err, fork.become(ctx, want, &snapshot{}, shifts), w.relocateRestored(fork), to.RemoveAll(snapshotsDir)); err != nil {
			return nil, err
		}
		skipped = append(skipped, want.Skipped...)
	}
	missing := map[string]bool{} // these must not pass for deletions
	for _, s := range skipped {
		missing[s.Path] = true
	}
	maps.DeleteFunc(fork.Files, func(name string, _ entry) bool { return covered(missing, name) })
	if m, ok := w.mode.(forkConverter); ok {
		m.convertFork(&fork.manifest)
	}
	if want == nil {
		fork.recognise(w.sameAsBase())
	}
	return skipped, errors.Join(fork.save(), fork.flushBelow("."))
}

// sameAsBase lists the tree's files that stat alone shows to equal their base.
func (w *Workspace) sameAsBase() map[string]savedItem {
	items := map[string]savedItem{}
	for name, e := range w.Files {
		if info, err := w.tree.Stat(name); err == nil && info == e.Room {
			items[name] = savedItem{Info: info, Content: e.Base}
		}
	}
	return items
}

// replaceByLinks makes one folder of the state hold the same files as another, which may be missing.
func (w *Workspace) replaceByLinks(ctx context.Context, from, to string) error {
	const temporary = "linking"
	if err := errors.Join(w.state.RemoveAll(temporary), w.state.Mkdir(temporary, 0o755)); err != nil {
		return err
	}
	if _, err := w.cloneTree(ctx, from, w.state, temporary, true); err != nil {
		return err
	}
	return errors.Join(w.state.RemoveAll(to), w.state.MkdirAll(parent(to)), w.state.Rename(temporary, w.state, to))
}

// cloneTree repeats a folder of the state, if it exists, with an overlay's marks. Files that never change can be links.
func (w *Workspace) cloneTree(ctx context.Context, name string, into *safefs.Dir, newName string, link bool) ([]Skip, error) {
	if _, err := w.state.Stat(name); name == "" || safefs.Absent(err) {
		return nil, nil
	}
	if err := into.MkdirAll(newName); err != nil {
		return nil, err
	}
	var skipped []Skip
	err := inFolders(w.state, name, into, newName, func(from, to *safefs.Dir) error {
		l, err := scanAll(ctx, from, ".")
		if err != nil {
			return err
		}
		var folders, files []string
		for _, name := range sortedKeys(l.items) {
			if !l.items[name].Mode.IsDir() {
				files = append(files, name)
			} else if folders = append(folders, name); err == nil {
				err = errors.Join(to.Mkdir(name, 0o700), to.SetOpaque(name, from.Opaque(name)))
				if w.layered() && newName == treeDir {
					to.MarkMerged(name)
				}
			}
		}
		var mu sync.Mutex
		err = errors.Join(err, withProgress(ctx, w, "copying", files, func(name string) (err error) {
			switch it := l.items[name]; {
			case it.Whiteout():
				return to.MakeWhiteout(name)
			case kindOf(it.Mode) == special || link && !posix.Mac && from.Link(name, to, name) == nil:
				return nil
			}
			if _, err = duplicate(from, name, to, name); passable(err) && !safefs.Absent(err) {
				mu.Lock()
				defer mu.Unlock()
				l.unread[name] = err
			} else if !passable(err) {
				return err
			}
			return nil
		}))
		for _, name := range slices.Backward(folders) {
			err = errors.Join(err, to.Chmod(name, l.items[name].Mode))
		}
		skipped = l.skips()
		return err
	})
	return skipped, err
}

// inFolders opens a folder on each side.
func inFolders(a *safefs.Dir, nameA string, b *safefs.Dir, nameB string, f func(a, b *safefs.Dir) error) error {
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
