package workspace

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/safefs"
)

// collapse moves the entries that are inside the project's bulks out of the manifest.
func (s *copySync) collapse(l *listing) error {
	inside := map[string]map[string]entry{}
	for name, e := range s.Files {
		if bulk := l.bulkAbove(name); bulk != "" {
			if inside[bulk] == nil {
				inside[bulk] = map[string]entry{}
			}
			inside[bulk][name] = e
		}
	}
	for bulk, entries := range inside {
		if err := s.addToListing(bulk, entries); err != nil {
			return err
		}
		maps.DeleteFunc(s.Files, func(name string, _ entry) bool { return name != bulk && hostpath.Within(name, bulk) })
		s.dirty = true
	}
	return nil
}

// dissolveBulks hands to the ordinary sync each bulk that the project has stopped ignoring, or has
// moved away with its parent. One that was only deleted is left to follow.
func (s *copySync) dissolveBulks(ctx context.Context, l *listing) error {
	for _, name := range s.bulks() {
		it, present := l.items[name]
		_, parentPresent := l.items[parent(name)]
		if present && it.Mode.IsDir() && !l.entered[name] || l.unknown(name) || !present && (parentPresent || parent(name) == ".") {
			continue
		}
		if err := errors.Join(s.unshare(ctx, []string{name}), s.expand(ctx, name)); err != nil {
			return err
		}
		s.record(name, entry{Base: content{Kind: folder}})
		s.dissolved = append(s.dissolved, name)
	}
	return nil
}

// scanBulks lists the ignored folders that need work: the new and the stale ones, and all if what is hidden may have changed.
func (s *copySync) scanBulks(ctx context.Context, l *listing) ([]bulk, error) {
	var bulks []bulk
	stale := s.follower(ctx).stale()
	for name := range stale {
		if _, present := l.items[name]; !present && s.Files[name].isBulk() && !l.unknown(name) && !covered(s.hidden, name) {
			bulks = append(bulks, bulk{name: name, stale: true, listing: &listing{}})
		}
	}
	for name, it := range l.items {
		if !it.Mode.IsDir() || l.entered[name] {
			continue
		}
		b := bulk{name: name, isNew: s.Files[name].Base.Kind != folder, stale: stale[name]}
		b.stale = b.stale || !b.isNew && !s.Files[name].Ignored // it has just begun to be ignored
		if !b.isNew || s.traits.InPlace {
			s.record(name, bulkEntry)
		}
		// A room that works in place has the project's own folder.
		if s.traits.InPlace {
			continue
		}
		if !b.isNew && !b.stale && s.Git.Judged {
			for hidden := range s.Hidden {
				if hostpath.Within(hidden, name) && !s.LeftOut[hidden] {
					s.hidden[hidden] = true
				}
			}
			continue
		}
		var err error
		if b.listing, err = (scanner{root: s.host, reserved: s.project.reserved}).scan(ctx, name); err != nil {
			return nil, err
		}
		s.sift(b.listing)
		b.items[name] = it
		bulks = append(bulks, b)
	}
	return bulks, nil
}

// copyBulk brings a bulk that scanBulks has listed up to date.
func (s *copySync) copyBulk(ctx context.Context, b bulk) error {
	if s.dropHidden(b.listing); covered(s.hidden, b.name) || s.postpones(b.name) {
		return nil
	}
	if b.isNew {
		return s.tolerate(b.name, s.follow(ctx, b))
	}
	for name := range s.Hidden { // bring back what the last run hid
		if _, visible := b.items[name]; visible && name != b.name {
			if err := s.copyMissing(ctx, b, name); err != nil {
				return err
			}
			b.stale = true // so that it is watched too
		}
	}
	if b.stale {
		return s.tolerate(b.name, s.follow(ctx, b))
	}
	return nil
}

