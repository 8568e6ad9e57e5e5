package replay

import (
	"context"
	"io"
	"slices"

	"github.com/agent-room/room/internal/update"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/merge"
	"github.com/agent-room/room/internal/workspace/review"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/workspace/syncer"
)

// planMerges adds to a replay the files that both sides have changed. It plans an apply, whose result is what the room should have.
func planMerges(ctx context.Context, s *syncer.Pass, p *Plan, changes changes.Set) error {
	steps, err := review.StoreChanges(ctx, s.Workspace, &review.Review{Set: changes})
	if err != nil {
		return err
	}
	steps, conflicts, err := merge.PlanChanges(ctx, s.Workspace, steps, true)
	if scan.IsSkippable(err) {
		p.Stay = "a file that both may have changed cannot be read: " + err.Error()
		return nil
	} else if err != nil {
		return err
	}
	byPath := map[string]*merge.Step{}
	for _, step := range steps {
		byPath[step.Path] = step
		if s.Excludes(step.Path) {
			p.Stay = "a file that it has changed is now " + step.Path + " in the project, which is kept from it; " +
				s.Command("apply") + " takes the change there"
			return nil
		}
	}
	settled := map[string]bool{}
	for _, c := range conflicts {
		// Apply refuses more than this, such as a file in a bare repository, and the room can keep that.
		settled[c.Path] = true
		step := byPath[c.Path]
		if step.Moved || step.DeletedInProject != "" || merge.IsContested(s.Workspace, step.Change) {
			p.conflicts = append(p.conflicts, c)
		}
	}
	if len(p.conflicts) > 0 && !s.Options.Requested {
		p.Stay = conflictReason(s, p.conflicts)
		return nil
	}
	for _, c := range p.conflicts {
		if added := byPath[c.Path].RenamedInRoom; added != nil {
			settled[added.Path] = true
		}
		if err := leaveConflict(ctx, s, p, byPath[c.Path]); err != nil {
			return err
		}
	}
	for _, step := range steps {
		if !settled[step.Path] && (step.Before != step.Old.File() || step.After != inRoom(step)) {
			if err := planFile(s, p, step, step.Before, step.After); err != nil {
				return err
			}
		}
	}
	return nil
}

// inRoom is what the room has at a step's path.
func inRoom(s *merge.Step) content.Digest { return s.New.Base }

// planFile adds a step's path to a replay, with the project's file as its base and with the room's next one.
func planFile(s *syncer.Pass, p *Plan, step *merge.Step, base, file content.Digest) error {
	r := merge.Rewrite{
		Path: step.Path, Base: store.Entry{Base: base, Forced: step.Old.Forced || step.New.Forced},
		File: file, Write: file != inRoom(step), Perm: step.NewPerm, Was: []string{inRoom(step).UpdateID()},
	}
	if step.Moved {
		p.rescues = append(p.rescues, r)
	} else {
		p.files = append(p.files, r)
	}
	return s.Contents().AddBase(s.Host, step.Path, base)
}

// editsOf gives those of the rewrites that change a file, as an update.
func editsOf(w *store.Workspace, rewrites []merge.Rewrite) (edits []update.Edit) {
	var writes []update.Edit
	for _, r := range rewrites {
		was := append(slices.Clone(r.Was), r.File.UpdateID())
		switch {
		case !r.Write:
		case r.File.Kind == content.Absent: // deletions come first, to make way
			edits = append(edits, update.Edit{Action: update.Remove, Path: r.Path, Was: was})
		default:
			e := update.Edit{Action: update.Write, Path: r.Path, Was: was, Mode: r.File.Kind.Mode(), Size: r.File.Size}
			if r.Perm != 0 && r.File.Kind != content.Link {
				e.Mode = content.KeepPermissions(r.Perm, 0, r.File.Kind)
			}
			e.Open = func() (io.ReadCloser, error) { return w.Contents().Open(r.File) }
			writes = append(writes, e)
		}
	}
	return append(edits, writes...)
}
