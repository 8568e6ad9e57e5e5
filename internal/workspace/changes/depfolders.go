package changes

import (
	"github.com/agent-room/room/internal/workspace/deps"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/store"
)

// DepFolderAt returns the dependency folder that is at or above a path, or "".
func DepFolderAt(w *store.Workspace, name string) string {
	for ; name != "."; name = relpath.Parent(name) {
		if w.Files[name].IsDepFolder() {
			return name
		}
	}
	return ""
}

// DepListingAbove returns the listing of the dependency folder that a path is in, if it is in one.
func DepListingAbove(w *store.Workspace, name string) (map[string]store.Entry, error) {
	if depFolder := DepFolderAt(w, name); depFolder != "" {
		return deps.ReadListing(w, depFolder)
	}
	return nil, nil
}

// TakeFromListings removes each of names that is in a dependency folder from that folder's listing, and passes its
// entry to take.
func TakeFromListings(w *store.Workspace, names []string, take func(name string, listed store.Entry)) error {
	byFolder := map[string][]string{}
	for _, name := range names {
		if depFolder := DepFolderAt(w, relpath.Parent(name)); depFolder != "" {
			byFolder[depFolder] = append(byFolder[depFolder], name)
		}
	}
	for depFolder, names := range byFolder {
		entries, err := deps.ReadListing(w, depFolder)
		if err != nil {
			return err
		}
		for _, name := range names {
			take(name, entries[name])
			delete(entries, name)
		}
		if err := store.WriteGob(w, deps.ListingFile(depFolder), entries); err != nil {
			return err
		}
	}
	return nil
}
