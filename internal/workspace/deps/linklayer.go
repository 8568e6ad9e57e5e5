package deps

import (
	"context"
	"errors"
	"sync"

	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// A large bulk is lent, not copied: the lower layer gets hard links to its files, and the room's tree is
// mounted over that. The project itself cannot be the lower layer, because whatever the user then
// created beside the bulk would show in the room, and a mount for each bulk could not be removed.
//
// Only the view knows of this. Before a sync takes single files out of a lent bulk, it makes it an ordinary one.

// LinkedItems lists what the lower layer has of a bulk.
func LinkedItems(ctx context.Context, w *store.Workspace, bulk string) (map[string]scan.Item, error) {
	if _, lent := w.Lent[bulk]; !lent {
		return nil, nil
	}
	v, _, err := ScanVersion(ctx, w.Lower, bulk)
	return v.Items, err
}

// RemoveLinked takes a bulk out of the lower layer, with the folders that only led to it.
func RemoveLinked(w *store.Workspace, bulk string) error {
	if err := w.Lower.RemoveAll(bulk); err != nil {
		return err
	}
	for dir := relpath.Parent(bulk); dir != "." && w.Lower.RemoveDir(dir) == nil; {
		dir = relpath.Parent(dir)
	}
	return nil
}

// WriteLinkedListing writes the listing of a lent bulk, unless it has one. Until now nothing has had to read its files.
func WriteLinkedListing(ctx context.Context, w *store.Workspace, top string) error {
	since, lent := w.Lent[top]
	if _, err := w.State.Stat(ListingFile(top) + ".lent"); !lent || err == nil {
		return nil
	}
	l, err := scan.ListAll(ctx, w.Lower, top)
	if err != nil {
		return err
	}
	var mu sync.Mutex
	entries := map[string]store.Entry{top: {Base: content.Digest{Kind: content.Folder}}}
	if err := store.WithProgress(ctx, w, "reading "+top, xmaps.SortedKeys(l.Items), func(name string) error {
		base, info, err := content.Read(w.Lower, name)
		// The user may have written to the file since the room changed its own, which then has no known base.
		if _, touched := w.Tree.Stat(name); err == nil && (touched != nil || info.Mtime < since || base.Kind == content.Folder) {
			mu.Lock()
			defer mu.Unlock()
			entries[name] = store.Entry{Base: base}
		}
		return nil
	}); err != nil {
		return err
	}
	return errors.Join(AddToListing(w, top, entries), w.State.WriteFile(ListingFile(top)+".lent", nil))
}
