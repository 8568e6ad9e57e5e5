package workspace

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"
)

// restoringFile is there from when a restore begins to change the tree until it has finished.
const restoringFile = "restoring"

type restoring struct {
	Label string
	Saved string // the snapshot of what is being replaced
}

// A RestoreReport says what Restore did.
type RestoreReport struct {
	Restored string `json:"restored"`
	Saved    string `json:"saved"`   // the snapshot of what it replaced
	Skipped  []Skip `json:"skipped"` // what could not be saved, and so is left as it is
}

// A projectRestorer is a Mode whose changes are in the project, so that a restore must change the project too.
type projectRestorer interface {
	// checkRestore refuses a snapshot that the project cannot go back to.
	checkRestore(want *snapshot) error
	// restoreProject replaces the changes that now records by those of want, in the project.
	restoreProject(ctx context.Context, now, want *snapshot) error
	// keepProjectState gives a restored manifest what is known of the project as it is now.
	keepProjectState(restored *manifest)
}

// Restore takes a snapshot, and then puts the room's tree and base back as they were in an earlier one.
// A direct room's changes in the project give way to those of that snapshot.
func (w *Workspace) Restore(ctx context.Context, label string) (report RestoreReport, err error) {
	if err := w.refuseRunning(); err != nil {
		return report, err
	}
	want, err := w.readSnapshot(label)
	if err != nil {
		return report, err
	}
	restorer, restoresProject := w.mode.(projectRestorer)
	if restoresProject {
		if err := restorer.checkRestore(want); err != nil {
			return report, err
		}
	}
	now, err := w.snapshot(ctx, w.freeLabel("before-restore-"), false)
	if err != nil {
		return report, fmt.Errorf("nothing was restored, since what it replaces could not be saved: %w", err)
	}
	report = RestoreReport{label, now.Label, now.Skipped}
	if restoresProject {
		if err := restorer.restoreProject(ctx, now, want); err != nil {
			return report, err
		}
	}
	if err := writeGob(w, restoringFile, restoring{label, now.Label}); err != nil {
		return report, err
	}
	return report, w.finishRestore(ctx)
}

// finishRestore does the work of a restore that has begun. If it is cut short, the next command repeats it.
func (w *Workspace) finishRestore(ctx context.Context) error {
	var r restoring
	if found, err := readGob(w, restoringFile, &r); !found {
		return err
	}
	want, err := w.readSnapshot(r.Label)
	saved, savedErr := w.readSnapshot(r.Saved)
	shifts, shiftsErr := w.readShifts(want.Created)
	if err = errors.Join(err, savedErr, shiftsErr); err == nil {
		err = errors.Join(w.become(ctx, want, saved, shifts), w.relocateRestored(w))
	}
	if err == nil && !slices.Contains(want.Skipped, unsavedMachine) {
		err = w.copyMachine(ctx, snapshotFile(r.Label, machineDir), w.state, machineDir)
	}
	if err != nil {
		return fmt.Errorf("restoring %s: %w; the next command on this room goes on with it", r.Label, err)
	}
	return w.state.Remove(restoringFile)
}

// become makes the tree and manifest those of a snapshot. The other snapshot says what the tree holds now.
func (w *Workspace) become(ctx context.Context, want, now *snapshot, shifts []shift) error {
	old, err := w.readManifest(snapshotFile(want.Label, manifestFile))
	if err != nil {
		return err
	}
	if err := errors.Join(w.fetch(ctx, want.Bases...), w.restoreWorkTrees(ctx, want, now), w.restoreTree(ctx, want, now)); err != nil {
		return err
	}
	if err := w.thawLower(ctx, want.Lower); err != nil {
		return err
	}
	if err := w.replaceByLinks(ctx, snapshotFile(want.Label, bulksDir), bulksDir); err != nil {
		return err
	}
	// What is known of the project, as opposed to the room, stays.
	for _, r := range w.repos() {
		then := old.Subs[r.name()]
		if r.at == "" {
			then = &old.Git
		} else if then == nil {
			continue
		}
		then.Tips, then.Delivered, then.Exported = cloneMap(r.Tips), cloneMap(r.Delivered), cloneMap(r.Exported)
		then.Offered = cloneMap(r.Offered)
	}
	if m, ok := w.mode.(projectRestorer); ok {
		m.keepProjectState(&old)
	}
	if w.manifest = old; !old.Git.Narrow {
		w.leaveNarrowView()
	}
	w.recognise(want.Items)
	if err := w.overlookWrites(ctx); err != nil {
		return err
	}
	if err := w.shiftBase(ctx, shifts); err != nil {
		return err
	}
	return w.save()
}

