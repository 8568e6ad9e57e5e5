package direct

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/workspace/apply"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/discard"
	"github.com/agent-room/room/internal/workspace/merge"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/snapshot"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// madeInProject lists the files at or below the paths that a direct run has made, and that the tree does not have: the
// ignored ones, and all of them if the disk was too full to end that run. It writes nothing.
func madeInProject(ctx context.Context, w *store.Workspace, paths []string) (map[string]TouchRecord, error) {
	made := map[string]TouchRecord{}
	for name, t := range readTouched(w) {
		if info, _ := w.Host.Stat(name); t.New && info == t.Info {
			made[name] = t
		}
	}
	if until := store.KilledAt(w.Dir); w.Direct.Live && until != math.MaxInt64 {
		l, err := scan.Scanner{Root: w.Host, Reserved: w.Project.Reserved}.Scan(ctx, ".")
		if err != nil {
			return nil, err
		}
		for name, it := range l.Items {
			if it.Mode.IsRegular() && scan.TimeAfter(it.Ctime, w.Since) && it.Ctime < until && w.Host.Born(name) >= w.Since {
				made[name] = TouchRecord{Info: it.Info, New: true, InOlder: true} // for all that is known
			}
		}
	}
	for name := range made {
		based := w.Files[name].Base.Kind != content.Absent
		if !relpath.IsSelected(paths, name) || based || relpath.IsCovered(w.Hidden, name) || scan.LooksSecret(w.Host, name, false) {
			delete(made, name)
		}
	}
	return made, nil
}

// PlanProjectDiscard lists what a discard takes out of the project. A file that no snapshot can keep is taken only if
// the user names it, or names an ignored folder that the room has made. The user may have made it while the room ran,
// or it may be one of the user's that an editor has written anew.
func (w Mode) PlanProjectDiscard(ctx context.Context, plan *discard.Plan) error {
	changed, errFull := changes.List(ctx, w.Workspace)
	if errFull != nil && !store.IsDiskFull(errFull) {
		return errFull
	}
	plan.Changes = changed.Select(plan.Paths)
	for _, c := range plan.Changes.Files {
		info, _ := w.Tree.Stat(c.Path)
		plan.Files = append(plan.Files, discard.Difference{Path: c.Path, Status: c.Status, Size: info.Size})
	}
	made, err := madeInProject(ctx, w.Workspace, plan.Paths)
	if err != nil {
		return err
	}
	for _, name := range xmaps.SortedKeys(made) {
		inNamedFolder := slices.ContainsFunc(plan.Paths, func(p string) bool {
			return p != "." && hostpath.Within(name, p) && store.IgnoredInRoom(w.Workspace, p)
		})
		switch {
		case slices.ContainsFunc(plan.Changes.Files, func(c changes.Change) bool { return c.Path == name }):
		case slices.Contains(plan.Paths, name) || inNamedFolder && !made[name].InOlder:
			plan.Loose = append(plan.Loose, name)
			plan.Files = append(plan.Files, discard.Difference{Path: name, Status: changes.Added, Size: made[name].Info.Size})
		case inNamedFolder:
			plan.Left = append(plan.Left, merge.Conflict{Path: name, Reason: "it may have taken the place of a file of yours"})
		}
	}
	if errFull != nil && slices.ContainsFunc(plan.Paths, func(p string) bool { return !slices.Contains(plan.Loose, p) }) {
		return errFull
	}
	return nil
}

// DiscardInProject takes changes out of the project. They may be the user's own, made while the room ran, so a snapshot keeps them.
func (w Mode) DiscardInProject(ctx context.Context, plan *discard.Plan) (err error) {
	turn, err := apply.LockProject(w.Workspace)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, turn.Finish(ctx)) }()
	if err := deleteAdded(w.Workspace, plan.Loose); err != nil || len(plan.Changes.Files)+len(plan.Dropped) == 0 {
		return err
	}
	saved, err := snapshot.Save(ctx, w.Workspace, snapshot.FreeLabel(w.Workspace, "before-discard-"), false)
	if names, ok := onlyNamedAdditions(w.Workspace, plan); ok && store.IsDiskFull(err) {
		return deleteAdded(w.Workspace, names)
	} else if err != nil {
		return err
	}
	plan.Snapshot = saved.Label
	var report apply.UndoReport
	if err := revertRun(ctx, turn, plan.Changes, saved, &report); err != nil {
		return err
	}
	plan.Left = append(plan.Left, report.Kept...)
	plan.Files = slices.DeleteFunc(plan.Files, func(d discard.Difference) bool {
		return slices.ContainsFunc(plan.Left, func(kept merge.Conflict) bool { return kept.Path == d.Path })
	})
	if discard.ResetsGit(w.Workspace, plan.Paths) {
		err = discard.ResetGit(ctx, w.Workspace)
	}
	return errors.Join(err, reconcileNow(ctx, w.Workspace), w.SaveAndPrune())
}

// onlyNamedAdditions gives a plan's changes, if each is a new file that the user has named and has not edited since.
func onlyNamedAdditions(w *store.Workspace, plan *discard.Plan) (names []string, ok bool) {
	for _, c := range plan.Changes.Files {
		ours, _, err := content.ReadFile(w.Tree, c.Path)
		same, _, _ := content.Matches(w.Host, c.Path, ours, content.NoInfo)
		isNew := c.Status == changes.Added && !w.Direct.Older[c.Path]
		if err != nil || !same || !isNew || !slices.Contains(plan.Paths, c.Path) {
			return nil, false
		}
		names = append(names, c.Path)
	}
	return names, len(plan.Dropped) == 0
}

// deleteAdded removes new files from both the project and the tree. A failure does not keep it from the others.
func deleteAdded(w *store.Workspace, names []string) (err error) {
	for _, name := range names {
		err = errors.Join(err, w.Host.Remove(name), w.Tree.RemoveAll(name))
	}
	return err
}

// WeighInProject gives the sizes of the files that runs have made in the project, and that the tree does not have.
func (w Mode) WeighInProject(ctx context.Context) (weights []scan.Weight, _ error) {
	made, err := madeInProject(ctx, w.Workspace, []string{"."})
	for name, t := range made {
		if !w.InTree(name) {
			weights = append(weights, scan.Weight{Total: t.Info.Size, Path: name, Size: t.Info.Size})
		}
	}
	return weights, err
}
