package snapshot

import (
	"context"
	"errors"
	"maps"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/objects"
	"github.com/agent-room/room/internal/workspace/relocate"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
)

// A ForkConverter is a Mode whose forks have another mode.
type ForkConverter interface {
	// ConvertFork takes out of a fork's manifest what only this mode can use.
	ConvertFork(fork *store.Manifest)
}

// Fork makes the empty folder dir a workspace with the same tree and base as w, or as w's snapshot label if that is not
// "". It also copies the folders of the room's state that others names, and returns what could not be copied. A direct
// room's fork is in copy mode. open opens the new workspace.
func Fork(ctx context.Context, w *store.Workspace, open func(context.Context, store.Config) (*store.Workspace, error), dir, label string, others ...string) (skipped []scan.Skip, err error) {
	var want *Listing
	if label != "" {
		if want, err = Read(w, label); err != nil {
			return nil, err
		}
	}
	if _, err := changes.List(ctx, w); err != nil { // this brings the manifest up to date
		return nil, err
	}
	to, err := safefs.Open(dir)
	if err != nil {
		return nil, err
	}
	defer to.Close()
	if skipped, err = copyState(ctx, w, to, label, want, others); err != nil {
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
		applyLog, err := readApplyLog(w, want.Created)
		if err != nil {
			return nil, err
		}
		if err := restoreState(ctx, fork, want, &Listing{}, applyLog); err != nil {
			return nil, err
		}
		if err := relocate.FixRestored(w, fork); err != nil {
			return nil, err
		}
		if err := to.RemoveAll(store.SnapshotsDir); err != nil {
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
		noteUnchanged(fork, sameAsBase(w))
	}
	return skipped, errors.Join(fork.SaveAndPrune(), fork.FlushBelow("."))
}

// copyState fills a fork's folder from the room's state: with the room's tree, or else with what restoring the
// snapshot want needs. Files that never change are hard-linked. It returns what could not be copied.
func copyState(ctx context.Context, w *store.Workspace, to *safefs.Dir, label string, want *Listing, others []string) (skipped []scan.Skip, err error) {
	shared := []string{
		store.ObjectsDir, store.LFSDir, objects.ShownDir, objects.NarrowDir, store.ContentsDir, store.DepListingsDir, store.LowerDir,
	}
	if want != nil {
		shared = append(shared, store.SnapshotContentsDir, store.SnapshotsDir+"/"+label, want.Lower)
	} else {
		others = append(others, store.TreeDir)
	}
	for i, name := range append(shared, others...) {
		method := byCopy
		if i < len(shared) {
			method = byLink
		}
		more, err := cloneTree(ctx, w, name, to, name, method)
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
	if err != nil {
		return nil, err
	}
	if err := w.Checkpoint(); err != nil {
		return nil, err
	}
	if err := w.State.Link(store.ManifestFile, to, store.ManifestFile); err != nil {
		return nil, err
	}
	return skipped, to.Mkdir(store.TreeDir, 0o755)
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