// recognise records what the tree's files look like where they are known to equal the base.
func (w *Workspace) recognise(items map[string]savedItem) {
	for name, e := range w.Files {
		if e.Room = noInfo; e.Base.Kind.isFile() && items[name].Content == e.Base {
			if info, err := w.tree.Stat(name); err == nil && info.Mtime == items[name].Info.Mtime {
				e.Room = settled(info)
			}
		}
		w.Files[name] = e
	}
}

func (w *Workspace) restoreTree(ctx context.Context, want, now *snapshot) error {
	if top, _ := w.tree.Stat("."); top.Mode&0o700 != 0o700 {
		_ = w.tree.Chmod(".", top.Mode|0o700) // or what follows says why not
	}
	l, err := scanAll(ctx, w.tree, ".")
	if err != nil {
		return err
	}
	unsaved := map[string]bool{}
	for _, s := range slices.Concat(now.Skipped, want.Skipped) {
		unsaved[s.Path] = true
	}
	names := sortedKeys(l.items)
	for _, name := range names {
		if mode := l.items[name].Mode; mode.IsDir() && mode&0o700 != 0o700 && !unsaved[name] {
			if err := w.tree.Chmod(name, mode|0o700); err != nil {
				return err
			}
		}
	}
	for _, name := range slices.Backward(names) {
		switch saved, ok := want.Items[name]; {
		case ok && saved.Info.Mode.IsDir() == l.items[name].Mode.IsDir() || covered(unsaved, name):
		case l.items[name].Mode.IsDir():
			_ = w.tree.RemoveDir(name) // stays if it holds something that could not be saved
		default:
			err = errors.Join(err, w.tree.Remove(name))
		}
	}
	var files []string
	var contents []content
	wanted := slices.DeleteFunc(sortedKeys(want.Items), func(name string) bool { return covered(unsaved, name) })
	for _, name := range wanted {
		saved, current := want.Items[name], now.Items[name]
		switch {
		case saved.Info.Mode.IsDir():
			err = errors.Join(err, w.tree.Mkdir(name, 0o700), w.tree.SetOpaque(name, saved.Opaque))
			if want.Lower != "" || w.traits.Sparse {
				w.tree.MarkMerged(name)
			}
		case l.items[name].Info != current.Info || current.Content != saved.Content || current.Info.Mode != saved.Info.Mode || current.Info.Mtime != saved.Info.Mtime:
			files, contents = append(files, name), append(contents, saved.Content)
		}
	}
	if err = errors.Join(err, w.fetch(ctx, contents...), w.restoreFiles(ctx, want, files)); err != nil {
		return err
	}
	for _, name := range slices.Backward(wanted) {
		if mode := want.Items[name].Info.Mode; mode.IsDir() && (mode != l.items[name].Mode || mode&0o700 != 0o700) {
			err = errors.Join(err, w.tree.Chmod(name, mode))
		}
	}
	return err
}

func (w *Workspace) restoreFiles(ctx context.Context, want *snapshot, names []string) error {
	staging, done, err := w.scratch()
	if err != nil {
		return err
	}
	defer done()
	err = withProgress(ctx, w, "restoring", names, func(name string) (err error) {
		saved, temporary := want.Items[name], rand.Text()
		if saved.Info.Whiteout() {
			err = staging.MakeWhiteout(temporary)
		} else if err = w.extract(saved.Content, saved.Info.Mode, staging, temporary, nil); err == nil {
			err = staging.SetMtime(temporary, time.Unix(0, saved.Info.Mtime))
		}
		if err == nil {
			err = staging.Rename(temporary, w.tree, name)
		}
		if errors.Is(err, errIsFolder) { // which holds something that could not be saved
			return nil
		}
		return err
	})
	return errors.Join(err, w.tree.Flush(names...))
}
