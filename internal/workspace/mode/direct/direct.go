// Package direct is the mode in which a room works in the project itself.
//
// Each start copies the project into the room's tree, as package copy does, and that copy is the base. Mounts guard what
// the room must not read or change (guard.go). During and after a run, collect brings what has happened in the project
// into the tree and leaves the base alone, so that it shows as the room's changes (collect.go). At the end, a sweep
// looks for what no diff shows (sweep.go).
//
// The changes are in the project already, so apply only accepts them, and undo, discard and restore write there. What
// the user does to the same files between runs is moved into the base (reconcile.go).
package direct

import (
	"context"

	"github.com/agent-room/room/internal/workspace/apply"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/discard"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/merge"
	"github.com/agent-room/room/internal/workspace/mode/copy"
	"github.com/agent-room/room/internal/workspace/review"
	"github.com/agent-room/room/internal/workspace/snapshot"
	"github.com/agent-room/room/internal/workspace/space"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/workspace/syncer"
)

// A Mode lets the room work in the project itself.
type Mode struct{ store.BaseMode }

var _ interface {
	syncer.Mode
	changes.IgnoredBaseFinder
	changes.RunCollector
	apply.Accepter
	apply.RunUndoer
	discard.ProjectDiscarder
	space.ProjectWeigher
	snapshot.ProjectRestorer
	snapshot.ForkConverter
} = Mode{}

// New returns the direct mode of a workspace.
func New(w *store.Workspace) store.Mode { return Mode{store.BaseMode{Workspace: w}} }

// Unlisted returns what collect and sweep have found.
func (w Mode) Unlisted() store.Unlisted {
	return store.Unlisted{Notes: w.Direct.Notes, Ignored: w.Direct.Ignored, CallOuts: w.Direct.CallOuts}
}

// PlanAccept plans the apply of changes that are in the project already. It stores their bases, which undo needs.
func (w Mode) PlanAccept(ctx context.Context, r *review.Review, steps []*merge.Step) error {
	takenBack := map[string]bool{}
	for _, c := range r.Agreed {
		takenBack[c.Path] = true
	}
	var bases []content.Digest
	for _, s := range steps {
		if !takenBack[s.Path] {
			s.Before = s.From
			s.After = s.To
			s.Perm = s.Old.Perm()
			bases = append(bases, s.From)
		}
	}
	return w.Contents().Fetch(ctx, bases...)
}

// NoteAccepted forgets the call-outs of the runs that the user has accepted.
func (w Mode) NoteAccepted() { w.Direct.CallOuts = nil }

// SyncSteps returns the steps of a direct room's sync.
func (Mode) SyncSteps(s *syncer.Pass) syncer.Steps {
	return &syncSteps{SyncSteps: copy.NewSyncSteps(s, copy.Variant{
		ScanAll: true,
		// The room has the project's own files, so it cannot stay behind, and needs no copy of a dependency folder.
		AlwaysFollow:   true,
		SkipDepFolders: true,
		// Work trees that the room has made in the project are not the project's files.
		ForeignFolders: func() map[string]bool { return history.WorkTreeFolders(s.Workspace) },
	})}
}
