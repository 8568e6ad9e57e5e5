package workspace

import (
	"context"
	"errors"
	"maps"
)

// checkRestore refuses a snapshot from before the last apply, whose changes a restore would leave in the project.
func (w directMode) checkRestore(want *snapshot) error {
	if applies, _ := w.readApplies(); len(applies) > 0 && applies[len(applies)-1].Time.After(want.Created) {
		return Findingf("you have accepted changes since the snapshot %s, and restore leaves those in the project; take them back first with %s", want.Label, w.command("undo"))
	}
	return nil
}

func (w directMode) restoreProject(ctx context.Context, now, want *snapshot) (err error) {
	edits := map[string]savedChange{}
	for name, c := range now.Changed {
		edits[name] = savedChange{c.To, c.From}
	}
	for name, c := range want.Changed {
		if current, ok := now.Changed[name]; ok { // its base has the user's edits since
			if err := w.fetch(ctx, current.From); err != nil {
				return err
			}
			merged, clean, err := w.merge(ctx, c.From, c.To, current.From)
			if err != nil {
				return err
			} else if !clean {
				return w.refuseRestore(now, want, Skip{name, "you have changed it since"})
			}
			c = savedChange{current.To, merged}
		}
		edits[name] = c
	}
	var steps []*step
	for name, c := range edits {
		if c.From != c.To && !covered(w.Hidden, name) {
			steps = append(steps, &step{effect: effect{Path: name, NewPerm: want.Items[name].Info.Mode.Perm()}, from: c.From, to: c.To})
		}
	}
	turn, err := w.takeTurn()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, turn.end(ctx)) }()
	conflicts, err := w.planRestoring(ctx, steps)
	if err != nil {
		return err
	} else if len(conflicts) > 0 {
		return w.refuseRestore(now, want, conflicts[0])
	}
	return writeDirectly(ctx, turn, steps)
}

func (w *Workspace) refuseRestore(now, want *snapshot, conflict Skip) error {
	return errors.Join(w.RemoveSnapshot(now.Label), Findingf("nothing was restored: %s would be replaced, and %s; move it aside and try again, or see the snapshot in another room with %s",
		conflict.Path, conflict.Reason, w.command("fork", "NAME", "--snapshot", want.Label)))
}

func (w directMode) keepProjectState(restored *manifest) {
	restored.Direct = w.Direct
	restored.Direct.Notes = nil
	restored.Direct.Fingerprint = ""
}

// convertFork drops the entries of the ignored folders, which a direct room's tree does not have, and the record of its runs.
func (directMode) convertFork(fork *manifest) {
	maps.DeleteFunc(fork.Files, func(_ string, e entry) bool { return e.isBulk() })
	fork.Direct = directState{}
}
