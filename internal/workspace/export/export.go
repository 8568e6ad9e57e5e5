// Package export takes a room's work out without applying it: as a patch, a branch, a bundle or a work tree.
//
// An export leaves the room's base as it is, so the work still counts as unapplied. Each export is recorded, and
// [FindHeldWork] later checks which of them still hold their work. Work that an export holds is not lost when its room
// is removed.
package export

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/agent-room/room/internal/workspace/review"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// A Report says what an export made.
type Report struct {
	Branch   string   `json:"branch,omitempty"`
	Commit   string   `json:"commit,omitempty"`
	Previous string   `json:"previous,omitempty"` // where an earlier export had left the branch
	Refs     []string `json:"refs,omitempty"`     // the room's other branches, tags and stash, in a bundle
	Unsigned string   `json:"unsigned,omitempty"` // why a branch's commits are not signed, where the user's git signs
	// Left names the files and submodules whose changes a commit of the project cannot hold.
	Left []string `json:"left_out,omitempty"`
}

// An Output is where a patch or bundle goes.
type Output struct {
	Path string // "-" for a stream, which does not count as keeping the work
	// Save calls write, and returns once what that wrote is saved.
	Save func(write func(io.Writer) error) error
}

// Patch writes the changes as a patch.
func Patch(ctx context.Context, w *store.Workspace, r *review.Review, out Output) error {
	if len(r.Files) == 0 {
		return store.Findingf("%s has no changes to export", w.Config.Name)
	}
	d, err := review.NewDiff(ctx, w, r)
	if err != nil {
		return err
	}
	defer d.Close()
	sum := sha256.New()
	if err := out.Save(func(out io.Writer) error { return d.Write(ctx, io.MultiWriter(out, sum), review.Patch) }); err != nil {
		return err
	}
	return noteExported(w, store.ExportRecord{Where: out.Path, Files: d.Shown, Digest: sum.Sum(nil)})
}

// noteExported records an export, and marks its commits and the given ones as exported, so that the room can be removed
// without loss.
func noteExported(w *store.Workspace, e store.ExportRecord, commits ...string) error {
	if e.Where == "-" {
		return nil
	}
	for _, commit := range slices.Concat(commits, []string{e.Commit}, slices.Collect(maps.Values(e.MadeFrom))) {
		if (store.Repo{GitState: &w.Git}).IsNew(commit) {
			xmaps.Mark(&w.Git.Exported, commit)
			xmaps.Mark(&w.Git.Offered, commit)
		}
	}
	// The export has been made, so each record is written even if another cannot be.
	return errors.Join(addExport(w, e), w.Checkpoint(), review.EditNotes(w, func(n *store.Notes) {
		n.Exported = e.Files
		n.Export = e.Where
		n.Commit = e.Commit
		n.RoomTip = e.MadeFrom[e.Commit]
		xmaps.Ensure(&n.Taken)
		for _, id := range w.Line {
			if !n.Taken[id] {
				n.Taken[id] = false
			}
		}
	}))
}

// addExport appends a record to the room's exports. It replaces an earlier one of the same place, and drops the oldest
// beyond [store.KeptExports].
func addExport(w *store.Workspace, e store.ExportRecord) error {
	exports, err := w.ReadExports()
	if err != nil {
		return err
	}
	e.Snapshots = w.Line
	exports = slices.DeleteFunc(exports, func(earlier store.ExportRecord) bool { return earlier.Where == e.Where })
	return store.WriteGob(w, store.ExportsFile, append(exports[max(0, len(exports)+1-store.KeptExports):], e))
}
