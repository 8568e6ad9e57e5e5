package space

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/objects"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// Refill puts back what Slim has dropped. A file that the project has since changed, and whose old content nothing
// has, leaves the base too, so that it is no deletion and the next start brings the new one.
func Refill(ctx context.Context, w *store.Workspace) error {
	var d DroppedRecord
	if found, err := store.ReadGob(w, droppedFile, &d); !found {
		return err
	}
	if err := w.Unflushed().Mark(store.CopiesMark); err != nil {
		return err
	}
	for _, r := range w.Repos() {
		if d.Objects && r.GitDir != "" {
			if err := objects.Borrow(ctx, w, r.Project); err != nil {
				return err
			}
		}
	}
	gone, err := refillFiles(ctx, w, d.Files)
	if err != nil {
		return fmt.Errorf("copying the project's files back into the room: %w", err)
	}
	for _, name := range gone {
		_, based := w.Files[name]
		if _, err := w.Host.Stat(name); err != nil && !based && !relpath.IsCovered(d.Folders, name) {
			w.NotRefilled = append(w.NotRefilled, name)
		}
	}
	if err := dropBases(w, gone); err != nil {
		return err
	}
	return w.State.Remove(droppedFile)
}

// refillFiles puts the dropped files back, from the project or else from their bases. It returns those that neither has.
func refillFiles(ctx context.Context, w *store.Workspace, files map[string]droppedCopy) (gone []string, err error) {
	staging, done, err := w.Scratch()
	if err != nil {
		return nil, err
	}
	defer done()
	put := func(name string, create func(temporary string) error) error {
		temporary := rand.Text()
		was := files[name].Room
		if err := create(temporary); err != nil {
			return err
		}
		if err := staging.Chmod(temporary, was.Mode); err != nil {
			return err
		}
		if err := staging.SetMtime(temporary, time.Unix(0, was.Mtime)); err != nil {
			return err
		}
		return staging.Rename(temporary, w.Tree, name)
	}
	for name, file := range files {
		if safefs.LacksPart(w.Tree, name, file.Room.Size) { // the power has failed during an earlier attempt
			_ = w.Tree.Remove(name) // or it stays as it is
		}
	}
	missing := slices.DeleteFunc(xmaps.SortedKeys(files), w.InTree)
	if err := store.WithProgress(ctx, w, "copying", missing, func(name string) error {
		err := put(name, func(temporary string) error {
			c, err := content.Copy(w.Host, name, staging, temporary)
			if err == nil && !files[name].matches(c, w.Files[name]) {
				err = errors.Join(content.ErrUnstable, staging.Remove(temporary))
			}
			return err
		})
		if scan.IsSkippable(err) {
			return nil
		}
		return err
	}); err != nil {
		return nil, err
	}
	missing = slices.DeleteFunc(missing, w.InTree)
	var bases []content.Digest
	for _, name := range missing {
		bases = append(bases, w.Files[name].File())
	}
	if err := w.Contents().Fetch(ctx, bases...); err != nil {
		return nil, err
	}
	for _, name := range missing {
		base := w.Files[name].File()
		if base.Kind == content.Absent || !w.Contents().Has(base) {
			gone = append(gone, name)
			continue
		}
		extract := func(temporary string) error {
			return w.Contents().ExtractAndFlush(base, base.Kind.Mode(), staging, temporary)
		}
		if err := put(name, extract); err != nil {
			return nil, err
		}
	}
	return gone, w.Tree.Flush(xmaps.SortedKeys(files)...)
}

// matches reports whether a new copy of the project's file is what was dropped.
func (d droppedCopy) matches(c content.Copied, e store.Entry) bool {
	return c.Digest == d.Content || e.Assumed && c.Original == e.Host
}

// dropBases takes files out of the manifest, and out of the listings of their ignored folders.
func dropBases(w *store.Workspace, names []string) error {
	if len(names) == 0 {
		return nil
	}
	for _, name := range names {
		delete(w.Files, name)
	}
	if err := changes.TakeFromListings(w, names, func(string, store.Entry) {}); err != nil {
		return err
	}
	return w.Checkpoint()
}

// NotRefilled lists the ignored files that a recovered room lacks: they were copies of the project's, which has since deleted them.
func NotRefilled(w *store.Workspace) []string { return w.NotRefilled }
