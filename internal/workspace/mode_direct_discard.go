package workspace

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/agent-room/room/internal/hostpath"
)

// madeInProject lists the files at or below the paths that a direct run has made, and that the tree does not have: the
// ignored ones, and all of them if the disk was too full to end that run. It writes nothing.
func (w *Workspace) madeInProject(ctx context.Context, paths []string) (map[string]touch, error) {
	made := map[string]touch{}
	for name, t := range w.readTouched() {
		if info, _ := w.host.Stat(name); t.New && info == t.Info {
			made[name] = t
		}
	}
	if until := KilledAt(w.dir); w.Direct.Live && until != math.MaxInt64 {
		l, err := scanner{root: w.host, reserved: w.project.reserved}.scan(ctx, ".")
		if err != nil {
			return nil, err
		}
		for name, it := range l.items {
			if it.Mode.IsRegular() && after(it.Ctime, w.Since) && it.Ctime < until && w.host.Born(name) >= w.Since {
				made[name] = touch{Info: it.Info, New: true, InOlder: true} // for all that is known
			}
		}
	}
	for name := range made {
		if !selected(paths, name) || w.Files[name].Base.Kind != absent || covered(w.Hidden, name) || LooksSecret(w.host, name, false) {
			delete(made, name)
		}
	}
	return made, nil
}

// planProjectDiscard takes a file that no snapshot can keep only if it is named, or an ignored folder that the room has made.
// The user may have made it while the room ran, or it may be one of the user's that an editor has written anew.
func (w directMode) planProjectDiscard(ctx context.Context, plan *Discard) error {
	changes, full := w.Changes(ctx)
	if full != nil && !IsFull(full) {
		return full
	}
	plan.changes = changes.Select(plan.paths)
	for _, c := range plan.changes.Files {
		info, _ := w.tree.Stat(c.Path)
		plan.Files = append(plan.Files, Difference{Path: c.Path, Status: c.Status, Size: info.Size})
	}
	made, err := w.madeInProject(ctx, plan.paths)
	if err != nil {
		return err
	}
	for _, name := range sortedKeys(made) {
		inNamedFolder := slices.ContainsFunc(plan.paths, func(p string) bool { return p != "." && hostpath.Within(name, p) && w.ignores(p) })
		switch {
		case slices.ContainsFunc(plan.changes.Files, func(c Change) bool { return c.Path == name }):
		case slices.Contains(plan.paths, name) || inNamedFolder && !made[name].InOlder:
			plan.loose = append(plan.loose, name)
			plan.Files = append(plan.Files, Difference{Path: name, Status: Added, Size: made[name].Info.Size})
		case inNamedFolder:
			plan.Left = append(plan.Left, Skip{name, "it may have taken the place of a file of yours"})
		}
	}
	if full != nil && slices.ContainsFunc(plan.paths, func(p string) bool { return !slices.Contains(plan.loose, p) }) {
		return full
	}
	return nil
}

// discardInProject takes changes out of the project. They may be the user's own, made while the room ran, so a snapshot keeps them.
func (w directMode) discardInProject(ctx context.Context, plan *Discard) (err error) {
	turn, err := w.takeTurn()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, turn.end(ctx)) }()
	if err := w.deleteAdded(plan.loose); err != nil || len(plan.changes.Files)+len(plan.Dropped) == 0 {
		return err
	}
	saved, err := w.snapshot(ctx, w.freeLabel("before-discard-"), false)
	if names, ok := w.onlyNamedAdditions(plan); ok && IsFull(err) {
		return w.deleteAdded(names)
	} else if err != nil {
		return err
	}
	plan.Snapshot = saved.Label
	var report UndoReport
	if err := revertRun(ctx, turn, plan.changes, saved, &report); err != nil {
		return err
	}
	plan.Left = append(plan.Left, report.Kept...)
	plan.Files = slices.DeleteFunc(plan.Files, func(d Difference) bool {
		return slices.ContainsFunc(plan.Left, func(kept Skip) bool { return kept.Path == d.Path })
	})
	if w.resetsGit(plan.paths) {
		err = w.resetGit(ctx)
	}
	return errors.Join(err, w.reconcileNow(ctx), w.save())
}

// onlyNamedAdditions gives a plan's changes, if each is a new file that the user has named and has not edited since.
func (w *Workspace) onlyNamedAdditions(plan *Discard) (names []string, ok bool) {
	for _, c := range plan.changes.Files {
		ours, _, err := readFile(w.tree, c.Path)
		if same, _, _ := holds(w.host, c.Path, ours, noInfo); err != nil || !same || c.Status != Added || w.Direct.Older[c.Path] || !slices.Contains(plan.paths, c.Path) {
			return nil, false
		}
		names = append(names, c.Path)
	}
	return names, len(plan.Dropped) == 0
}

func (w *Workspace) deleteAdded(names []string) (err error) {
	for _, name := range names {
		err = errors.Join(err, w.host.Remove(name), w.tree.RemoveAll(name))
	}
	return err
}

func (w directMode) weighInProject(ctx context.Context) (weights []Weight, _ error) {
	made, err := w.madeInProject(ctx, []string{"."})
	for name, t := range made {
		if !w.inTree(name) {
			weights = append(weights, Weight{t.Info.Size, name, t.Info.Size})
		}
	}
	return weights, err
}
