// Package deps handles dependency folders: ignored folders, such as node_modules, that are too large to compare file by file.
//
// The manifest has one entry for such a folder, and the entries of its files are in a listing of its own. Stamps tell by stat
// alone whether the project has changed it. The room has it either as a copy or through the link layer, and a Swap replaces it
// whole.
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

// A Folder is one of the project's dependency folders, as a sync has found it. The room's follows it as a whole.
type Folder struct {
	Name  string
	IsNew bool // the manifest does not have it as a folder
	Stale bool // the project may have changed it
	*scan.Listing
}

// FolderEntry is what the manifest has for each dependency folder.
var FolderEntry = store.Entry{Base: content.Digest{Kind: content.Folder}, Ignored: true}

// ListingFile returns the file in the state that holds the entries of a dependency folder's files.
func ListingFile(folder string) string {
	return fmt.Sprintf("%s/%.16x", store.DepListingsDir, sha256.Sum256([]byte(folder)))
}

// ReadListing returns the entries of a dependency folder's files, or none if it has no listing.
func ReadListing(w *store.Workspace, folder string) (map[string]store.Entry, error) {
	entries := map[string]store.Entry{}
	_, err := store.ReadGob(w, ListingFile(folder), &entries)
	return entries, err
}

// RemoveListing removes all that is recorded of a dependency folder outside the manifest.
func RemoveListing(w *store.Workspace, folder string) error {
	return errors.Join(
		w.State.RemoveAll(StampsFile(folder)),
		w.State.RemoveAll(listedMark(folder)),
		w.State.RemoveAll(ListingFile(folder)),
	)
}

// ExpandListing brings a dependency folder's entries into the manifest, with those of the dependency folders inside it. An
// entry that the manifest has already is newer, and stays.
func ExpandListing(ctx context.Context, w *store.Workspace, folder string) error {
	if err := WriteLinkedListing(ctx, w, folder); err != nil {
		return err
	}
	entries, err := ReadListing(w, folder)
	for name, e := range entries {
		if _, newer := w.Files[name]; newer {
			continue
		}
		w.Files[name] = e
		if e.IsDepFolder() && name != folder {
			err = errors.Join(err, ExpandListing(ctx, w, name))
		}
	}
	return err
}

// AddToListing adds entries to a dependency folder's listing, and marks the files among them as ignored.
func AddToListing(w *store.Workspace, folder string, more map[string]store.Entry) error {
	entries, err := ReadListing(w, folder)
	if err != nil {
		return err
	}
	for name, e := range more {
		e.Ignored = e.Ignored || e.Base.Kind != content.Folder
		entries[name] = e
	}
	return store.WriteGob(w, ListingFile(folder), entries)
}

// FolderNames lists the dependency folders in the manifest, in no order.
func FolderNames(w *store.Workspace) []string {
	var names []string
	for name, e := range w.Files {
		if e.IsDepFolder() {
			names = append(names, name)
		}
	}
	return names
}
