package workspace

import (
	"context"
	"fmt"
	"slices"

	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace/rebase"
)

// A replay is the plan that puts the room's work on the project's present state. It is carried out whole or not at all.
// What the room has not touched needs no plan, and is simply copied.
type replay struct {
	planned   bool   // the room has been looked at
	stay      string // why the room stays at its base instead
	conflicts []Skip
	rescues   []rewrite            // give the room's versions new names, before files drops the old ones
	files     []rewrite            // the paths that both sides have changed
	unmerged  []unmergedFile       // those of them that are left with a conflict
	checkouts map[string]*checkout // by repository, for those in which the room has work
	stopped   *checkout            // has a commit that conflicts; the room stays, in the middle of a rebase
}

// A checkout is where a replay takes a repository in which the room has work.
type checkout struct {
	*history
	head, tip string // the new HEAD, as in that file, and its commit
	conflict  *rebase.Conflict
	changes   []Change // the room's, in all its repositories
}

// planReplay decides whether the room can follow the project, and how.
func (s *syncer) planReplay(ctx context.Context, top *repository, incoming []string) (*replay, error) {
	p := &replay{planned: true, checkouts: map[string]*checkout{}}
	changes, err := s.work(ctx, s.Changes)
	if err != nil {
		return nil, err
	}
	differs := func(name string) bool {
		same, _, _ := holds(s.host, name, s.Files[name].file(), noInfo)
		return !same
	}
	renamed := map[string]map[string]string{}
	for _, r := range slices.Backward(s.repos()) { // submodules first, since their commits may get other names
		var host *repository
		if top != nil {
			host = top.of(r)
		}
		moved := host != nil && (!r.unchanged(host) || s.options.requested)
		if s.roomIsBusy(r) && (host != nil && !r.unmoved(host) || slices.ContainsFunc(incoming, differs)) {
			p.stay = r.about("it is in the middle of a merge, rebase or bisect; finish or abort that there")
		} else if moved {
			err = s.planCheckout(ctx, p, r, host, changes.Files, renamed)
		}
		if err != nil || p.stay != "" {
			return p, err
		}
	}
	if s.traits.InPlace {
		return p, nil
	}
	keptOut := func(c Change) bool { return s.keepsOut(c.Path) }
	changes.Files, changes.agreed = slices.DeleteFunc(changes.Files, keptOut), slices.DeleteFunc(changes.agreed, keptOut)
	if s.anyContested(changes) {
		err = s.planMerges(ctx, p, changes)
	}
	if err == nil && p.stay == "" {
		err = s.planCommittedMerges(ctx, p)
	}
	return p, err
}

// planCheckout adds to a replay what happens to one repository that has changed in the project.
func (s *syncer) planCheckout(ctx context.Context, p *replay, r repo, host *repository, changes []Change, renamed map[string]map[string]string) error {
	head, refs, err := s.roomRefs(ctx, r)
	if err != nil {
		return nil //nolint:nilerr // syncGit makes a new .git, or says what is wrong with this one
	}
	tip, edited := resolve(head, refs), r.holdsAny(changes)
	if !edited && !r.mayHaveCommits(tip) {
		return nil
	}
	h, err := s.history(ctx, r, false)
	if err != nil {
		p.stay = r.about(fmt.Sprintf("its commits cannot be read (%.300s); mend them in %s", err, s.command("run")))
		return context.Cause(ctx)
	}
	committed := r.mayHaveCommits(tip) && len(h.commits) > 0
	c := &checkout{history: h, head: head, tip: tip, changes: changes}
	switch {
	case !committed && (!edited || s.traits.InPlace && !r.continues(ctx)):
		return nil
	case r.midOperation():
		p.stay = r.about("the project is in the middle of a merge, rebase or bisect; finish or abort that")
		return nil
	case r.unmoved(host) && (!s.options.requested || !committed || h.departure(ctx, host) == ""): // only the index has changed
		p.checkouts[r.at] = c
		return nil
	}
	if c.tip = host.tip(); !h.onOwnBranch(host) {
		c.head = host.head
	}
	objection := s.objection(ctx, h, host)
	if objection == "" && committed {
		if objection, err = s.rebaseCommits(ctx, c, host, renamed); err != nil {
			return err
		}
	}
	switch {
	case objection == "":
		p.checkouts[r.at] = c
	// A room that works in place cannot stay at its base, so its commits are set aside.
	case s.traits.InPlace:
		if c.conflict != nil {
			p.conflicts = append(p.conflicts, h.describe(c.conflict)...)
		}
	case c.conflict != nil:
		p.stay, p.conflicts = r.about(objection), h.describe(c.conflict)
		if s.options.requested {
			p.stopped = c
		}
	default:
		p.stay = r.about(objection)
	}
	return nil
}

