package store

import (
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/xmaps"
)

// ExportsFile says where the last KeptExports exports have gone. It is only a list of places to look: anything
// can have happened there since, so an export counts for what is found in it now.
const (
	ExportsFile = "exports"
	KeptExports = 20
)

// An ExportRecord is one patch, bundle, branch or work tree.
type ExportRecord struct {
	Where     string                    // a path, or a branch's ref
	Files     map[string]content.Digest // the uncommitted changes that it was given
	Commit    string                    // which holds them, in a branch or a bundle
	Base      string                    // of a branch: the project's commit that was the room's base
	MadeFrom  map[string]string         // the room's own commit for some of those that it has, which a filter or a signature may have renamed
	Digest    []byte                    // of a patch
	Snapshots []string                  // those that led to this work, each by its id
}

// ReadExports gives the exports, oldest first. A room of format 2 has only its last one, in its notes.
func (w *Workspace) ReadExports() (exports []ExportRecord, err error) {
	if found, err := ReadGob(w, ExportsFile, &exports); found || err != nil {
		return exports, err
	}
	n, err := w.ReadNotes()
	if n.Export != "" {
		exports = append(exports, ExportRecord{Where: n.Export, Files: n.Exported, Commit: n.Commit, Snapshots: xmaps.SortedKeys(n.Taken)})
	}
	return exports, err
}
