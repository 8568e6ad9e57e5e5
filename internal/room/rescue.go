package room

import (
	"github.com/agent-room/room/internal/safefs"
)

// mayHaveWorkTrees reports whether a room that is ending can have git work trees in its temporary folders.
func (r *run) mayHaveWorkTrees() bool {
	if r.Options.Remove || r.plan.Traits.InPlace || !r.Project.IsRepository() {
		return false
	}
	if r.plan.Traits.Copies { // what a machine has made may not be here yet
		return true
	}
	return inDir(r.Tree(), func(tree *safefs.Dir) error {
		_, err := tree.Stat(".git/worktrees")
		return err
	}) == nil
}
