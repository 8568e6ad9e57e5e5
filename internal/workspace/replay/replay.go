package replay

import (
	"context"
	"fmt"
	"slices"

	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/merge"
	"github.com/agent-room/room/internal/workspace/rebase"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/workspace/syncer"
)

// A Plan is the plan that puts the room's work on the project's present state. It is carried out whole or not at all.
// What the room has not touched needs no plan, and is simply copied.
type Plan struct {
	Planned   bool   // the room has been looked at
	Stay      string // why the room stays at its base instead
	conflicts []merge.Conflict
	rescues   []merge.Rewrite      // give the room's versions new names, before files drops the old ones
	files     []merge.Rewrite      // the paths that both sides have changed
	unmerged  []unmergedFile       // those of them that are left with a conflict
	checkouts map[string]*checkout // by repository, for those in which the room has work
	stopped   *checkout            // has a commit that conflicts; the room stays, in the middle of a rebase
}

// A checkout is where a replay takes a repository in which the room has work.
type checkout struct {
	*history.History
	head, tip string // the new HEAD, as in that file, and its commit
	conflict  *rebase.Conflict
	changes   []changes.Change // the room's, in all its repositories
}

// NewPlan decides whether the room can follow the project, and how.
func NewPlan(ctx context.Context, s *syncer.Pass, top *git.Repository, incoming []string) (*Plan, error) {
	p := &Plan{Planned: true, checkouts: map[string]*checkout{}}
	changed, err := merge.RoomChanges(ctx, s.Workspace, func(ctx context.Context) (changes.Set, error) { return changes.List(ctx, s.Workspace) })
	if err != nil {
		return nil, err
	}
	differs := func(name string) bool {
		same, _, _ := content.Matches(s.Host, name, s.Files[name].File(), content.NoInfo)
		return !same
	}
	renamed := map[string]map[string]string{}
	for _, r := range slices.Backward(s.Repos()) { // submodules first, since their commits may get other names
		var host *git.Repository
		if top != nil {
			host = store.ProjectRepository(top, r)
		}
		moved := host != nil && (!r.Unchanged(host) || s.Options.Requested)
		if history.RoomIsBusy(s.Workspace, r) && (host != nil && !r.Unmoved(host) || slices.ContainsFunc(incoming, differs)) {
			p.Stay = r.MessagePrefix("it is in the middle of a merge, rebase or bisect; finish or abort that there")
		} else if moved {
			err = planCheckout(ctx, s, p, r, host, changed.Files, renamed)
		}
		if err != nil || p.Stay != "" {
			return p, err
		}
	}
	if s.Traits.InPlace {
		return p, nil
	}
	keptOut := func(c changes.Change) bool { return s.Excludes(c.Path) }
	changed.Files, changed.Agreed = slices.DeleteFunc(changed.Files, keptOut), slices.DeleteFunc(changed.Agreed, keptOut)
	if merge.AnyContested(s.Workspace, changed) {
		err = planMerges(ctx, s, p, changed)
	}
	if err == nil && p.Stay == "" {
		err = planCommittedMerges(ctx, s, p)
	}
	return p, err
}

// planCheckout adds to a replay what happens to one repository that has changed in the project.
func planCheckout(ctx context.Context, s *syncer.Pass, p *Plan, r store.Repo, host *git.Repository, work []changes.Change, renamed map[string]map[string]string) error {
	head, refs, err := history.RoomRefs(ctx, s.Workspace, r)
	if err != nil {
		return nil //nolint:nilerr // syncGit makes a new .git, or says what is wrong with this one
	}
	tip, edited := git.ResolveHead(head, refs), changes.AnyInRepo(r, work)
	if !edited && !r.MayHaveCommits(tip) {
		return nil
	}
	h, err := history.Take(ctx, s.Workspace, r, false)
	if err != nil {
		p.Stay = r.MessagePrefix(fmt.Sprintf("its commits cannot be read (%.300s); mend them in %s", err, s.Command("run")))
		return context.Cause(ctx)
	}
	committed := r.MayHaveCommits(tip) && len(h.Commits) > 0
	c := &checkout{History: h, head: head, tip: tip, changes: work}
	switch {
	case !committed && (!edited || s.Traits.InPlace && !history.ContinuesBase(ctx, r)):
		return nil
	case r.MidOperation():
		p.Stay = r.MessagePrefix("the project is in the middle of a merge, rebase or bisect; finish or abort that")
		return nil
	case r.Unmoved(host) && (!s.Options.Requested || !committed || h.DescribeDeparture(ctx, host) == ""): // only the index has changed
		p.checkouts[r.At] = c
		return nil
	}
	if c.tip = host.Tip(); !h.OnOwnBranch(host) {
		c.head = host.Head
	}
	objection := objection(ctx, s, h, host)
	if objection == "" && committed {
		if objection, err = rebaseCommits(ctx, s, c, host, renamed); err != nil {
			return err
		}
	}
	switch {
	case objection == "":
		p.checkouts[r.At] = c
	// A room that works in place cannot stay at its base, so its commits are set aside.
	case s.Traits.InPlace:
		if c.conflict != nil {
			p.conflicts = append(p.conflicts, merge.CommitConflicts(h, c.conflict)...)
		}
	case c.conflict != nil:
		p.Stay, p.conflicts = r.MessagePrefix(objection), merge.CommitConflicts(h, c.conflict)
		if s.Options.Requested {
			p.stopped = c
		}
	default:
		p.Stay = r.MessagePrefix(objection)
	}
	return nil
}

