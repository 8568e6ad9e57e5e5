// Package overlay is the mode in which a room works in an upper layer over the project.
//
// A start copies nothing. It surveys the project (survey.go), masks what the room must not see with whiteouts in a
// middle layer (masks.go), and records what the project holds (startfiles.go). The room's tree then gets only what the
// room touches, and a path gets its base when a review first sees it there (capture.go).
//
// The next start drops from the tree what is no longer a change (tidy.go). If the room must stay at its base, it
// instead copies in the old version of each file that the project has changed (pin.go).
package overlay

import (
	"context"
	"maps"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/discard"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/merge"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/workspace/syncer"
)

// A Mode lays the room's tree over the project, so the tree holds only what the room has touched.
type Mode struct{ store.BaseMode }

var _ interface {
	syncer.Mode
	changes.IgnoredBaseFinder
	changes.BaseCapturer
	merge.StartRecorder
	discard.Noter
} = Mode{}

// New returns the overlay mode of a workspace.
func New(w *store.Workspace) store.Mode { return Mode{store.BaseMode{Workspace: w}} }

// Below returns the project.
func (w Mode) Below() *safefs.Dir { return w.Host }

// Claims reports whether claim has found that the project does not ignore a path.
func (w Mode) Claims(name string) bool { return w.Overlay.Claimed[name] }

// NoteBase keeps capture from taking another base for a path.
func (w Mode) NoteBase(name string) {
	w.Overlay.Seen[name] = store.SeenPath{Since: w.Since, Taken: true}
}

// ForgetBase lets capture take a base for a path again.
func (w Mode) ForgetBase(name string) { delete(w.Overlay.Seen, name) }

// NeededContents lists what the last start has recorded of the project.
func (w Mode) NeededContents() []content.Digest { return w.Overlay.Start.Contents() }

// NoteDiscarded lets capture take a base again wherever a discard has uncovered the project.
func (w Mode) NoteDiscarded(paths []string) {
	maps.DeleteFunc(w.Overlay.Seen, func(name string, _ store.SeenPath) bool {
		info, err := w.Tree.Stat(name)
		return relpath.IsSelected(paths, name) && (err != nil || info.Mode.IsDir() && w.TreeOverProject().ShowsLower(name))
	})
}

// CommittedAtStart lists the files of the base's commits. It leaves out a file that the user had moved away at the
// start, and may since have moved back.
func (w Mode) CommittedAtStart(ctx context.Context) (map[string]git.Blob, error) {
	committed, err := committedFiles(ctx, w.Workspace, []string{"."})
	if err != nil {
		return nil, err
	}
	wasAbsent := absentAtStart(w.Workspace)
	maps.DeleteFunc(committed, func(name string, _ git.Blob) bool { return wasAbsent(name) })
	return committed, nil
}

// SyncSteps returns the steps of an overlay's sync.
func (Mode) SyncSteps(s *syncer.Pass) syncer.Steps { return &syncSteps{syncer.BaseSteps{Pass: s}} }
