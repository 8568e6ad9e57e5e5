package workspace

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"time"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/safefs"
)

// A direct room's tree follows only the files that a plain diff shows. For the others, the end of each run
// notes in touchedFile what it has written, and a review collects those that it needs.
const touchedFile = "touched"

// A touch is an ignored file as a direct run left it.
type touch struct {
	Info safefs.Info
	Top  string // the outermost ignored path on the way to it
	New  bool   // a run made it, or moved it here from a path that diff shows
	// InOlder says that Top is a folder from before that run. Nothing lists those, so the file may have replaced one of the user's.
	InOlder bool
}

// readTouched gives nothing for a damaged file, since the files that it lists are safe in the project.
func (w *Workspace) readTouched() map[string]touch {
	touched := map[string]touch{}
	if _, err := readGob(w, touchedFile, &touched); err != nil {
		clear(touched)
	}
	return touched
}

// noteTouched records the ignored files that the run has written or moved, given a listing of all of the project.
func (w *Workspace) noteTouched(all *listing, project *roomScan, until int64) error {
	touched := w.readTouched()
	earlier := len(touched)
	wasMoved := w.movedTest(all)
	for name, it := range all.items {
		written, moved := after(it.Ctime, w.Since) && it.Ctime < until, wasMoved(name, it)
		if !kindOf(it.Mode).isFile() || !written && !moved || covered(project.workTrees, name) || covered(w.Hidden, name) {
			continue
		}
		top := cmp.Or(project.bulkAbove(name), name)
		if !project.unwatched(top) || !moved && inCache(all, name, top) {
			continue
		}
		born := cmp.Or(w.host.Born(name), it.Mtime)
		t := touch{Info: it.Info, Top: top, New: touched[name].New || moved || after(born, w.Since), InOlder: touched[name].InOlder}
		if !touched[name].New {
			t.InOlder = top != name && !after(w.host.Born(top), w.Since)
		}
		touched[name] = t
	}
	maps.DeleteFunc(touched, func(name string, t touch) bool { return all.items[name].Info != t.Info })
	if earlier+len(touched) == 0 {
		return nil
	}
	return writeGob(w, touchedFile, touched)
}

// movedTest gives a function that reports whether a file is one that the listing lacks at its old path. It goes by the
// inode. A file that was written just before the run has none on record, and goes by its size and last write.
func (w *Workspace) movedTest(all *listing) func(name string, it item) bool {
	inodes, recent := map[uint64]bool{}, map[int64]bool{}
	for name, e := range w.Files {
		if _, present := all.items[name]; !e.watched() || present {
			continue
		} else if e.Host.Inode != 0 {
			inodes[e.Host.Inode] = true
		} else {
			recent[e.Base.Size] = true
		}
	}
	return func(name string, it item) bool {
		_, based := w.Files[name]
		return inodes[it.Inode] || !based && recent[it.Size] && after(it.Mtime, w.Since-int64(time.Second)) && !after(it.Mtime, w.Since)
	}
}

// inCache reports whether a folder between top and a listed file is a cache.
func inCache(l *listing, name, top string) bool {
	for dir := parent(name); dir != "." && hostpath.Within(dir, top); dir = parent(dir) {
		for _, marker := range cacheMarkers {
			if _, marked := l.items[dir+"/"+marker]; marked {
				return true
			}
		}
	}
	return hasPart(parent(name), cacheFolders)
}

// ignoredInProject lists the ignored files that are still as a direct run left them, and are not accepted.
func (w directMode) ignoredInProject(l *roomScan) ([]ignoredFile, error) {
	touched := w.readTouched()
	var work []ignoredFile
	listings := map[string]map[string]entry{}
	for _, name := range sortedKeys(touched) {
		t := touched[name]
		if info, _ := w.host.Stat(name); info != t.Info || w.Files[name].watched() || l.tracked()[name] || LooksSecret(w.host, name, false) {
			continue
		}
		if _, known := listings[t.Top]; !known {
			listed, err := w.listedAbove(t.Top)
			if err != nil {
				return nil, err
			}
			listings[t.Top] = listed
		}
		base := cmp.Or(w.Files[name], listings[t.Top][name])
		if same, _, _ := holds(w.host, name, base.Base, base.Host); !same {
			work = append(work, ignoredFile{name, t.Top, t.Info, originOf(name, t.Top)})
		}
	}
	return work, nil
}

// baseIgnored brings ignored files of the project's into a direct room's tree. It returns those whose earlier state is known.
func (w directMode) baseIgnored(_ context.Context, c *Changes, names []string) ([]string, error) {
	touched := w.readTouched()
	staging, done, err := w.scratch()
	if err != nil {
		return nil, err
	}
	defer done()
	var collected []string
	for _, name := range names {
		base := w.Files[name].file()
		if base.Kind == absent && !touched[name].New {
			c.Skipped = append(c.Skipped, Skip{name, "it is in an ignored folder, whose earlier content a direct room does not record"})
			continue
		}
		if touched[name].Info.Size > maxChange {
			c.Skipped = append(c.Skipped, skipFor(name, errLarge))
			continue
		}
		if err := w.keepBase(w.tree, name, base); err != nil && !passable(err) {
			return nil, err
		}
		switch _, err := w.collectFile(staging, name); {
		case err == nil:
			collected = append(collected, name)
		case passable(err) || errors.Is(err, errIsFolder):
			c.Skipped = append(c.Skipped, skipFor(name, err))
		default:
			return nil, err
		}
	}
	return collected, nil
}

// baseIgnoredBelow does nothing, because a direct room does not record what its ignored folders held.
func (directMode) baseIgnoredBelow(context.Context, string) error { return nil }
