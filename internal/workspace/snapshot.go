package workspace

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
)

// A snapshot is a folder in snapshotsDir with a listing of the room's tree and a copy of its manifest.
// Contents are shared: each is in git, or once in keptDir. Labels start with a letter or digit, and
// the other names there with a dot.
const (
	snapshotsDir = "snapshots"
	keptDir      = snapshotsDir + "/.kept"
	aboutFile    = "about"
	listFile     = "list"
)

// A Snapshot describes a saved state of a room's tree.
type Snapshot struct {
	Label     string    `json:"label"`
	Created   time.Time `json:"created"`
	Changes   int       `json:"changes"`
	Committed bool      `json:"-"`
	Skipped   []Skip    `json:"skipped"` // what it does not hold
}

func (s Snapshot) id() string { return fmt.Sprint(s.Created.UnixNano()) }

type snapshot struct {
	Snapshot
	Items   map[string]savedItem
	Changed map[string]savedChange
	Bases   []content // those that the manifest needs stored
	Lower   string    // the folder with its lent bulks, if it has any
}

type savedItem struct {
	Info    safefs.Info
	Settled bool // while the file looks like Info, it holds Content
	Content content
	Opaque  bool
}

type savedChange struct{ From, To content }

func snapshotFile(label, name string) string { return snapshotsDir + "/" + label + "/" + name }

// Snapshots lists the room's snapshots, oldest first.
func (w *Workspace) Snapshots() ([]Snapshot, error) {
	entries, _ := w.state.Glance(snapshotsDir) // there may be none
	list := []Snapshot{}
	for _, e := range entries {
		var s Snapshot
		if e.Name[0] == '.' {
			continue
		} else if found, err := readGob(w, snapshotFile(e.Name, aboutFile), &s); err != nil {
			return nil, err
		} else if found {
			s.Skipped = append([]Skip{}, s.Skipped...)
			list = append(list, s)
		}
	}
	slices.SortFunc(list, func(a, b Snapshot) int { return a.Created.Compare(b.Created) })
	return list, nil
}

func (w *Workspace) readSnapshot(label string) (*snapshot, error) {
	s := &snapshot{}
	found, err := readGob(w, snapshotFile(label, listFile), s)
	if err == nil && !found {
		err = fmt.Errorf("%s has no snapshot %s; %s lists them", w.config.Name, label, w.command("snapshot", "--list"))
	}
	return s, err
}

// newest gives the latest snapshot, whose listing saves reading most files again, or an empty one.
func (w *Workspace) newest() *snapshot {
	if list, _ := w.Snapshots(); len(list) > 0 {
		if s, err := w.readSnapshot(list[len(list)-1].Label); err == nil {
			return s
		}
	}
	return &snapshot{}
}

// freeLabel gives the prefix with a number above all that it has had and still has.
func (w *Workspace) freeLabel(prefix string) string {
	list, _ := w.Snapshots() // if they cannot be read, taking one fails
	last := 0
	for _, s := range list {
		var n int
		if _, err := fmt.Sscanf(s.Label, prefix+"%d", &n); err == nil && s.Label == fmt.Sprint(prefix, n) && n < 1e9 {
			last = max(last, n)
		}
	}
	return fmt.Sprint(prefix, last+1)
}

// Snapshot saves the room's tree, with its .git and ignored files. With no label, it takes the next number.
func (w *Workspace) Snapshot(ctx context.Context, label string) (Snapshot, error) {
	if label == "" {
		label = w.freeLabel("")
	}
	if _, err := w.state.Stat(snapshotsDir + "/" + label); err == nil {
		return Snapshot{}, Findingf("%s already has a snapshot %s; choose another label, or remove it with %s", w.config.Name, label, w.command("snapshot", "--rm", label))
	}
	s, err := w.snapshot(ctx, label, false)
	if err != nil {
		return Snapshot{}, w.retry("snapshot", err)
	}
	return s.Snapshot, nil
}

