package workspace

import "github.com/agent-room/room/internal/safefs"

// A screener works out which of a project's paths a room may have, for one sync or one mounted repository.
type screener struct {
	*Workspace
	hideGlobs      []string           // from --hide
	hidden         map[string]bool    // the paths that stay out
	leftOut        map[string]bool    // those of them that are only ignored
	asCommitted    map[string]content // what the room gets in place of some of the project's files
	differing      []string           // those of them at which the project has something else, sorted
	missing        []string           // the paths that come only as committed, and at which the project has no file
	pending        map[string]bool    // a direct room's changes, which are in the project and not the user's
	owner          ignoredOwner       // nil unless the room works in the project itself
	trackedFolders func() map[string]bool
}

func newScreener(w *Workspace, hideGlobs []string) *screener {
	return &screener{Workspace: w, hideGlobs: hideGlobs, hidden: map[string]bool{}, leftOut: map[string]bool{}}
}

// projectScreener returns a screener that belongs to no room. It works out what a new room would be kept from in a
// project, whose folder is host.
func projectScreener(p Project, host *safefs.Dir) *screener {
	w := &Workspace{project: p, host: host}
	w.mode = plainTree{w}
	return newScreener(w, nil)
}
