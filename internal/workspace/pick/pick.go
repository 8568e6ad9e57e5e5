// Package pick chooses what an apply takes of a room's work: some [Commits], some [Hunks], or all as one [Squash].
//
// Each is an [apply.Picker], so it only edits the plan, and package apply checks, writes and undoes that as any other.
// Where a part of a file's change is taken, the file's base moves on by that part. The room's file stays as it is, so the
// rest is still its change.
package pick

import (
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/merge"
	"github.com/agent-room/room/internal/workspace/review"
	"github.com/agent-room/room/internal/workspace/store"
)

// narrow limits a review and its steps to the paths in versions, and makes each step lead to that version of its file.
func narrow(r *review.Review, steps []*merge.Step, versions map[string]content.Digest) (kept []*merge.Step) {
	var files []changes.Change
	whole := map[string]bool{}
	for _, s := range steps {
		version, chosen := versions[s.Path]
		if !chosen || version == s.From {
			continue
		}
		whole[s.Path] = version == s.To
		if version != s.To {
			stopShort(s, version)
		}
		kept = append(kept, s)
		files = append(files, s.Change)
	}
	r.Pick(files, whole)
	return kept
}

// stopShort makes a step lead to a version on the way to the room's.
func stopShort(s *merge.Step, version content.Digest) {
	if version.Kind != s.To.Kind {
		s.NewPerm = 0
	}
	s.To = version
	s.New = store.Entry{Base: version, Forced: s.New.Forced}
	switch {
	case version.Kind == content.Absent:
		s.Change.Status = changes.Deleted
	case s.From.Kind != content.Absent:
		s.Change.Status = changes.Modified
		s.Change.NotInGit = false
	}
}

// changedSteps gives the steps of a review's Files by their paths. The others are for changes that the project has too.
func changedSteps(r *review.Review, steps []*merge.Step) map[string]*merge.Step {
	changed := map[string]*merge.Step{}
	for _, s := range steps {
		changed[s.Path] = s
	}
	for _, c := range r.Agreed {
		delete(changed, c.Path)
	}
	return changed
}

// topHistory returns a review's commits in the project's own repository, or nil.
func topHistory(r *review.Review) *history.History {
	if n := len(r.Histories); n > 0 && r.Histories[n-1].At == "" {
		return r.Histories[n-1]
	}
	return nil
}

// refuseInPlace fails for a room whose changes are all in the project already.
func refuseInPlace(w *store.Workspace) error {
	if w.Traits.EditsProject {
		return store.Findingf("%s works in the project itself, which has all of its changes already; take some out with %s PATH..., then run %s",
			w.Config.Name, w.Command("discard"), w.Command("apply"))
	}
	return nil
}

// refuseProblems fails if some of the room's commits cannot be read.
func refuseProblems(w *store.Workspace, r *review.Review) error {
	if len(r.Problems) > 0 {
		return store.Findingf("%s; %s takes the files without them", r.Problems[0], w.Command("apply"))
	}
	return nil
}
