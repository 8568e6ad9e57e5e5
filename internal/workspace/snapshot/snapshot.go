package snapshot

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/statefile"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// A Snapshot describes a saved state of a room's tree.
type Snapshot struct {
	Label     string      `json:"label"`
	Created   time.Time   `json:"created"`
	Changes   int         `json:"changes"`
	Committed bool        `json:"-"`
	Skipped   []scan.Skip `json:"skipped"` // what it does not hold
}

func (s Snapshot) ID() string { return fmt.Sprint(s.Created.UnixNano()) }

type Listing struct {
	Snapshot
	Items   map[string]listedItem
	Changed map[string]ListedChange
	Bases   []content.Digest // those that the manifest needs stored
	Lower   string           // the folder with its lent bulks, if it has any
}

type listedItem struct {
	Info    safefs.Info
	Settled bool // while the file looks like Info, it holds Content
	Content content.Digest
	Opaque  bool
}

type ListedChange struct{ From, To content.Digest }

func snapshotFile(label, name string) string { return store.SnapshotsDir + "/" + label + "/" + name }

// List lists the room's snapshots, oldest first.
func List(w *store.Workspace) ([]Snapshot, error) {
	entries, _ := w.State.Glance(store.SnapshotsDir) // there may be none
	list := []Snapshot{}
	for _, e := range entries {
		var s Snapshot
		if e.Name[0] == '.' {
			continue
		} else if found, err := store.ReadGob(w, snapshotFile(e.Name, store.SnapshotAboutFile), &s); err != nil {
			return nil, err
		} else if found {
			s.Skipped = append([]scan.Skip{}, s.Skipped...)
			list = append(list, s)
		}
	}
	slices.SortFunc(list, func(a, b Snapshot) int { return a.Created.Compare(b.Created) })
	return list, nil
}

func Read(w *store.Workspace, label string) (*Listing, error) {
	s := &Listing{}
	found, err := store.ReadGob(w, snapshotFile(label, store.SnapshotListFile), s)
	if err == nil && !found {
		err = fmt.Errorf("%s has no snapshot %s; %s lists them", w.Config.Name, label, w.Command("snapshot", "--list"))
	}
	return s, err
}

// newest gives the latest snapshot, whose listing saves reading most files again, or an empty one.
func newest(w *store.Workspace) *Listing {
	if list, _ := List(w); len(list) > 0 {
		if s, err := Read(w, list[len(list)-1].Label); err == nil {
			return s
		}
	}
	return &Listing{}
}

// FreeLabel gives the prefix with a number above all that it has had and still has.
func FreeLabel(w *store.Workspace, prefix string) string {
	list, _ := List(w) // if they cannot be read, taking one fails
	last := 0
	for _, s := range list {
		var n int
		if _, err := fmt.Sscanf(s.Label, prefix+"%d", &n); err == nil && s.Label == fmt.Sprint(prefix, n) && n < 1e9 {
			last = max(last, n)
		}
	}
	return fmt.Sprint(prefix, last+1)
}

// Take saves the room's tree, with its .git and ignored files. With no label, it takes the next number.
func Take(ctx context.Context, w *store.Workspace, label string) (Snapshot, error) {
	if label == "" {
		label = FreeLabel(w, "")
	}
	if _, err := w.State.Stat(store.SnapshotsDir + "/" + label); err == nil {
		return Snapshot{}, store.Findingf("%s already has a snapshot %s; choose another label, or remove it with %s", w.Config.Name, label, w.Command("snapshot", "--rm", label))
	}
	s, err := Save(ctx, w, label, false)
	if err != nil {
		return Snapshot{}, store.WithRetryAdvice(w, "snapshot", err)
	}
	return s.Snapshot, nil
}