// snapshot counts, with undone, the changes of a direct room that have just been taken out of the project.
func (w *Workspace) snapshot(ctx context.Context, label string, undone bool) (*snapshot, error) {
	changes, err := w.Changes(ctx)
	if undone {
		changes.Files = append(changes.Files, changes.agreed...)
	}
	s := &snapshot{Snapshot: Snapshot{Label: label, Created: time.Now(), Changes: len(changes.Files), Committed: changes.Committed}}
	w.Line = append(w.Line, s.id())
	if err = errors.Join(err, w.state.MkdirAll(keptDir), w.write()); err != nil {
		return nil, err
	}
	for _, r := range w.repos() {
		head, refs, _ := w.roomRefs(ctx, r)
		s.Committed = s.Committed || len(r.stranded(head, refs)) > 0
	}
	if err := w.saveTree(ctx, s); err != nil {
		return nil, err
	}
	s.Changed = map[string]savedChange{}
	for _, c := range changes.Files {
		s.Changed[c.Path] = savedChange{w.Files[c.Path].file(), entry{Base: s.Items[c.Path].Content}.file()}
	}
	bases := w.mode.NeededContents()
	for _, e := range w.Files {
		if !e.InGit {
			bases = append(bases, e.Base)
		}
	}
	for _, base := range bases {
		if base.Kind.isFile() && w.has(base) {
			if s.Bases = append(s.Bases, base); !w.shareWithSnapshots(base) {
				return nil, fmt.Errorf("cannot link files in %s", w.dir)
			}
		}
	}
	if s.Lower, err = w.freezeLower(ctx, w.newest().Lower); err != nil {
		return nil, err
	}
	const unfinished = ".new"
	if err = w.state.RemoveAll(snapshotsDir + "/" + unfinished); w.config.MachineInUse {
		s.Skipped = append(s.Skipped, unsavedMachine)
	} else if err == nil && !w.movingMachine {
		err = w.copyMachine(ctx, machineDir, w.state, snapshotFile(unfinished, machineDir))
	}
	if err == nil {
		err = w.saveWorkTrees(ctx, s, unfinished)
	}
	if err != nil {
		return nil, errors.Join(err, w.state.RemoveAll(snapshotsDir+"/"+unfinished))
	}
	if err := errors.Join(
		writeGob(w, snapshotFile(unfinished, listFile), s), writeGob(w, snapshotFile(unfinished, aboutFile), s.Snapshot),
		w.state.Link(manifestFile, w.state, snapshotFile(unfinished, manifestFile)),
		w.replaceByLinks(ctx, bulksDir, snapshotFile(unfinished, bulksDir)),
	); err != nil {
		return nil, err
	}
	if err := w.flushKept(s.contents()); err != nil {
		return nil, err
	}
	return s, errors.Join(w.state.Rename(snapshotsDir+"/"+unfinished, w.state, snapshotsDir+"/"+label), w.state.Flush(snapshotsDir))
}

// shareWithSnapshots reports whether keptDir has a content, once it has linked it from the store if it can.
func (w *Workspace) shareWithSnapshots(c content) bool {
	_, err := w.state.Stat(keptDir + "/" + c.id())
	return err == nil || w.state.Link(c.stored(), w.state, keptDir+"/"+c.id()) == nil
}

func (w *Workspace) saveTree(ctx context.Context, s *snapshot) error {
	l, err := scanAll(ctx, w.tree, ".")
	if err != nil {
		return err
	}
	var mu sync.Mutex
	earlier := w.newest().Items
	s.Items = make(map[string]savedItem, len(l.items))
	err = withProgress(ctx, w, "saving", sortedKeys(l.items), func(name string) error {
		saved, err := w.saveItem(name, l.items[name].Info, earlier[name])
		mu.Lock()
		defer mu.Unlock()
		switch {
		case err == nil && (saved.Content.Kind != special || saved.Info.Whiteout()):
			s.Items[name] = saved
		case err == nil || safefs.Absent(err): // a socket or FIFO, or gone by now
		case passable(err):
			l.unread[name] = err
		default:
			return err
		}
		return nil
	})
	s.Skipped = l.skips()
	return err
}

func (w *Workspace) saveItem(name string, info safefs.Info, earlier savedItem) (savedItem, error) {
	saved, e := savedItem{Info: info, Settled: info.Settled(), Content: content{Kind: kindOf(info.Mode)}}, w.Files[name]
	switch {
	case !saved.Content.Kind.isFile():
		saved.Opaque = info.Mode.IsDir() && w.layered() && w.tree.Opaque(name)
		return saved, nil
	case earlier.Settled && earlier.Info == info:
		return earlier, nil
	}
	if same, now, _ := holds(w.tree, name, e.Base, e.Room); same && now == info && (e.InGit || w.shareWithSnapshots(e.Base)) {
		saved.Content = e.Base
		return saved, nil
	}
	src, err := openSource(w.tree, name)
	if err != nil {
		return saved, err
	}
	defer src.Close()
	saved.Info, saved.Settled = src.Info, src.Settled()
	saved.Content, err = w.put(src, keptDir)
	return saved, err
}

// RemoveSnapshot removes one, and the contents that no other needs.
func (w *Workspace) RemoveSnapshot(label string) error {
	if _, err := w.state.Stat(snapshotsDir + "/" + label); err != nil {
		_, err = w.readSnapshot(label)
		return err
	}
	if _, err := w.Snapshots(); errors.Is(err, statefile.ErrNewer) { // one that is only damaged can be removed
		return err
	}
	const doomed = snapshotsDir + "/.old"
	if err := errors.Join(w.state.RemoveAll(doomed), w.state.Rename(snapshotsDir+"/"+label, w.state, doomed)); err != nil {
		return err
	}
	list, err := w.Snapshots()
	if err != nil {
		return err
	}
	contents, folders := map[string]bool{}, map[string]bool{path.Base(keptDir): true}
	if len(list) > 0 {
		shifts, err := w.readShifts(list[0].Created)
		if folders[path.Base(shiftsFile)] = true; err != nil {
			return err
		}
		for _, s := range shifts {
			contents[s.From.id()], contents[s.To.id()] = true, true
		}
	}
	for _, about := range list {
		s, err := w.readSnapshot(about.Label)
		if err != nil {
			return err
		}
		for _, it := range s.Items {
			contents[it.Content.id()] = true
		}
		for _, c := range s.Bases {
			contents[c.id()] = true
		}
		if folders[s.Label] = true; s.Lower != "" {
			folders[path.Base(s.Lower)] = true
			folders[copiedMark(path.Base(s.Lower))] = true
		}
	}
	return errors.Join(w.removeAllBut(keptDir, contents), w.removeAllBut(snapshotsDir, folders))
}
