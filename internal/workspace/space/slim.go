package space

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/agent-room/room/internal/parallel"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/deps"
	"github.com/agent-room/room/internal/workspace/objects"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/snapshot"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// A removed room is kept without its copies of the project's files, if those take much space. droppedFile
// lists them from before the first is deleted until the last is back, and Open puts them back.
const droppedFile = "dropped"

// cheapCopies is how many bytes of copies are not worth dropping.
const cheapCopies = 16 << 20

type DroppedRecord struct {
	Files   map[string]droppedCopy
	Folders map[string]bool // the ignored folders that held nothing but copies
	Objects bool            // some of the borrowed objects are gone too
}

// A droppedCopy comes back only with the content that it had. The room chooses its files' sizes and times, so to go
// by those would hand it any file of the project's whose size and time it can guess.
type droppedCopy struct {
	Room    safefs.Info
	Content content.Digest
}

// Remains names what a removed room has that is nowhere else.
type Remains struct {
	Ignored   []string // files and folders with work that git ignores
	Replaced  bool     // files of the user's that apply replaced or deleted
	Snapshots int
	Disk      bool // a virtual machine's
}

// Slim deletes what the project can give back, and says what else there is. The workspace must then be closed.
func Slim(ctx context.Context, w *store.Workspace) (Remains, error) {
	snapshots, err := snapshot.List(w)
	if err != nil {
		return Remains{}, err
	}
	remains := Remains{Replaced: ReplacedPath(w) != "", Snapshots: len(snapshots), Disk: snapshot.HasMachine(w, snapshot.MachineDir)}
	if aside, _ := w.State.Glance(deps.AsideDir); len(aside) > 0 {
		remains.Ignored = append(remains.Ignored, "folders that were set aside")
	}
	copies, err := findCopies(ctx, w, &remains)
	if err != nil {
		return remains, err
	}
	spare, cost := spareObjects(ctx, w)
	for _, file := range copies.Files {
		cost += file.Room.Size
	}
	cost += objects.RepackedBytes(w)
	if err := errors.Join(w.State.RemoveAll(store.ScratchDir), w.State.RemoveAll(store.MountsDir)); err != nil || cost <= cheapCopies {
		return remains, err
	}
	copies.Objects = len(spare) > 0
	if err := store.WriteGob(w, droppedFile, copies); err != nil {
		return remains, err
	}
	for _, name := range spare {
		_ = w.State.Remove(name) // one that stays only takes space
	}
	err = parallel.Each(ctx, xmaps.SortedKeys(copies.Files), func(name string) error {
		_ = w.Tree.Remove(name) // likewise
		return nil
	})
	return remains, errors.Join(err, objects.EmptyViews(w))
}

// findCopies lists the tree's files that the project or its history has too, and notes the other ignored ones in remains.
func findCopies(ctx context.Context, w *store.Workspace, remains *Remains) (DroppedRecord, error) {
	copies := DroppedRecord{Files: map[string]droppedCopy{}, Folders: map[string]bool{}}
	top, err := changes.ScanAsRoom(ctx, w, w.Tree)
	if err != nil {
		return copies, err
	}
	for _, name := range xmaps.SortedKeys(top.Items) {
		if top.Entered[name] {
			continue
		}
		files := map[string]scan.Item{name: top.Items[name]}
		if top.Items[name].Mode.IsDir() {
			below, err := scan.ListAll(ctx, w.Tree, name)
			if err != nil {
				return copies, err
			}
			files = below.Items
		}
		onlyCopies := true
		var mu sync.Mutex
		if err := parallel.Each(ctx, xmaps.SortedKeys(files), func(file string) error {
			info := files[file].Info
			if !content.KindOf(info.Mode).IsFile() {
				return nil
			}
			held, isCopy := copyOfProject(w, file, info)
			mu.Lock()
			defer mu.Unlock()
			onlyCopies = onlyCopies && isCopy
			if isCopy && info.Mode.IsRegular() && !w.Traits.Sparse {
				copies.Files[file] = droppedCopy{info, held}
			}
			return nil
		}); err != nil {
			return copies, err
		}
		switch {
		case !onlyCopies && top.Unwatched(name):
			remains.Ignored = append(remains.Ignored, name)
		case onlyCopies && w.Files[name].IsDepFolder():
			copies.Folders[name] = true
		}
	}
	return copies, nil
}

// copyOfProject reports whether a file of the tree can be had again, and if so gives what it holds.
func copyOfProject(w *store.Workspace, name string, room safefs.Info) (held content.Digest, isCopy bool) {
	if e := w.Files[name]; e.Base.Kind.IsFile() {
		if same, _, _ := content.Matches(w.Tree, name, e.Base, e.Room); !same {
			return held, false
		} else if e.InGit || w.Contents().Has(e.Base) {
			return e.Base, true
		}
		isCopy, _, _ = content.Matches(w.Host, name, e.Base, e.Host)
		return e.Base, isCopy
	}
	if project, _ := w.Host.Stat(name); content.KindOf(project.Mode) != content.KindOf(room.Mode) || project.Size != room.Size {
		return held, false
	}
	held, _, err := content.Read(w.Tree, name)
	isCopy, _, _ = content.Matches(w.Host, name, held, content.NoInfo)
	return held, isCopy && err == nil
}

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

// refillFiles returns the files that could not be had again.
func refillFiles(ctx context.Context, w *store.Workspace, files map[string]droppedCopy) (gone []string, err error) {
	staging, done, err := w.Scratch()
	if err != nil {
		return nil, err
	}
	defer done()
	put := func(name string, create func(temporary string) error) error {
		temporary, was := rand.Text(), files[name].Room
		if err := create(temporary); err != nil {
			return err
		}
		if err := errors.Join(staging.Chmod(temporary, was.Mode), staging.SetMtime(temporary, time.Unix(0, was.Mtime))); err != nil {
			return err
		}
		return staging.Rename(temporary, w.Tree, name)
	}
	for name, file := range files {
		if w.Tree.LacksPart(name, file.Room.Size) { // the power has failed during an earlier attempt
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
		if base := w.Files[name].File(); base.Kind == content.Absent || !w.Contents().Has(base) {
			gone = append(gone, name)
		} else if err := put(name, func(temporary string) error {
			return w.Contents().ExtractAndFlush(base, base.Kind.Mode(), staging, temporary)
		}); err != nil {
			return nil, err
		}
	}
	return gone, w.Tree.Flush(xmaps.SortedKeys(files)...)
}

// matches reports whether a new copy of the project's file is what was dropped.
func (d droppedCopy) matches(c content.Copied, e store.Entry) bool {
	return c.Digest == d.Content || e.Assumed && c.Original == e.Host
}

// ReplacedPath gives the folder with the user's files that applies have replaced, or "" if there are none.
func ReplacedPath(w *store.Workspace) string {
	if sets, _ := w.State.Glance(store.ReplacedDir); len(sets) == 0 {
		return ""
	}
	return w.Path(store.ReplacedDir)
}
