// Package replay puts a room's work on top of what the project has become.
//
// A room meets a change of the project's in one of three ways (decide.go). If it has no work, it follows. If it has,
// its commits are rebased and its files are merged, which is a replay. If that cannot be done, it stays at its base,
// whole. The user can then request the sync, which leaves the conflict in the room as git would.
//
// NewPlan decides, and Begin, WriteFiles, WriteCommitted and WriteGit carry the plan out in a stopped room. OnRequest
// also handles a running room, which is sent all edits as one update. The host writes a room's .git as plain files,
// because it may run nothing that the room has configured.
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

// A Plan puts the room's work on the project's present state. It is carried out whole or not at all.
// What the room has not touched needs no plan, and is simply copied.
type Plan struct {
	Planned   bool   // the plan comes from NewPlan; the zero Plan simply follows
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

// renamedCommits gives, for each repository by its place, the new name of each commit that has been rebased.
type renamedCommits = map[string]map[string]string

// NewPlan decides whether the room can follow the project, and how. Top is the project's repository, or nil if that is
// unchanged, and incoming has the files that the project may have changed.
func NewPlan(ctx context.Context, s *syncer.Pass, top *git.Repository, incoming []string) (*Plan, error) {
	p := &Plan{Planned: true, checkouts: map[string]*checkout{}}
	changed, err := merge.RoomChanges(ctx, s.Workspace, func(ctx context.Context) (changes.Set, error) {
		return changes.List(ctx, s.Workspace)
	})
	if err != nil {
		return nil, err
	}
	differs := func(name string) bool {
		same, _, _ := content.Matches(s.Host, name, s.Files[name].File(), content.NoInfo)
		return !same
	}
	renamed := renamedCommits{}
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
	if s.Traits.EditsProject {
		return p, nil
	}
	keptOut := func(c changes.Change) bool { return s.Excludes(c.Path) }
	changed.Files = slices.DeleteFunc(changed.Files, keptOut)
	changed.Agreed = slices.DeleteFunc(changed.Agreed, keptOut)
	if merge.AnyContested(s.Workspace, changed) {
		err = planMerges(ctx, s, p, changed)
	}
	if err == nil && p.Stay == "" {
		err = planCommittedMerges(ctx, s, p)
	}
	return p, err
}

// planCheckout adds to a replay what happens to one repository that has changed in the project.
func planCheckout(
	ctx context.Context, s *syncer.Pass, p *Plan, r store.Repo, host *git.Repository, work []changes.Change, renamed renamedCommits,
) error {
	head, refs, err := history.RoomRefs(ctx, s.Workspace, r)
	if err != nil {
		return nil //nolint:nilerr // WriteGit makes a new .git, or says what is wrong with this one
	}
	tip := git.ResolveHead(head, refs)
	edited := changes.AnyInRepo(r, work)
	if !edited && !r.MayHaveCommits(tip) {
		return nil
	}
	h, err := history.Take(ctx, s.Workspace, r, false)
	if err != nil {
		p.Stay = r.MessagePrefix(fmt.Sprintf("its commits cannot be read (%.300s); mend them in %s", err, s.Command("run")))
		return context.Cause(ctx)
	}
	c := &checkout{History: h, head: head, tip: tip, changes: work}
	facts := workFacts{
		committed:      r.MayHaveCommits(tip) && len(h.Commits) > 0,
		edited:         edited,
		inPlace:        s.Traits.EditsProject,
		requested:      s.Options.Requested,
		projectUnmoved: r.Unmoved(host),
		projectBusy:    r.MidOperation,
		continuesBase:  func() bool { return history.ContinuesBase(ctx, r) },
		departs:        func() bool { return h.DescribeDeparture(ctx, host) != "" },
	}
	switch decideCourse(facts) {
	case follow:
	case waitForProject:
		p.Stay = r.MessagePrefix("the project is in the middle of a merge, rebase or bisect; finish or abort that")
	case keepCommit:
		p.checkouts[r.At] = c
	case tryReplay:
		return planReplay(ctx, s, p, c, host, facts, renamed)
	}
	return nil
}

// planReplay moves a checkout to the project's commit, or adds to the plan why it cannot go there.
func planReplay(
	ctx context.Context, s *syncer.Pass, p *Plan, c *checkout, host *git.Repository, work workFacts, renamed renamedCommits,
) (err error) {
	c.tip = host.Tip()
	if !c.OnOwnBranch(host) {
		c.head = host.Head
	}
	reason := objection(ctx, s, c.History, host)
	if reason == "" && work.committed {
		if reason, err = rebaseCommits(ctx, s, c, host, renamed); err != nil {
			return err
		}
	}
	facts := replayFacts{objection: reason != "", conflict: c.conflict != nil, inPlace: work.inPlace, requested: work.requested}
	switch decideOutcome(facts) {
	case replayed:
		p.checkouts[c.At] = c
	case commitsSetAside:
	case stoppedInRebase:
		p.stopped = c
		p.Stay = c.MessagePrefix(reason)
	case stayed:
		p.Stay = c.MessagePrefix(reason)
	}
	if facts.conflict {
		p.conflicts = append(p.conflicts, merge.CommitConflicts(c.History, c.conflict)...)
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

// rebaseCommits gives a checkout the room's commits on top of the project's, or returns why it cannot.
func rebaseCommits(ctx context.Context, s *syncer.Pass, c *checkout, host *git.Repository, renamed renamedCommits) (string, error) {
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
	c.tip = result.Tip
	c.conflict = result.Conflict
	renamed[c.At] = result.Renamed
	rewritten := result.Count > 0 && c.tip != c.RoomTip
	switch {
	case c.conflict != nil:
		return conflictReason(s, merge.CommitConflicts(c.History, c.conflict)), nil
	case rewritten && git.IsPushed(c.RoomTip, c.RoomRefs) && !s.Options.Requested && !s.Traits.EditsProject:
		return "it has pushed its commits; " + s.Command("sync") + " rebases them all the same", nil
	}
	return "", nil
}

// conflictReason says why a room with conflicts stays, and what the user can do.
func conflictReason(s *syncer.Pass, conflicts []merge.Conflict) string {
	return fmt.Sprintf("its work conflicts with the project's in %s; %s leaves that in the room to resolve",
		text.List(merge.ConflictPaths(conflicts)), s.Command("sync"))
}

// Begin comes before a replay's first change in the room. From here on, a sync that is killed is finished by the next.
func Begin(s *syncer.Pass, p *Plan, top *git.Repository) error {
	s.Report.Stayed = p.Stay
	s.Report.Conflicts = p.conflicts
	if !s.Traits.EditsProject {
		s.Report.BothChanged = append(s.Report.BothChanged, merge.ConflictPaths(p.conflicts)...)
	}
	if p.Stay != "" || len(p.checkouts)+len(p.files) == 0 {
		return nil
	}
	for _, c := range p.checkouts {
		c.Onto = store.ProjectRepository(top, c.Repo).Tip()
	}
	s.Replaying = true
	s.Dirty = true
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
