package room

import (
	"context"
	"fmt"
	"slices"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace"
	"github.com/agent-room/room/internal/workspace/discard"
)

// Discarded says what Discard has dropped, or would have.
type Discarded struct {
	Done bool `json:"done"` // false if it was not confirmed
	discard.Plan
}

// Discard drops the room's changes at some paths of the project, and deletes what it has at paths in its home folder or
// beside the project. Nothing is kept of those, so it goes ahead only if confirm is set and agrees. It works on a full disk.
func (r *Room) Discard(ctx context.Context, paths []string, confirm func(discard.Plan) bool) (Discarded, error) {
	outside := outsideOf(r)
	var inProject, outsideNames []string
	for _, path := range paths {
		inside, err := r.InProject([]string{path})
		if err == nil {
			inProject = append(inProject, inside...)
		} else if name, ok := outside.nameOf(path); ok {
			outsideNames = append(outsideNames, name)
		} else {
			return Discarded{}, fmt.Errorf("%w, or ~/PATH for the room's home folder", err)
		}
	}
	r.diskMayBeFull = true
	return fromWorkspace(ctx, r, func(w *workspace.Workspace) (Discarded, error) {
		for _, path := range inProject {
			if !w.Knows(path) {
				return Discarded{}, unknownPath(r.Room, path)
			}
		}
		plan, err := w.PlanDiscard(ctx, inProject)
		if err != nil {
			return Discarded{}, err
		}
		dir, err := safefs.Open(r.Folder)
		if err != nil {
			return Discarded{}, err
		}
		defer dir.Close()
		doomed, described, err := outside.find(dir, outsideNames)
		if err != nil {
			return Discarded{}, err
		}
		shown := withFiles(*plan, described)
		if len(shown.Files)+len(shown.Dropped) > 0 && (confirm == nil || !confirm(shown)) {
			return Discarded{Plan: shown}, nil
		}
		for _, name := range doomed {
			if err := dir.RemoveAll(name); err != nil {
				return Discarded{}, err
			}
		}
		err = w.Discard(ctx, plan) // which adds to the plan what it had to leave
		return Discarded{Done: true, Plan: withFiles(*plan, described)}, err
	})
}

// withFiles returns a copy of a plan with more files in it.
func withFiles(plan discard.Plan, more []discard.Difference) discard.Plan {
	plan.Files = append(slices.Clip(plan.Files), more...)
	return plan
}
