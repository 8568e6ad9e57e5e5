package replay

import (
	"fmt"
	"maps"
	"slices"

	"github.com/agent-room/room/internal/update"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/workspace/syncer"
)

// mergeRefs gives the room's refs with those that it has left alone as the project now gives them. A branch that is
// checked out does not move.
func mergeRefs(s *syncer.Pass, r store.Repo, head string, refs, given map[string]string) map[string]string {
	next := maps.Clone(refs)
	for _, names := range []map[string]string{r.Refs, given} {
		for name := range names {
			if refs[name] == r.Refs[name] {
				next[name] = given[name]
			}
		}
	}
	inUse := []string{head}
	for _, t := range history.WorkTrees(s.Workspace) {
		if t.At == r.At {
			inUse = append(inUse, content.ReadLine(s.Tree, t.Admin+"/HEAD"))
		}
	}
	for _, head := range inUse {
		if branch := git.BranchOf(head); branch != "" {
			next[branch] = refs[branch]
		}
	}
	return next
}

// vacate takes the room's linked work trees off the branch of a checkout. Their files stay as they are, so if the branch
// moved under one, its next commit would take back all that the branch had gained.
func vacate(s *syncer.Pass, c *checkout, refs map[string]string) (edits []update.Edit) {
	branch := git.BranchOf(c.head)
	for _, t := range history.WorkTrees(s.Workspace) {
		if t.At != c.At || c.head == c.RoomHead || !git.IsObjectName(refs[branch]) {
			continue
		}
		if content.ReadLine(s.Tree, t.Admin+"/HEAD") == c.head {
			edits = append(edits, update.File(t.Admin+"/HEAD", refs[branch]+"\n"))
			s.Remark(c.Repo, fmt.Sprintf("the room is now on %.100s, so its work tree %.300s has left that branch and stays at its commit",
				git.ShortRef(branch), t.Location))
		}
	}
	return edits
}

// moveBranch points the branch of a checkout at its commit. Commits of the room's that this would leave behind get a ref,
// unless they have been replayed.
func moveBranch(s *syncer.Pass, c *checkout, hasWork bool, next map[string]string) {
	branch := git.BranchOf(c.head)
	displaced := next[branch]
	if branch != "" {
		next[branch] = c.tip
	}
	for _, tip := range slices.Compact([]string{c.RoomTip, displaced}) {
		carried := tip == c.RoomTip && hasWork
		if carried && c.IsNew(tip) && c.tip == c.ProjectTip && c.tip != tip {
			next[git.AppliedRefs+tip[:12]] = tip // the project has their result, and only the room has the commits
		}
		if !c.IsNew(tip) || tip == c.tip || carried || slices.Contains(slices.Collect(maps.Values(next)), tip) {
			continue
		}
		ref := git.BranchPrefix + "room-kept-" + tip[:12]
		if tip == c.RoomTip && s.Afresh { // they have been exported or pushed
			ref = git.AppliedRefs + tip[:12]
		}
		next[ref] = tip
		s.Remark(c.Repo, "commits of the room's that do not continue the project's are kept in it as "+ref)
	}
}
