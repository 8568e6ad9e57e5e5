package workspace

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/agent-room/room/internal/safefs"
)

// A removed room is kept without its copies of the project's files, if those take much space. droppedFile
// lists them from before the first is deleted until the last is back, and Open puts them back.
const droppedFile = "dropped"

// cheapCopies is how many bytes of copies are not worth dropping.
const cheapCopies = 16 << 20

type dropped struct {
	Files   map[string]droppedCopy
	Folders map[string]bool // the ignored folders that held nothing but copies
	Objects bool            // some of the borrowed objects are gone too
}

// A droppedCopy comes back only with the content that it had. The room chooses its files' sizes and times, so to go
// by those would hand it any file of the project's whose size and time it can guess.
type droppedCopy struct {
	Room    safefs.Info
	Content content
}

// Remains names what a removed room has that is nowhere else.
type Remains struct {
	Ignored   []string // files and folders with work that git ignores
	Replaced  bool     // files of the user's that apply replaced or deleted
	Snapshots int
	Disk      bool // a virtual machine's
}

// Slim deletes what the project can give back, and says what else there is. The workspace must then be closed.
func (w *Workspace) Slim(ctx context.Context) (Remains, error) {
	snapshots, err := w.Snapshots()
	if err != nil {
		return Remains{}, err
	}
	remains := Remains{Replaced: w.Replaced() != "", Snapshots: len(snapshots), Disk: w.hasMachine(machineDir)}
	if aside, _ := w.state.Glance(asideDir); len(aside) > 0 {
		remains.Ignored = append(remains.Ignored, "folders that were set aside")
	}
	copies, err := w.findCopies(ctx, &remains)
	if err != nil {
		return remains, err
	}
	objects, cost := w.spareObjects(ctx)
	for _, file := range copies.Files {
		cost += file.Room.Size
	}
	cost += w.repackedBytes()
	if err := errors.Join(w.state.RemoveAll(scratchDir), w.state.RemoveAll(mountsDir)); err != nil || cost <= cheapCopies {
		return remains, err
	}
	copies.Objects = len(objects) > 0
	if err := writeGob(w, droppedFile, copies); err != nil {
		return remains, err
	}
	for _, name := range objects {
		_ = w.state.Remove(name) // one that stays only takes space
	}
	err = inParallel(ctx, sortedKeys(copies.Files), func(name string) error {
		_ = w.tree.Remove(name) // likewise
		return nil
	})
	return remains, errors.Join(err, w.shelveViews())
}

// findCopies lists the tree's files that the project or its history has too, and notes the other ignored ones in remains.
func (w *Workspace) findCopies(ctx context.Context, remains *Remains) (dropped, error) {
	copies := dropped{Files: map[string]droppedCopy{}, Folders: map[string]bool{}}
	top, err := w.scanAsRoom(ctx, w.tree)
	if err != nil {
		return copies, err
	}
	for _, name := range sortedKeys(top.items) {
		if top.entered[name] {
			continue
		}
		files := map[string]item{name: top.items[name]}
		if top.items[name].Mode.IsDir() {
			below, err := scanAll(ctx, w.tree, name)
			if err != nil {
				return copies, err
			}
			files = below.items
		}
		onlyCopies := true
		var mu sync.Mutex
		if err := inParallel(ctx, sortedKeys(files), func(file string) error {
			info := files[file].Info
			if !kindOf(info.Mode).isFile() {
				return nil
			}
			held, isCopy := w.copyOfProject(file, info)
			mu.Lock()
			defer mu.Unlock()
			onlyCopies = onlyCopies && isCopy
			if isCopy && info.Mode.IsRegular() && !w.traits.Sparse {
				copies.Files[file] = droppedCopy{info, held}
			}
			return nil
		}); err != nil {
			return copies, err
		}
		switch {
		case !onlyCopies && top.unwatched(name):
			remains.Ignored = append(remains.Ignored, name)
		case onlyCopies && w.Files[name].isBulk():
			copies.Folders[name] = true
		}
	}
	return copies, nil
}

