package workspace

import (
	"context"
	"errors"
	"sync"
)

// A large bulk is lent, not copied: the lower layer gets hard links to its files, and the room's tree is
// mounted over that. The project itself cannot be the lower layer, because whatever the user then
// created beside the bulk would show in the room, and a mount for each bulk could not be removed.
//
// Only the view knows of this. Before a sync takes single files out of a lent bulk, it makes it an ordinary one.

// lentItems lists what the lower layer has of a bulk.
func (w *Workspace) lentItems(ctx context.Context, bulk string) (map[string]item, error) {
	if _, lent := w.Lent[bulk]; !lent {
		return nil, nil
	}
	v, _, err := scanVersion(ctx, w.lower, bulk)
	return v.items, err
}

// removeLent takes a bulk out of the lower layer, with the folders that only led to it.
func (w *Workspace) removeLent(bulk string) error {
	if err := w.lower.RemoveAll(bulk); err != nil {
		return err
	}
	for dir := parent(bulk); dir != "." && w.lower.RemoveDir(dir) == nil; {
		dir = parent(dir)
	}
	return nil
}

// listLent writes the listing of a lent bulk, unless it has one. Until now nothing has had to read its files.
func (w *Workspace) listLent(ctx context.Context, top string) error {
	since, lent := w.Lent[top]
	if _, err := w.state.Stat(listingFile(top) + ".lent"); !lent || err == nil {
		return nil
	}
	l, err := scanAll(ctx, w.lower, top)
	if err != nil {
		return err
	}
	var mu sync.Mutex
	entries := map[string]entry{top: {Base: content{Kind: folder}}}
	if err := withProgress(ctx, w, "reading "+top, sortedKeys(l.items), func(name string) error {
		base, info, err := read(w.lower, name)
		// The user may have written to the file since the room changed its own, which then has no known base.
		if _, touched := w.tree.Stat(name); err == nil && (touched != nil || info.Mtime < since || base.Kind == folder) {
			mu.Lock()
			defer mu.Unlock()
			entries[name] = entry{Base: base}
		}
		return nil
	}); err != nil {
		return err
	}
	return errors.Join(w.addToListing(top, entries), w.state.WriteFile(listingFile(top)+".lent", nil))
}