// Save counts, with undone, the changes of a direct room that have just been taken out of the project.
func Save(ctx context.Context, w *store.Workspace, label string, undone bool) (*Listing, error) {
	changes, err := changes.List(ctx, w)
	if undone {
		changes.Files = append(changes.Files, changes.Agreed...)
	}
	s := &Listing{Snapshot: Snapshot{Label: label, Created: time.Now(), Changes: len(changes.Files), Committed: changes.Committed}}
	w.Line = append(w.Line, s.ID())
	if err = errors.Join(err, w.State.MkdirAll(store.SnapshotContentsDir), w.Checkpoint()); err != nil {
		return nil, err
	}
	for _, r := range w.Repos() {
		head, refs, _ := history.RoomRefs(ctx, w, r)
		s.Committed = s.Committed || len(r.StrandedRefs(head, refs)) > 0
	}
	if err := saveTree(ctx, w, s); err != nil {
		return nil, err
	}
	s.Changed = map[string]ListedChange{}
	for _, c := range changes.Files {
		s.Changed[c.Path] = ListedChange{w.Files[c.Path].File(), store.Entry{Base: s.Items[c.Path].Content}.File()}
	}
	bases := w.Mode.NeededContents()
	for _, e := range w.Files {
		if !e.InGit {
			bases = append(bases, e.Base)
		}
	}
	for _, base := range bases {
		if base.Kind.IsFile() && w.Contents().Has(base) {
			if s.Bases = append(s.Bases, base); !shareWithSnapshots(w, base) {
				return nil, fmt.Errorf("cannot link files in %s", w.Dir)
			}
		}
	}
	if s.Lower, err = freezeLower(ctx, w, newest(w).Lower); err != nil {
		return nil, err
	}
	const unfinished = ".new"
	if err = w.State.RemoveAll(store.SnapshotsDir + "/" + unfinished); w.Config.MachineInUse {
		s.Skipped = append(s.Skipped, unsavedMachine)
	} else if err == nil && !w.MovingMachine {
		err = copyMachine(ctx, w, MachineDir, w.State, snapshotFile(unfinished, MachineDir))
	}
	if err == nil {
		err = saveWorkTrees(ctx, w, s, unfinished)
	}
	if err != nil {
		return nil, errors.Join(err, w.State.RemoveAll(store.SnapshotsDir+"/"+unfinished))
	}
	if err := errors.Join(
		store.WriteGob(w, snapshotFile(unfinished, store.SnapshotListFile), s), store.WriteGob(w, snapshotFile(unfinished, store.SnapshotAboutFile), s.Snapshot),
		w.State.Link(store.ManifestFile, w.State, snapshotFile(unfinished, store.ManifestFile)),
		replaceByLinks(ctx, w, store.DepListingsDir, snapshotFile(unfinished, store.DepListingsDir)),
	); err != nil {
		return nil, err
	}
	if err := flushKept(w, s.contents()); err != nil {
		return nil, err
	}
	return s, errors.Join(w.State.Rename(store.SnapshotsDir+"/"+unfinished, w.State, store.SnapshotsDir+"/"+label), w.State.Flush(store.SnapshotsDir))
}

// shareWithSnapshots reports whether keptDir has a content, once it has linked it from the store if it can.
func shareWithSnapshots(w *store.Workspace, c content.Digest) bool {
	_, err := w.State.Stat(store.SnapshotContentsDir + "/" + c.ID())
	return err == nil || w.State.Link(store.ContentPath(c), w.State, store.SnapshotContentsDir+"/"+c.ID()) == nil
}

func saveTree(ctx context.Context, w *store.Workspace, s *Listing) error {
	l, err := scan.ListAll(ctx, w.Tree, ".")
	if err != nil {
		return err
	}
	var mu sync.Mutex
	earlier := newest(w).Items
	s.Items = make(map[string]listedItem, len(l.Items))
	err = store.WithProgress(ctx, w, "saving", xmaps.SortedKeys(l.Items), func(name string) error {
		saved, err := saveItem(w, name, l.Items[name].Info, earlier[name])
		mu.Lock()
		defer mu.Unlock()
		switch {
		case err == nil && (saved.Content.Kind != content.Special || saved.Info.Whiteout()):
			s.Items[name] = saved
		case err == nil || safefs.Absent(err): // a socket or FIFO, or gone by now
		case scan.IsSkippable(err):
			l.Unread[name] = err
		default:
			return err
		}
		return nil
	})
	s.Skipped = l.Skips()
	return err
}

