package snapshot

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// Take saves the room's tree, with its .git and ignored files. With no label, it takes the next number.
func Take(ctx context.Context, w *store.Workspace, label string) (Snapshot, error) {
	if label == "" {
		label = FreeLabel(w, "")
	}
	if _, err := w.State.Stat(store.SnapshotsDir + "/" + label); err == nil {
		return Snapshot{}, store.Findingf("%s already has a snapshot %s; choose another label, or remove it with %s",
			w.Config.Name, label, w.Command("snapshot", "--rm", label))
	}
	s, err := Save(ctx, w, label, false)
	if err != nil {
		return Snapshot{}, store.WithRetryAdvice(w, "snapshot", err)
	}
	return s.Snapshot, nil
}

// Save takes a snapshot under a label that is free, and returns its listing. With undone, it also counts the changes
// of a direct room that have just been taken out of the project.
func Save(ctx context.Context, w *store.Workspace, label string, undone bool) (*Listing, error) {
	changed, err := changes.List(ctx, w)
	if err != nil {
		return nil, err
	}
	if undone {
		changed.Files = append(changed.Files, changed.Agreed...)
	}
	s := &Listing{Snapshot: Snapshot{Label: label, Created: time.Now(), Changes: len(changed.Files), Committed: changed.Committed}}
	w.Line = append(w.Line, s.ID())
	if err := w.State.MkdirAll(store.SnapshotContentsDir); err != nil {
		return nil, err
	}
	if err := w.Checkpoint(); err != nil {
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
	for _, c := range changed.Files {
		s.Changed[c.Path] = ListedChange{From: w.Files[c.Path].File(), To: store.Entry{Base: s.Items[c.Path].Content}.File()}
	}
	if s.Bases, err = saveBases(w); err != nil {
		return nil, err
	}
	if s.Lower, err = freezeLower(ctx, w, newest(w).Lower); err != nil {
		return nil, err
	}
	if err := saveOutsideTree(ctx, w, s); err != nil {
		return nil, errors.Join(err, w.State.RemoveAll(store.SnapshotsDir+"/"+unfinishedLabel))
	}
	if err := publish(ctx, w, s); err != nil {
		return nil, err
	}
	return s, nil
}

// unfinishedLabel is the folder in which a snapshot is put together.
const unfinishedLabel = ".new"

// saveTree stores the contents of the room's tree, and sets the listing's Items and Skipped.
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

// saveItem stores one file, unless the last snapshot or the base has it already.
func saveItem(w *store.Workspace, name string, info safefs.Info, earlier listedItem) (listedItem, error) {
	saved := listedItem{Info: info, Settled: info.Settled(), Content: content.Digest{Kind: content.KindOf(info.Mode)}}
	e := w.Files[name]
	switch {
	case !saved.Content.Kind.IsFile():
		saved.Opaque = info.Mode.IsDir() && w.Layered() && w.Tree.Layer().Opaque(name)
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
	saved.Info = src.Info
	saved.Settled = src.Settled()
	saved.Content, err = w.Contents().CopyInto(src, store.SnapshotContentsDir)
	return saved, err
}

// saveBases shares with the snapshots each stored content that the manifest needs, and returns them.
func saveBases(w *store.Workspace) (saved []content.Digest, err error) {
	bases := w.Mode.NeededContents()
	for _, e := range w.Files {
		if !e.InGit {
			bases = append(bases, e.Base)
		}
	}
	for _, base := range bases {
		if !base.Kind.IsFile() || !w.Contents().Has(base) {
			continue
		}
		if !shareWithSnapshots(w, base) {
			return nil, fmt.Errorf("cannot link files in %s", w.Dir)
		}
		saved = append(saved, base)
	}
	return saved, nil
}

// saveOutsideTree begins the unfinished snapshot's folder, with copies of the machine's disk and the outer work trees.
func saveOutsideTree(ctx context.Context, w *store.Workspace, s *Listing) error {
	if err := w.State.RemoveAll(store.SnapshotsDir + "/" + unfinishedLabel); err != nil {
		return err
	}
	if w.Config.MachineInUse {
		s.Skipped = append(s.Skipped, unsavedMachine)
	} else if !w.MovingMachine {
		if err := copyMachine(ctx, w, MachineDir, w.State, snapshotFile(unfinishedLabel, MachineDir)); err != nil {
			return err
		}
	}
	return saveWorkTrees(ctx, w, s, unfinishedLabel)
}

// publish writes the unfinished snapshot's records, flushes its contents, and only then gives it its label.
func publish(ctx context.Context, w *store.Workspace, s *Listing) error {
	file := func(name string) string { return snapshotFile(unfinishedLabel, name) }
	if err := store.WriteGob(w, file(store.SnapshotListFile), s); err != nil {
		return err
	}
	if err := store.WriteGob(w, file(store.SnapshotAboutFile), s.Snapshot); err != nil {
		return err
	}
	if err := w.State.Link(store.ManifestFile, w.State, file(store.ManifestFile)); err != nil {
		return err
	}
	if err := replaceByLinks(ctx, w, store.DepListingsDir, file(store.DepListingsDir)); err != nil {
		return err
	}
	if err := flushContents(w, s.contents()); err != nil {
		return err
	}
	if err := w.State.Rename(store.SnapshotsDir+"/"+unfinishedLabel, w.State, store.SnapshotsDir+"/"+s.Label); err != nil {
		return err
	}
	return w.State.Flush(store.SnapshotsDir)
}

// shareWithSnapshots links a content from the room's store to that of the snapshots if it can, and reports whether it
// is there.
func shareWithSnapshots(w *store.Workspace, c content.Digest) bool {
	_, err := w.State.Stat(store.SnapshotContentsDir + "/" + c.ID())
	return err == nil || w.State.Link(store.ContentPath(c), w.State, store.SnapshotContentsDir+"/"+c.ID()) == nil
}

// contents lists the contents that a snapshot needs.
func (s *Listing) contents() []content.Digest {
	contents := slices.Clone(s.Bases)
	for _, it := range s.Items {
		contents = append(contents, it.Content)
	}
	return contents
}

// flushContents flushes those of the contents that are in the snapshots' store. The others are in git.
func flushContents(w *store.Workspace, contents []content.Digest) error {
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

// newest gives the latest snapshot, whose listing saves reading most files again, or an empty one.
func newest(w *store.Workspace) *Listing {
	if list, _ := List(w); len(list) > 0 {
		if s, err := Read(w, list[len(list)-1].Label); err == nil {
			return s
		}
	}
	return &Listing{}
}
