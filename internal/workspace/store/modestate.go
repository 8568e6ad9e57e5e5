package store

import (
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/scan"
)

// The manifest stores these records for the modes. Only the mode that a record is named after changes it.

// An overlayState is what an overlay remembers. Its manifest has entries only for the paths that the room has touched.
type overlayState struct {
	Seen         map[string]SeenPath // the tree's paths that cover something of the project's, or could
	Claimed      map[string]bool     // those that count although the room ignores them
	Repositories []string            // each .git that has been found
	Asked        []string            // the paths that Git.Tracked answers for
	Start        StartFiles
}

// A SeenPath is what is known of a path in an overlay's tree.
type SeenPath struct {
	Since   int64 // when the run began in which it appeared
	Taken   bool  // the manifest has the base of all that it covers
	Ignored bool  // what it covers is ignored
}

// StartFiles is what the project held, ignored files aside, when an overlay's last run began.
type StartFiles struct {
	Indexes []StoredIndex
	// Uncommitted overrules the indexes. An entry with no base is a tracked file that was absent.
	Uncommitted map[string]Entry
	Whole       bool // every file that is not ignored is in one of the two
	// Unrecorded means that tracked files differed from the indexes beyond the budget, so those say nothing for certain.
	Unrecorded bool
}

// A StoredIndex is a file of one of the project's git indexes, in the store.
type StoredIndex struct {
	At      string // as in a Repo
	File    safefs.Info
	Content content.Digest
}

// A DirectState is what a direct room remembers of its runs in the project.
type DirectState struct {
	Live         bool                  // a run has begun whose changes have not all been collected
	Repositories map[FileIdentity]bool // each .git that the project had as it began
	Older        map[string]bool       // added files that were there before the run, under a name that git ignored
	Notes        []scan.Skip           // what it has done that is no part of the changes
	Ignored      int                   // how many ignored paths it has made, changed or removed
	CallOuts     []scan.Skip           // among the paths that no diff shows, since the last apply
	Fingerprint  string                // of the project's git when the mode last looked at what is staged
}

// A FileIdentity follows a file through a rename.
type FileIdentity struct {
	Inode uint64
	Born  int64
}

// Unswept reports whether a direct run has begun whose changes have not all been collected.
func (w *Workspace) Unswept() bool { return w.Direct.Live }

// Contents lists what the record needs in the store.
func (f StartFiles) Contents() (contents []content.Digest) {
	for _, index := range f.Indexes {
		contents = append(contents, index.Content)
	}
	for _, e := range f.Uncommitted {
		if !e.InGit {
			contents = append(contents, e.Base)
		}
	}
	return contents
}

// Identify returns the identity of the project's file at a path. Its Inode is zero if there is none.
func (w *Workspace) Identify(name string) FileIdentity {
	info, _ := w.Host.Stat(name)
	return FileIdentity{info.Inode, w.Host.Born(name)}
}