// copyOfProject reports whether a file of the tree can be had again, and if so gives what it holds.
func (w *Workspace) copyOfProject(name string, room safefs.Info) (held content, isCopy bool) {
	if e := w.Files[name]; e.Base.Kind.isFile() {
		if same, _, _ := holds(w.tree, name, e.Base, e.Room); !same {
			return held, false
		} else if e.InGit || w.has(e.Base) {
			return e.Base, true
		}
		isCopy, _, _ = holds(w.host, name, e.Base, e.Host)
		return e.Base, isCopy
	}
	if project, _ := w.host.Stat(name); kindOf(project.Mode) != kindOf(room.Mode) || project.Size != room.Size {
		return held, false
	}
	held, _, err := read(w.tree, name)
	isCopy, _, _ = holds(w.host, name, held, noInfo)
	return held, isCopy && err == nil
}

// refill puts back what Slim has dropped. A file that the project has since changed, and whose old content nothing
// has, leaves the base too, so that it is no deletion and the next start brings the new one.
func (w *Workspace) refill(ctx context.Context) error {
	var d dropped
	if found, err := readGob(w, droppedFile, &d); !found {
		return err
	}
	if err := w.markUnflushed(copiesMark); err != nil {
		return err
	}
	for _, r := range w.repos() {
		if d.Objects && r.gitDir != "" {
			if err := w.borrowObjects(ctx, r.Project); err != nil {
				return err
			}
		}
	}
	gone, err := w.refillFiles(ctx, d.Files)
	if err != nil {
		return fmt.Errorf("copying the project's files back into the room: %w", err)
	}
	for _, name := range gone {
		_, based := w.Files[name]
		if _, err := w.host.Stat(name); err != nil && !based && !covered(d.Folders, name) {
			w.notRefilled = append(w.notRefilled, name)
		}
	}
	if err := w.dropBases(gone); err != nil {
		return err
	}
	return w.state.Remove(droppedFile)
}

// dropBases takes files out of the manifest, and out of the listings of their ignored folders.
func (w *Workspace) dropBases(names []string) error {
	if len(names) == 0 {
		return nil
	}
	for _, name := range names {
		delete(w.Files, name)
	}
	if err := w.takeFromListings(names, func(string, entry) {}); err != nil {
		return err
	}
	return w.write()
}

// NotRefilled lists the ignored files that a recovered room lacks: they were copies of the project's, which has since deleted them.
func (w *Workspace) NotRefilled() []string { return w.notRefilled }

// refillFiles returns the files that could not be had again.
func (w *Workspace) refillFiles(ctx context.Context, files map[string]droppedCopy) (gone []string, err error) {
	staging, done, err := w.scratch()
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
		return staging.Rename(temporary, w.tree, name)
	}
	for name, file := range files {
		if w.tree.LacksPart(name, file.Room.Size) { // the power has failed during an earlier attempt
			_ = w.tree.Remove(name) // or it stays as it is
		}
	}
	missing := slices.DeleteFunc(sortedKeys(files), w.inTree)
	if err := withProgress(ctx, w, "copying", missing, func(name string) error {
		err := put(name, func(temporary string) error {
			c, err := duplicate(w.host, name, staging, temporary)
			if err == nil && !files[name].matches(c, w.Files[name]) {
				err = errors.Join(errUnstable, staging.Remove(temporary))
			}
			return err
		})
		if passable(err) {
			return nil
		}
		return err
	}); err != nil {
		return nil, err
	}
	missing = slices.DeleteFunc(missing, w.inTree)
	var bases []content
	for _, name := range missing {
		bases = append(bases, w.Files[name].file())
	}
	if err := w.fetch(ctx, bases...); err != nil {
		return nil, err
	}
	for _, name := range missing {
		if base := w.Files[name].file(); base.Kind == absent || !w.has(base) {
			gone = append(gone, name)
		} else if err := put(name, func(temporary string) error { return w.unstore(base, base.Kind.mode(), staging, temporary) }); err != nil {
			return nil, err
		}
	}
	return gone, w.tree.Flush(sortedKeys(files)...)
}

// matches reports whether a new copy of the project's file is what was dropped.
func (d droppedCopy) matches(c copied, e entry) bool {
	return c.content == d.Content || e.Assumed && c.original == e.Host
}

// Replaced gives the folder with the user's files that applies have replaced, or "" if there are none.
func (w *Workspace) Replaced() string {
	if sets, _ := w.state.Glance(replacedDir); len(sets) == 0 {
		return ""
	}
	return w.path(replacedDir)
}
