package workspace

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/mode"
)

// A bulk is an ignored folder, such as node_modules. It is copied or lent whole, and follows the project's
// whole. Reading it at each start would cost more than all the rest, so its stamps say when to look.
// The entries of its files are kept in a listing apart from the manifest, for the day when they matter.
type bulk struct {
	name  string
	isNew bool
	stale bool // the project may have changed it
	*listing
}

var bulkEntry = entry{Base: content{Kind: folder}, Ignored: true}

func listingFile(bulk string) string {
	return fmt.Sprintf("%s/%.16x", bulksDir, sha256.Sum256([]byte(bulk)))
}

func (w *Workspace) readListing(bulk string) (map[string]entry, error) {
	entries := map[string]entry{}
	_, err := readGob(w, listingFile(bulk), &entries)
	return entries, err
}

func (w *Workspace) removeListing(bulk string) error {
	return errors.Join(w.state.RemoveAll(stampsFile(bulk)), w.state.RemoveAll(listingFile(bulk)+".lent"), w.state.RemoveAll(listingFile(bulk)))
}

// expand brings a bulk's entries into the manifest, with those of the bulks that it has swallowed.
func (w *Workspace) expand(ctx context.Context, bulk string) error {
	if err := w.listLent(ctx, bulk); err != nil {
		return err
	}
	entries, err := w.readListing(bulk)
	for name, e := range entries {
		if _, newer := w.Files[name]; !newer {
			if w.Files[name] = e; e.isBulk() && name != bulk {
				err = errors.Join(err, w.expand(ctx, name))
			}
		}
	}
	return err
}

// collapse moves the entries that are inside the project's bulks out of the manifest.
func (s *syncer) collapse(l *listing) error {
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

// bulkAbove names the bulk that a path is in, or gives "".
func (l *listing) bulkAbove(name string) string {
	if _, listed := l.items[name]; listed {
		return ""
	}
	for dir := parent(name); dir != "."; dir = parent(dir) {
		if it := l.items[dir]; it.ignored && it.Mode.IsDir() && !l.entered[dir] {
			return dir
		}
	}
	return ""
}

func (w *Workspace) addToListing(bulk string, more map[string]entry) error {
	entries, err := w.readListing(bulk)
	if err != nil {
		return err
	}
	for name, e := range more {
		e.Ignored = e.Ignored || e.Base.Kind != folder
		entries[name] = e
	}
	return writeGob(w, listingFile(bulk), entries)
}

// dissolveBulks hands to the ordinary sync each bulk that the project has stopped ignoring, or has
// moved away with its parent. One that was only deleted is left to follow.
func (s *syncer) dissolveBulks(ctx context.Context, l *listing) error {
	for _, name := range s.bulks() {
		it, present := l.items[name]
		_, parentPresent := l.items[parent(name)]
		if present && it.Mode.IsDir() && !l.entered[name] || l.unknown(name) || !present && (parentPresent || parent(name) == ".") {
			continue
		}
		if err := errors.Join(s.endLoansAt(ctx, []string{name}), s.expand(ctx, name)); err != nil {
			return err
		}
		s.record(name, entry{Base: content{Kind: folder}})
		s.dissolved = append(s.dissolved, name)
	}
	return nil
}

func (w *Workspace) bulks() []string {
	var names []string
	for name, e := range w.Files {
		if e.isBulk() {
			names = append(names, name)
		}
	}
	return names
}

// scanBulks lists the ignored folders that need work: the new and the stale ones, and all if what is hidden may have changed.
func (s *syncer) scanBulks(ctx context.Context, l *listing) ([]bulk, error) {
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
		if !b.isNew || s.config.Mode == mode.Direct {
			s.record(name, bulkEntry)
		}
		if s.config.Mode == mode.Direct { // the room has the project's own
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
func (s *syncer) copyBulk(ctx context.Context, b bulk) error {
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
func (s *syncer) copyMissing(ctx context.Context, b bulk, top string) error {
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
func (s *syncer) copyWhole(ctx context.Context, b bulk, top string) error {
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