// objection says why a start does not move a room's work unasked, or gives "".
func objection(ctx context.Context, s *syncer.Pass, h *history.History, host *git.Repository) string {
	if s.Options.Requested {
		return ""
	}
	reason := h.DescribeDeparture(ctx, host)
	if !history.ContinuesBase(ctx, h.Repo) {
		reason = history.DescribeDiscontinuity(h.Repo, host.Head)
	}
	if reason == "" {
		return ""
	}
	return reason + "; " + s.Command("sync") + " moves its work there all the same"
}

// rebaseCommits gives a checkout the room's commits on top of the project's, or says why not.
func rebaseCommits(ctx context.Context, s *syncer.Pass, c *checkout, host *git.Repository, renamed map[string]map[string]string) (objection string, err error) {
	objects := store.RebaseRepo(c.Bare, c.Repo)
	plan, err := history.PlanRebase(ctx, s.Workspace, c.History, host.Tip(), renamed)
	if err != nil {
		return "", err
	}
	result, err := objects.Rewrite(ctx, plan)
	if err == nil && result.Conflict != nil && s.Options.Requested { // git can go on only with a list of ordinary commits
		plan.Linear = true
		result, err = objects.Rewrite(ctx, plan)
	}
	if err != nil {
		return fmt.Sprintf("its commits cannot be rebased: %.300s", err), context.Cause(ctx)
	}
	c.tip, c.conflict, renamed[c.At] = result.Tip, result.Conflict, result.Renamed
	switch {
	case c.conflict != nil:
		return conflictReason(s, merge.CommitConflicts(c.History, c.conflict)), nil
	case result.Count > 0 && c.tip != c.RoomTip && git.IsPushed(c.RoomTip, c.RoomRefs) && !s.Options.Requested && !s.Traits.InPlace:
		return "it has pushed its commits; " + s.Command("sync") + " rebases them all the same", nil
	}
	return "", nil
}

func conflictReason(s *syncer.Pass, conflicts []merge.Conflict) string {
	return fmt.Sprintf("its work conflicts with the project's in %s; %s leaves that in the room to resolve", text.List(merge.ConflictPaths(conflicts)), s.Command("sync"))
}

// Begin comes before a replay's first change in the room. From here on, a sync that is killed is finished by the next.
func Begin(s *syncer.Pass, p *Plan, top *git.Repository) error {
	s.Report.Stayed, s.Report.Conflicts = p.Stay, p.conflicts
	if !s.Traits.InPlace {
		s.Report.BothChanged = append(s.Report.BothChanged, merge.ConflictPaths(p.conflicts)...)
	}
	if p.Stay != "" || len(p.checkouts)+len(p.files) == 0 {
		return nil
	}
	for _, c := range p.checkouts {
		c.Onto = store.ProjectRepository(top, c.Repo).Tip()
	}
	s.Replaying, s.Dirty = true, true
	return s.Checkpoint()
}

// WriteFiles makes a replay's changes to the files of a room that is not running.
func WriteFiles(s *syncer.Pass, p *Plan) error {
	for _, rewrites := range [][]merge.Rewrite{p.rescues, p.files} {
		if len(rewrites) > 0 && p.Stay == "" {
			if err := merge.RewriteAll(s.Workspace, rewrites); err != nil {
				return err
			}
		}
	}
	return nil
}
