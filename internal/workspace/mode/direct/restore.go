package direct

import (
	"context"
	"errors"
	"maps"

	"github.com/agent-room/room/internal/workspace/apply"
	"github.com/agent-room/room/internal/workspace/merge"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/snapshot"
	"github.com/agent-room/room/internal/workspace/store"
)

// CheckRestore refuses a snapshot from before the last apply, whose changes a restore would leave in the project.
func (w Mode) CheckRestore(want *snapshot.Listing) error {
	if applies, _ := w.ReadApplies(); len(applies) > 0 && applies[len(applies)-1].Time.After(want.Created) {
		return store.Findingf("you have accepted changes since the snapshot %s, and restore leaves those in the project; "+
			"take them back first with %s", want.Label, w.Command("undo"))
	}
	return nil
}

// RestoreProject takes the project's files from the state of one snapshot to that of another, and keeps the user's edits.
// It writes nothing if any file conflicts.
func (w Mode) RestoreProject(ctx context.Context, now, want *snapshot.Listing) (err error) {
	edits := map[string]snapshot.ListedChange{}
	for name, c := range now.Changed {
		edits[name] = snapshot.ListedChange{From: c.To, To: c.From}
	}
	for name, c := range want.Changed {
		if current, ok := now.Changed[name]; ok { // its base has the user's edits since
			if err := w.Contents().Fetch(ctx, current.From); err != nil {
				return err
			}
			merged, clean, err := merge.Files(ctx, w.Workspace, c.From, c.To, current.From)
			if err != nil {
				return err
			}
			if !clean {
				return refuseRestore(w.Workspace, now, want, merge.Conflict{Path: name, Reason: "you have changed it since"})
			}
			c = snapshot.ListedChange{From: current.To, To: merged}
		}
		edits[name] = c
	}
	var steps []*merge.Step
	for name, c := range edits {
		if c.From != c.To && !relpath.IsCovered(w.Hidden, name) {
			steps = append(steps, newStep(name, c.From, c.To, want.Items[name].Info.Mode.Perm()))
		}
	}
	turn, err := apply.LockProject(w.Workspace)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, turn.Finish(ctx)) }()
	conflicts, err := apply.PlanRestore(ctx, w.Workspace, steps)
	if err != nil {
		return err
	}
	if len(conflicts) > 0 {
		return refuseRestore(w.Workspace, now, want, conflicts[0])
	}
	return writeDirectly(ctx, turn, steps)
}

// refuseRestore explains a conflict, and removes the snapshot that was taken before the restore.
func refuseRestore(w *store.Workspace, now, want *snapshot.Listing, conflict merge.Conflict) error {
	refusal := store.Findingf("nothing was restored: %s would be replaced, and %s; "+
		"move it aside and try again, or see the snapshot in another room with %s",
		conflict.Path, conflict.Reason, w.Command("fork", "NAME", "--snapshot", want.Label))
	return errors.Join(snapshot.Remove(w, now.Label), refusal)
}

// KeepProjectState carries the record of the room's runs into a restored manifest, since that describes the project.
func (w Mode) KeepProjectState(restored *store.Manifest) {
	restored.Direct = w.Direct
	restored.Direct.Notes = nil
	restored.Direct.Fingerprint = ""
}

// ConvertFork drops the entries of the ignored folders, which a direct room's tree does not have, and the record of its runs.
func (Mode) ConvertFork(fork *store.Manifest) {
	maps.DeleteFunc(fork.Files, func(_ string, e store.Entry) bool { return e.IsDepFolder() })
	fork.Direct = store.DirectState{}
}
