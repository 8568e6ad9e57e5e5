package workspace

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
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

func (w *Workspace) bulks() []string {
	var names []string
	for name, e := range w.Files {
		if e.isBulk() {
			names = append(names, name)
		}
	}
	return names
}