// onOwnBranch reports whether the room has left the base's branch for one that the project does not have, or for none.
func (h *history) onOwnBranch(host *repository) bool {
	branch := branchOf(h.roomHead)
	return !sameBranch(h.roomHead, h.Head) && host.refs[branch] == "" && h.roomHead != host.head
}

// objection says why a start does not move a room's work unasked, or gives "".
func (s *syncer) objection(ctx context.Context, h *history, host *repository) string {
	if s.options.requested {
		return ""
	}
	reason := h.departure(ctx, host)
	if !h.continues(ctx) {
		reason = h.discontinuity(host.head)
	}
	if reason == "" {
		return ""
	}
	return reason + "; " + s.command("sync") + " moves its work there all the same"
}

// rebaseCommits gives a checkout the room's commits on top of the project's, or says why not.
func (s *syncer) rebaseCommits(ctx context.Context, c *checkout, host *repository, renamed map[string]map[string]string) (objection string, err error) {
	objects := c.bare.objects(c.repo)
	plan, err := s.planRebase(ctx, c.history, host.tip(), renamed)
	if err != nil {
		return "", err
	}
	result, err := objects.Rewrite(ctx, plan)
	if err == nil && result.Conflict != nil && s.options.requested { // git can go on only with a list of ordinary commits
		plan.Linear = true
		result, err = objects.Rewrite(ctx, plan)
	}
	if err != nil {
		return fmt.Sprintf("its commits cannot be rebased: %.300s", err), context.Cause(ctx)
	}
	c.tip, c.conflict, renamed[c.at] = result.Tip, result.Conflict, result.Renamed
	switch {
	case c.conflict != nil:
		return s.conflictReason(c.describe(c.conflict)), nil
	case result.Count > 0 && c.tip != c.roomTip && pushed(c.roomTip, c.roomRefs) && !s.options.requested && !s.traits.InPlace:
		return "it has pushed its commits; " + s.command("sync") + " rebases them all the same", nil
	}
	return "", nil
}

func (s *syncer) conflictReason(conflicts []Skip) string {
	return fmt.Sprintf("its work conflicts with the project's in %s; %s leaves that in the room to resolve", text.List(pathsOf(conflicts)), s.command("sync"))
}

func pathsOf(skips []Skip) []string {
	paths := make([]string, len(skips))
	for i, s := range skips {
		paths[i] = s.Path
	}
	return paths
}

// beginReplay comes before a replay's first change in the room. From here on, a sync that is killed is finished by the next.
func (s *syncer) beginReplay(p *replay, top *repository) error {
	s.report.Stayed, s.report.Conflicts = p.stay, p.conflicts
	if !s.traits.InPlace {
		s.report.BothChanged = append(s.report.BothChanged, pathsOf(p.conflicts)...)
	}
	if p.stay != "" || len(p.checkouts)+len(p.files) == 0 {
		return nil
	}
	for _, c := range p.checkouts {
		c.Onto = top.of(c.repo).tip()
	}
	s.Replaying, s.dirty = true, true
	return s.write()
}

// replayFiles makes a replay's changes to the files of a room that is not running.
func (s *syncer) replayFiles(p *replay) error {
	for _, rewrites := range [][]rewrite{p.rescues, p.files} {
		if len(rewrites) > 0 && p.stay == "" {
			if err := s.rewrite(rewrites); err != nil {
				return err
			}
		}
	}
	return nil
}