// copyMissing copies top unless the room has made its own. A folder that was hidden is filled up again.
func (s *copySync) copyMissing(ctx context.Context, b bulk, top string) error {
	if _, err := s.lower.Stat(top); err != nil { // over a loan, an empty folder may be the mark of a deletion
		_ = removeEmpty(s.tree, top)
	}
	info, err := s.own().Stat(top)
	if safefs.Absent(err) {
		return s.tolerate(top, s.copyWhole(ctx, b, top))
	}
	if !info.Mode.IsDir() || !covered(s.Hidden, top) {
		return nil
	}
	for name := range b.items {
		if parent(name) == top {
			if err := s.copyMissing(ctx, b, name); err != nil {
				return err
			}
		}
	}
	return nil
}

// copyWhole copies top and what is listed below it. The room gets all of it or none.
func (s *copySync) copyWhole(ctx context.Context, b bulk, top string) error {
	staging, err := s.staging()
	if err != nil {
		return err
	}
	temporary := rand.Text()
	entries := map[string]entry{}
	copyFile := func(name string, p pair, as string) error {
		c, err := duplicate(p.from, p.base, p.to, as)
		if err == nil {
			s.mu.Lock()
			defer s.mu.Unlock()
			entries[name] = entry{Base: c.content}
		}
		return err
	}
	if b.items[top].Mode.IsDir() {
		err = s.replicate(ctx, "copying "+top, b.listing, top, staging, temporary, func(name string, p pair) error { return copyFile(name, p, p.base) })
	} else {
		err = copyFile(top, pair{s.host, staging, top}, temporary)
	}
	if err != nil {
		return err
	}
	for name, it := range b.items {
		if it.Mode.IsDir() && hostpath.Within(name, top) {
			entries[name] = entry{Base: content{Kind: folder}}
		}
	}
	if err := errors.Join(s.addToListing(b.name, entries), s.tree.MkdirAll(parent(top))); err != nil {
		return err
	}
	return staging.Rename(temporary, s.tree, top)
}

// writeStamps records how the project's bulk looked when it was listed.
func (w *Workspace) writeStamps(ctx context.Context, b bulk) error {
	if len(b.items) == 0 {
		return writeGob(w, stampsFile(b.name), stamps{Folders: stampList{b.name + "\x00", []uint64{stampOfAbsent}}})
	}
	files, err := w.fileStamps(ctx, b)
	if err != nil {
		return err
	}
	folders := newStampList(b.items, func(name string, it item) bool { return it.Mode.IsDir() && !b.inInnerCache(name) })
	return writeGob(w, stampsFile(b.name), stamps{Folders: folders, Files: files})
}

// isStale reports whether the project may have changed a bulk since the room took it.
func (w *Workspace) isStale(ctx context.Context, bulk string) bool {
	var s stamps
	if found, _ := readGob(w, stampsFile(bulk), &s); !found { // a close look makes them anew
		return true
	}
	if !s.Folders.holdsIn(ctx, w.host) || !s.Files.holdsIn(ctx, w.host) {
		return true
	}
	since, lent := w.Lent[bulk]
	return lent && w.coversWrite(bulk, since)
}

// coversWrite reports whether the room has its own version of a lent file, in or below a folder, that the project has written in place.
func (w *Workspace) coversWrite(folder string, since int64) bool {
	entries, _ := w.tree.Glance(folder) // the room may have changed nothing there
	return slices.ContainsFunc(entries, func(e safefs.Entry) bool {
		name := folder + "/" + e.Name
		switch lent, err := w.lower.Peek(name); {
		case err != nil || slices.Contains(toolCaches, e.Name):
			return false
		case lent.Mode.IsDir():
			return e.Mode.IsDir() && w.coversWrite(name, since)
		default:
			return writtenSince(lent, since)
		}
	})
}

// writtenSince takes a time in the future for one that was set, and not for that of a write.
func writtenSince(info safefs.Info, since int64) bool {
	return since < info.Mtime && info.Mtime <= time.Now().UnixNano()
}
