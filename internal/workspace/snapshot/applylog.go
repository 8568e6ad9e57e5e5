package snapshot

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/merge"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// A snapshot's base is the project as it was then. The user's later edits come in at the next start, as
// ever. This room's own later applies and undos must not, or they would replace what was just restored.
// So while there are snapshots each is logged, and a restore moves the base past them.

const applyLogFile = store.SnapshotsDir + "/.shifts"

// An ApplyLogEntry is what an apply or undo did to one of the project's files.
type ApplyLogEntry struct {
	Time     time.Time
	Path     string
	From, To content.Digest
}

// readApplyLog returns the entries from since onwards.
func readApplyLog(w *store.Workspace, since time.Time) (applyLog []ApplyLogEntry, err error) {
	_, err = store.ReadGob(w, applyLogFile, &applyLog)
	return slices.DeleteFunc(applyLog, func(s ApplyLogEntry) bool { return s.Time.Before(since) }), err
}

// AppendApplyLog logs the steps of an apply or undo, if the room has snapshots whose bases would need them.
func AppendApplyLog(w *store.Workspace, steps []*store.Effect) error {
	snapshots, err := List(w)
	steps = store.WithoutIdle(steps)
	if err != nil || len(snapshots) == 0 || len(steps) == 0 || w.Traits.EditsProject {
		return err
	}
	kept := func(c content.Digest) bool { return c.Kind == content.Absent || shareWithSnapshots(w, c) }
	applyLog, err := readApplyLog(w, snapshots[0].Created)
	for _, s := range steps {
		if w.MayBePrivate(s.Path) { // a restore would give the room the user's version
			continue
		}
		if kept(s.Before) && kept(s.After) {
			applyLog = append(applyLog, ApplyLogEntry{Time: time.Now(), Path: s.Path, From: s.Before, To: s.After})
		}
	}
	return errors.Join(err, store.WriteGob(w, applyLogFile, applyLog))
}

// advanceBase moves a restored base past the logged applies and undos, and leaves what the room sees as it is.
func advanceBase(ctx context.Context, w *store.Workspace, applyLog []ApplyLogEntry) error {
	rewrites := map[string]merge.Rewrite{}
	for _, s := range applyLog {
		r, again := rewrites[s.Path]
		if !again {
			r = merge.Rewrite{Path: s.Path, Base: w.Files[s.Path]}
			if _, err := w.Tree.Stat(s.Path); w.Traits.Sparse && err != nil && !r.Base.Watched() && w.TreeOverProject().ShowsLower(s.Path) {
				r = merge.Rewrite{Path: s.Path, Base: store.Entry{Base: s.From}, File: s.From, Write: true} // the room saw the project's file
			}
		}
		if err := w.Contents().Fetch(ctx, r.Base.File()); err != nil {
			return err
		}
		base, clean, err := merge.Files(ctx, w, s.From, s.To, r.Base.File())
		if err != nil {
			return err
		} else if clean && base != r.Base.File() {
			r.Base = store.Entry{Base: base, Forced: r.Base.Forced}
			rewrites[s.Path] = r
		}
	}
	var all []merge.Rewrite
	for _, name := range xmaps.SortedKeys(rewrites) {
		all = append(all, rewrites[name])
	}
	return merge.RewriteAll(w, all)
}
