package history

import (
	"context"
	"maps"
	"strings"

	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/rebase"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// ContinuesBase reports whether what the project has checked out has the base in its history.
func ContinuesBase(ctx context.Context, r store.Repo) bool {
	return r.ProjectBase() == "" || r.IsMerged(ctx, r.ProjectBase())
}

// DescribeDiscontinuity says that the project has left the base behind.
func DescribeDiscontinuity(r store.Repo, head string) string {
	if git.SameBranch(head, r.Head) {
		base := git.ShortRef(r.ProjectBase())
		return "the project's history has changed, and no longer has the commit " + base + " that the room started from"
	}
	return "the project is on " + git.ShortRef(head) + ", which does not continue " + git.ShortRef(r.Head)
}

// DescribeDeparture says how the room has left its base's branch, other than for a new one of its own, or gives "".
func (h *History) DescribeDeparture(ctx context.Context, host *git.Repository) string {
	branch := git.BranchOf(h.RoomHead)
	if tip := host.Refs[branch]; tip != "" && tip != host.Tip() && h.RoomHead != h.Head {
		return "the room is on " + git.ShortRef(branch) + ", and the project on " + git.ShortRef(host.Head)
	}
	if base := h.RoomBase(); base != "" && !h.Bare.Reaches(ctx, base, h.RoomTip) {
		return "the room's history no longer has the commit " + git.ShortRef(base) + " that it started from, as after an amend or a reset"
	}
	return ""
}

// PlanRebase returns the plan that makes the room's commits continue the project's commit onto. For each submodule, by its At,
// renamed maps the commits that have been rewritten to their new names.
func PlanRebase(ctx context.Context, w *store.Workspace, h *History, onto string, renamed map[string]map[string]string) (rebase.Plan, error) {
	base := h.RoomBase()
	plan := rebase.Plan{Tip: h.RoomTip, Base: base, Since: git.CommitsOf(base, onto), Substitutes: map[string]func(string) string{}}
	if onto != "" && (len(h.Skipped) > 0 || !h.Bare.Reaches(ctx, onto, h.RoomTip) || base != "" && !h.Bare.Reaches(ctx, base, onto)) {
		attributes, _ := w.Host.ReadFile(h.At+".gitattributes", relpath.MaxIgnoreFile) // there may be none
		plan.Onto, plan.Attributes = onto, string(attributes)
		plan.Skip = h.Skipped
		plan.Departed = base != "" && !h.Bare.Reaches(ctx, base, h.RoomTip)
	}
	for _, sub := range w.Repos() {
		name, inside := strings.CutPrefix(sub.Name(), h.At)
		commits := xmaps.CloneMap(renamed[sub.At])
		if sub.Agreed != "" && sub.Agreed != sub.Last {
			commits[sub.Agreed] = sub.Last
		}
		maps.DeleteFunc(commits, func(old, renamed string) bool { return old == renamed })
		if !inside || sub.At == h.At || len(commits) == 0 {
			continue
		}
		// The submodule's commits now continue the project's, so a move of the project's there is no conflict.
		moved, err := h.Bare.Compare(ctx, h.ProjectBase(), onto, name)
		if err != nil {
			return plan, err
		}
		for _, c := range moved {
			commits[git.ParseBlob(c.Old).ID] = git.ParseBlob(c.New).ID
		}
		plan.Substitutes[name] = func(entry string) string {
			if commit := commits[git.ParseBlob(entry).ID]; commit != "" && strings.HasPrefix(entry, git.Gitlink) {
				return git.Gitlink + " " + commit
			}
			return entry
		}
	}
	return plan, nil
}

// OnOwnBranch reports whether the room has left the base's branch for one that the project does not have, or for none.
func (h *History) OnOwnBranch(host *git.Repository) bool {
	branch := git.BranchOf(h.RoomHead)
	return !git.SameBranch(h.RoomHead, h.Head) && host.Refs[branch] == "" && h.RoomHead != host.Head
}
