// Package changes finds how a room differs from its base, which is each file as the room was given it.
//
// [List] scans the room, picks as candidates the paths whose stat has changed, and reads only those. A path that
// differs from both its base and the project is a [Change]. Ignored files are no changes, with two exceptions: a
// deleted file that has only moved to an ignored place, and the paths that a user names to [ListAt].
//
// The room's linked git work trees are reported apart from its changes, each as a [WorkTree].
package changes

import (
	"slices"
	"strings"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
)

// A Status says how a path differs from its base.
type Status string

// The ways in which a path can differ.
const (
	Added    Status = "added"
	Modified Status = "modified"
	Deleted  Status = "deleted"
)

// A Change is a file or link that the room has changed and that has not been applied.
type Change struct {
	Path   string `json:"path"`
	Status Status `json:"status"`
	*Detail
	// MovedFrom is set for an ignored file that counts because the room has moved a deleted one there.
	MovedFrom string `json:"moved_from,omitempty"`
	// NotInGit marks, in a review, a deleted file that the project's git does not have.
	NotInGit bool `json:"not_in_git,omitempty"`

	Forced bool `json:"-"` // ignore rules match it, and the room's git tracks it anyway
}

// A Set is how a room differs from its base.
type Set struct {
	Files []Change `json:"changes"`
	// Skipped holds files that apply cannot take. They may be work all the same.
	Skipped []scan.Skip `json:"skipped"`
	// Ignored counts the files and folders that are new or changed, and that git ignores.
	Ignored int `json:"ignored"`
	// IgnoredPaths names them, in a review. A folder ends in a slash.
	IgnoredPaths []string `json:"ignored_paths,omitempty"`
	// WorkTrees holds the room's linked work trees that have work, or whose files it does not keep.
	WorkTrees []WorkTree `json:"work_trees,omitempty"`
	// Committed says that the room's git is at a commit of its own.
	Committed bool `json:"-"`

	// Agreed holds the changes that the project has too. In a direct room, it holds those that the user has taken back.
	Agreed []Change `json:"-"`

	scan *RoomScan
}

// Select keeps the changes at or below the given paths, or all if there are none. A move to an ignored place goes
// with its deletion.
func (c Set) Select(paths []string) Set {
	c.Files = slices.DeleteFunc(slices.Clone(c.Files), func(f Change) bool {
		return !relpath.IsSelected(paths, f.Path) && (f.MovedFrom == "" || !relpath.IsSelected(paths, f.MovedFrom))
	})
	c.Agreed = slices.DeleteFunc(slices.Clone(c.Agreed), func(f Change) bool { return !relpath.IsSelected(paths, f.Path) })
	c.Skipped = slices.DeleteFunc(slices.Clone(c.Skipped), func(s scan.Skip) bool { return !relpath.IsSelected(paths, s.Path) })
	return c
}

// IsKnownPath reports whether a path is in the room, the project or the base.
func IsKnownPath(w *store.Workspace, name string) bool {
	_, based := w.Files[name]
	_, errRoom := w.View().Stat(name)
	_, errHost := w.Host.Stat(name)
	return based || !safefs.Absent(errRoom) || !safefs.Absent(errHost)
}

// The reasons for which a changed path is skipped.
const (
	ReasonSpecial  = "it is a socket, FIFO or device"
	reasonReserved = "git or room reserves its name"
	ReasonHidden   = "the project has a hidden file there"
)

// A Detail says more of a change than its status does.
type Detail struct {
	OldMode     string `json:"old_mode,omitempty"` // git's: 100644, 100755, or 120000 for a link
	Mode        string `json:"mode,omitempty"`
	RenamedFrom string `json:"renamed_from,omitempty"` // which is also listed, as deleted
	Binary      bool   `json:"binary"`
	Insertions  int    `json:"insertions"`
	Deletions   int    `json:"deletions"`
}

// AnyInRepo reports whether any of the changes is in the repository's folder.
func AnyInRepo(r store.Repo, changes []Change) bool {
	return slices.ContainsFunc(changes, func(c Change) bool { return strings.HasPrefix(c.Path, r.At) })
}
