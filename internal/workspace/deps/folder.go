package deps

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
)

// A Folder is an ignored folder, such as node_modules. It is copied or lent whole, and follows the project's
// whole. Reading it at each start would cost more than all the rest, so its stamps say when to look.
// The entries of its files are kept in a listing apart from the manifest, for the day when they matter.
type Folder struct {
	Name  string
	IsNew bool
	Stale bool // the project may have changed it
	*scan.Listing
}

var FolderEntry = store.Entry{Base: content.Digest{Kind: content.Folder}, Ignored: true}

func ListingFile(bulk string) string {
	return fmt.Sprintf("%s/%.16x", store.DepListingsDir, sha256.Sum256([]byte(bulk)))
}

func ReadListing(w *store.Workspace, bulk string) (map[string]store.Entry, error) {
	entries := map[string]store.Entry{}
	_, err := store.ReadGob(w, ListingFile(bulk), &entries)
	return entries, err
}

func RemoveListing(w *store.Workspace, bulk string) error {
	return errors.Join(w.State.RemoveAll(StampsFile(bulk)), w.State.RemoveAll(ListingFile(bulk)+".lent"), w.State.RemoveAll(ListingFile(bulk)))
}

// ExpandListing brings a bulk's entries into the manifest, with those of the bulks that it has swallowed.
func ExpandListing(ctx context.Context, w *store.Workspace, bulk string) error {
	if err := WriteLinkedListing(ctx, w, bulk); err != nil {
		return err
	}
	entries, err := ReadListing(w, bulk)
	for name, e := range entries {
		if _, newer := w.Files[name]; !newer {
			if w.Files[name] = e; e.IsDepFolder() && name != bulk {
				err = errors.Join(err, ExpandListing(ctx, w, name))
			}
		}
	}
	return err
}

func AddToListing(w *store.Workspace, bulk string, more map[string]store.Entry) error {
	entries, err := ReadListing(w, bulk)
	if err != nil {
		return err
	}
	for name, e := range more {
		e.Ignored = e.Ignored || e.Base.Kind != content.Folder
		entries[name] = e
	}
	return store.WriteGob(w, ListingFile(bulk), entries)
}

func FolderNames(w *store.Workspace) []string {
	var names []string
	for name, e := range w.Files {
		if e.IsDepFolder() {
			names = append(names, name)
		}
	}
	return names
}