func saveItem(w *store.Workspace, name string, info safefs.Info, earlier listedItem) (listedItem, error) {
	saved, e := listedItem{Info: info, Settled: info.Settled(), Content: content.Digest{Kind: content.KindOf(info.Mode)}}, w.Files[name]
	switch {
	case !saved.Content.Kind.IsFile():
		saved.Opaque = info.Mode.IsDir() && w.Layered() && w.Tree.Opaque(name)
		return saved, nil
	case earlier.Settled && earlier.Info == info:
		return earlier, nil
	}
	if same, now, _ := content.Matches(w.Tree, name, e.Base, e.Room); same && now == info && (e.InGit || shareWithSnapshots(w, e.Base)) {
		saved.Content = e.Base
		return saved, nil
	}
	src, err := content.Open(w.Tree, name)
	if err != nil {
		return saved, err
	}
	defer src.Close()
	saved.Info, saved.Settled = src.Info, src.Settled()
	saved.Content, err = w.Contents().CopyInto(src, store.SnapshotContentsDir)
	return saved, err
}

// Remove removes one, and the contents that no other needs.
func Remove(w *store.Workspace, label string) error {
	if _, err := w.State.Stat(store.SnapshotsDir + "/" + label); err != nil {
		_, err = Read(w, label)
		return err
	}
	if _, err := List(w); errors.Is(err, statefile.ErrNewer) { // one that is only damaged can be removed
		return err
	}
	const doomed = store.SnapshotsDir + "/.old"
	if err := errors.Join(w.State.RemoveAll(doomed), w.State.Rename(store.SnapshotsDir+"/"+label, w.State, doomed)); err != nil {
		return err
	}
	list, err := List(w)
	if err != nil {
		return err
	}
	contents, folders := map[string]bool{}, map[string]bool{path.Base(store.SnapshotContentsDir): true}
	if len(list) > 0 {
		shifts, err := readApplyLog(w, list[0].Created)
		if folders[path.Base(applyLogFile)] = true; err != nil {
			return err
		}
		for _, s := range shifts {
			contents[s.From.ID()], contents[s.To.ID()] = true, true
		}
	}
	for _, about := range list {
		s, err := Read(w, about.Label)
		if err != nil {
			return err
		}
		for _, it := range s.Items {
			contents[it.Content.ID()] = true
		}
		for _, c := range s.Bases {
			contents[c.ID()] = true
		}
		if folders[s.Label] = true; s.Lower != "" {
			folders[path.Base(s.Lower)] = true
			folders[copiedMark(path.Base(s.Lower))] = true
		}
	}
	return errors.Join(w.RemoveAllBut(store.SnapshotContentsDir, contents), w.RemoveAllBut(store.SnapshotsDir, folders))
}

// contents lists those that a snapshot needs.
func (s *Listing) contents() []content.Digest {
	contents := slices.Clone(s.Bases)
	for _, it := range s.Items {
		contents = append(contents, it.Content)
	}
	return contents
}

// flushKept flushes those of the contents that snapshots hold themselves.
func flushKept(w *store.Workspace, contents []content.Digest) error {
	needed := map[string]bool{}
	for _, c := range contents {
		needed[c.ID()] = true
	}
	kept, err := w.State.Glance(store.SnapshotContentsDir)
	var names []string
	for _, e := range kept {
		if needed[e.Name] {
			names = append(names, store.SnapshotContentsDir+"/"+e.Name)
		}
	}
	return errors.Join(err, w.State.Flush(names...))
}
