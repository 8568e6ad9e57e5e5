package direct

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"time"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// A direct room's tree follows only the files that a plain diff shows. For the others, the end of each run
// notes in touchedFile what it has written, and a review collects those that it needs.
const touchedFile = "touched"

// A TouchRecord is an ignored file as a direct run left it.
type TouchRecord struct {
	Info safefs.Info
	Top  string // the outermost ignored path on the way to it
	New  bool   // a run made it, or moved it here from a path that diff shows
	// InOlder says that Top is a folder from before that run. Nothing lists those, so the file may have replaced one of the user's.
	InOlder bool
}

// readTouched gives nothing for a damaged file, since the files that it lists are safe in the project.
func readTouched(w *store.Workspace) map[string]TouchRecord {
	touched := map[string]TouchRecord{}
	if _, err := store.ReadGob(w, touchedFile, &touched); err != nil {
		clear(touched)
	}
	return touched
}

// noteTouched records the ignored files that the run has written or moved, given a listing of all of the project.
func noteTouched(w *store.Workspace, all *scan.Listing, project *changes.RoomScan, until int64) error {
	touched := readTouched(w)
	earlier := len(touched)
	wasMoved := movedTest(w, all)
	for name, it := range all.Items {
		written := scan.TimeAfter(it.Ctime, w.Since) && it.Ctime < until
		moved := wasMoved(name, it)
		if !content.KindOf(it.Mode).IsFile() || !written && !moved {
			continue
		}
		if relpath.IsCovered(project.WorkTrees, name) || relpath.IsCovered(w.Hidden, name) {
			continue
		}
		top := cmp.Or(project.DepFolderAbove(name), name)
		if !project.Unwatched(top) || !moved && inCache(all, name, top) {
			continue
		}
		born := cmp.Or(w.Host.Born(name), it.Mtime)
		t := touched[name]
		t.Info = it.Info
		t.Top = top
		if !t.New {
			t.New = moved || scan.TimeAfter(born, w.Since)
			t.InOlder = top != name && !scan.TimeAfter(w.Host.Born(top), w.Since)
		}
		touched[name] = t
	}
	maps.DeleteFunc(touched, func(name string, t TouchRecord) bool { return all.Items[name].Info != t.Info })
	if earlier+len(touched) == 0 {
		return nil
	}
	return store.WriteGob(w, touchedFile, touched)
}

// movedTest gives a function that reports whether a file is one that the listing lacks at its old path. It goes by the
// inode. A file that was written just before the run has none on record, and goes by its size and last write.
func movedTest(w *store.Workspace, all *scan.Listing) func(name string, it scan.Item) bool {
	inodes := map[uint64]bool{}
	recent := map[int64]bool{}
	for name, e := range w.Files {
		if _, present := all.Items[name]; !e.Watched() || present {
			continue
		}
		if e.Host.Inode != 0 {
			inodes[e.Host.Inode] = true
		} else {
			recent[e.Base.Size] = true
		}
	}
	return func(name string, it scan.Item) bool {
		_, based := w.Files[name]
		justBefore := scan.TimeAfter(it.Mtime, w.Since-int64(time.Second)) && !scan.TimeAfter(it.Mtime, w.Since)
		return inodes[it.Inode] || !based && recent[it.Size] && justBefore
	}
}

// inCache reports whether a folder between top and a listed file is a cache.
func inCache(l *scan.Listing, name, top string) bool {
	for dir := relpath.Parent(name); dir != "." && hostpath.Within(dir, top); dir = relpath.Parent(dir) {
		for _, marker := range changes.CacheMarkers {
			if _, marked := l.Items[dir+"/"+marker]; marked {
				return true
			}
		}
	}
	return relpath.HasPart(relpath.Parent(name), changes.CacheFolders)
}

// IgnoredInProject lists the ignored files that are still as a direct run left them, and are not accepted.
func (w Mode) IgnoredInProject(l *changes.RoomScan) ([]changes.IgnoredFile, error) {
	touched := readTouched(w.Workspace)
	var work []changes.IgnoredFile
	listings := map[string]map[string]store.Entry{}
	for _, name := range xmaps.SortedKeys(touched) {
		t := touched[name]
		info, _ := w.Host.Stat(name)
		if info != t.Info || w.Files[name].Watched() || l.Tracked()[name] || scan.LooksSecret(w.Host, name, false) {
			continue
		}
		if _, known := listings[t.Top]; !known {
			listed, err := changes.DepListingAbove(w.Workspace, t.Top)
			if err != nil {
				return nil, err
			}
			listings[t.Top] = listed
		}
		base := cmp.Or(w.Files[name], listings[t.Top][name])
		if same, _, _ := content.Matches(w.Host, name, base.Base, base.Host); !same {
			work = append(work, changes.IgnoredFile{Name: name, Top: t.Top, Info: t.Info, Origin: changes.OriginOf(name, t.Top)})
		}
	}
	return work, nil
}

// FindIgnoredBases brings ignored files of the project's into a direct room's tree. It returns those whose earlier state is known.
func (w Mode) FindIgnoredBases(_ context.Context, c *changes.Set, names []string) ([]string, error) {
	touched := readTouched(w.Workspace)
	staging, done, err := w.Scratch()
	if err != nil {
		return nil, err
	}
	defer done()
	var collected []string
	for _, name := range names {
		base := w.Files[name].File()
		if base.Kind == content.Absent && !touched[name].New {
			const reason = "it is in an ignored folder, whose earlier content a direct room does not record"
			c.Skipped = append(c.Skipped, scan.Skip{Path: name, Reason: reason})
			continue
		}
		if touched[name].Info.Size > content.MaxChangeSize {
			c.Skipped = append(c.Skipped, scan.SkipFor(name, content.ErrTooLarge))
			continue
		}
		if err := w.Contents().AddBase(w.Tree, name, base); err != nil && !scan.IsSkippable(err) {
			return nil, err
		}
		switch _, err := collectFile(w.Workspace, staging, name); {
		case err == nil:
			collected = append(collected, name)
		case scan.IsSkippable(err) || errors.Is(err, content.ErrIsFolder):
			c.Skipped = append(c.Skipped, scan.SkipFor(name, err))
		default:
			return nil, err
		}
	}
	return collected, nil
}

// FindIgnoredBasesBelow does nothing, because a direct room does not record what its ignored folders held.
func (Mode) FindIgnoredBasesBelow(context.Context, string) error { return nil }
