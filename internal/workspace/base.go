package workspace

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/workspace/rebase"
)

// A room is a branch. Its base is the project's commit, index and files when the two last agreed, and its HEAD,
// index and files always belong to that one base. The manifest has the files, and each gitState the rest.

// projectBase is the base's commit in the project.
func (r repo) projectBase() string { return cmp.Or(r.Last, r.tip()) }

// roomBase is that commit as the room has it. The two differ after an apply that has rebased, filtered or signed commits.
func (r repo) roomBase() string { return cmp.Or(r.Agreed, r.projectBase()) }

// unmoved reports whether the project is on the base's branch, at the very commit that the room has for its base.
func (r repo) unmoved(host *repository) bool {
	return sameBranch(host.head, r.Head) && host.tip() == r.roomBase()
}

// unchanged reports whether the project still has the base's HEAD, and all that was staged in it. What the user has
// staged since is no reason to touch the room's index.
func (r repo) unchanged(host *repository) bool {
	staged := host.stagedEntries()
	for path, entry := range r.Staged {
		if now, ok := staged[path]; !ok || now != entry {
			return false
		}
	}
	return r.unmoved(host) && !r.midOperation()
}

// continues reports whether what the project has checked out has the base in its history.
func (r repo) continues(ctx context.Context) bool {
	return r.projectBase() == "" || r.merged(ctx, r.projectBase())
}

// discontinuity says that the project has left the base behind.
func (r repo) discontinuity(head string) string {
	if sameBranch(head, r.Head) {
		return "the project's history has changed, and no longer has the commit " + shortRef(r.projectBase()) + " that the room started from"
	}
	return "the project is on " + shortRef(head) + ", which does not continue " + shortRef(r.Head)
}

// mayHaveCommits reports whether a room that is at a commit may have any to give. A submodule that is at another of its
// own commits has none.
func (r repo) mayHaveCommits(tip string) bool {
	return isObjectName(tip) && tip != r.roomBase() && !r.Delivered[tip] && (r.at == "" || r.isNew(tip))
}

// holdsAny reports whether any of the changes is in the repository's folder.
func (r repo) holdsAny(changes []Change) bool {
	return slices.ContainsFunc(changes, func(c Change) bool { return strings.HasPrefix(c.Path, r.at) })
}

// departure says how the room has left its base's branch, other than for a new one of its own, or gives "".
func (h *history) departure(ctx context.Context, host *repository) string {
	branch := branchOf(h.roomHead)
	if tip := host.refs[branch]; tip != "" && tip != host.tip() && h.roomHead != h.Head {
		return "the room is on " + shortRef(branch) + ", and the project on " + shortRef(host.head)
	}
	if base := h.roomBase(); base != "" && !h.bare.reaches(ctx, base, h.roomTip) {
		return "the room's history no longer has the commit " + shortRef(base) + " that it started from, as after an amend or a reset"
	}
	return ""
}

// planRebase gives the plan that makes the room's commits continue one of the project's. Renamed has the commits of
// submodules that have been rewritten, by repository.
func (w *Workspace) planRebase(ctx context.Context, h *history, onto string, renamed map[string]map[string]string) (rebase.Plan, error) {
	base := h.roomBase()
	plan := rebase.Plan{Tip: h.roomTip, Base: base, Since: commitsOf(base, onto), Substitutes: map[string]func(string) string{}}
	if onto != "" && (!h.bare.reaches(ctx, onto, h.roomTip) || base != "" && !h.bare.reaches(ctx, base, onto)) {
		attributes, _ := w.host.ReadFile(h.at+".gitattributes", maxIgnoreFile) // there may be none
		plan.Onto, plan.Attributes = onto, string(attributes)
		plan.Departed = base != "" && !h.bare.reaches(ctx, base, h.roomTip)
	}
	for _, sub := range w.repos() {
		name, inside := strings.CutPrefix(sub.name(), h.at)
		commits := cloneMap(renamed[sub.at])
		if sub.Agreed != "" && sub.Agreed != sub.Last {
			commits[sub.Agreed] = sub.Last
		}
		maps.DeleteFunc(commits, func(old, renamed string) bool { return old == renamed })
		if !inside || sub.at == h.at || len(commits) == 0 {
			continue
		}
		// The submodule's commits now continue the project's, so a move of the project's there is no conflict.
		moved, err := h.bare.compare(ctx, h.projectBase(), onto, name)
		if err != nil {
			return plan, err
		}
		for _, c := range moved {
			commits[parseBlob(c.Old).id] = parseBlob(c.New).id
		}
		plan.Substitutes[name] = func(entry string) string {
			if commit := commits[parseBlob(entry).id]; commit != "" && strings.HasPrefix(entry, gitlink) {
				return gitlink + " " + commit
			}
			return entry
		}
	}
	return plan, nil
}

// commitsOf leaves out what names no commit, such as the tip of an unborn branch.
func commitsOf(names ...string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return !isObjectName(name) })
}

// work looks at the room's changes for a review or a replay. It first brings the base up to what the room has itself
// taken of the project's, and the room's files into the form that the user's filters give them.
func (w *Workspace) work(ctx context.Context, look func(context.Context) (Changes, error)) (Changes, error) {
	changes, err := look(ctx)
	if err != nil {
		return changes, err
	}
	advanced, err := w.advanceBases(ctx)
	if advanced && err == nil {
		changes, err = look(ctx)
	}
	if err != nil {
		return changes, err
	}
	rewrites, leftOut, err := w.planSmudge(ctx, changes.Files)
	if len(rewrites) > 0 && err == nil {
		if err = w.rewrite(rewrites); err == nil {
			changes, err = look(ctx)
		}
	}
	for _, s := range leftOut {
		changes.Files = slices.DeleteFunc(changes.Files, func(c Change) bool { return c.Path == s.Path })
		if s.Reason != "" {
			changes.Skipped = append(changes.Skipped, s)
		}
	}
	return changes, err
}

// advanceBases moves each base up to the newest commit of the project's that the room's HEAD has, after the room has
// pulled, or finished a rebase. What it has resolved there would otherwise be a conflict again.
func (w *Workspace) advanceBases(ctx context.Context) (advanced bool, err error) {
	for _, r := range w.repos() {
		h, commit := w.newerBase(ctx, r)
		if commit == "" {
			continue
		}
		// Files that are edited in place follow the project, whatever the room has checked out.
		if !w.traits.InPlace {
			if err := w.shiftFiles(ctx, h, commit); err != nil {
				return false, err
			}
		}
		r.Last, r.Agreed, r.Onto = commit, "", ""
		advanced, w.learned = true, true
	}
	return advanced, context.Cause(ctx)
}

func (w *Workspace) newerBase(ctx context.Context, r repo) (h *history, commit string) {
	head, refs, err := w.roomRefs(ctx, r)
	if tip := resolve(head, refs); err != nil || r.gitDir == "" || tip == r.roomBase() || !isObjectName(tip) || w.roomIsBusy(r) {
		return nil, ""
	}
	project := r.valueOf(ctx, "HEAD")
	if project == r.projectBase() && r.Onto == "" {
		return nil, ""
	}
	if h, err = w.history(ctx, r, false); err != nil { // which a review names
		return nil, ""
	}
	base := r.projectBase()
	if r.Onto != "" && r.Onto != base && h.bare.reaches(ctx, r.Onto, h.roomTip) {
		// A room that has aborted a rebase onto an older commit has that too, below its base.
		if aborted := base != "" && h.bare.reaches(ctx, r.Onto, r.roomBase()) && h.bare.reaches(ctx, r.roomBase(), h.roomTip); !aborted {
			base, commit = r.Onto, r.Onto
		}
	}
	shared, _ := gitOutput(h.bare.git(ctx, "merge-base", project, h.roomTip)) // they may have none
	if shared != "" && shared != base && (base == "" || h.bare.reaches(ctx, base, shared)) {
		commit = shared
	}
	return h, commit
}

// shiftFiles makes in the files of the base the changes that lead from its commit to another. One that does not merge
// with an uncommitted edit of the user's stays as it is.
func (w *Workspace) shiftFiles(ctx context.Context, h *history, commit string) error {
	changes, err := h.bare.compare(ctx, h.projectBase(), commit)
	if h.Agreed != "" && h.bare.has(ctx, h.Agreed) {
		changes, err = h.bare.compare(ctx, h.Agreed, commit)
	}
	if err != nil {
		return err
	}
	before, after := map[string]blob{}, map[string]blob{}
	for _, c := range changes {
		name := h.at + c.Path
		if !covered(w.Hidden, name) && (!w.traits.Sparse || w.Files[name].watched() || w.hasFile(name)) {
			before[c.Path], after[c.Path] = parseBlob(c.Old), parseBlob(c.New)
		}
	}
	from, err := w.checkOutBlobs(ctx, h.repo, h.bare, before, true)
	if err != nil {
		return err
	}
	to, err := w.checkOutBlobs(ctx, h.repo, h.bare, after, true)
	if err != nil {
		return err
	}
	for path, target := range to {
		old := w.Files[h.at+path]
		if err := w.fetch(ctx, old.file()); err != nil {
			return err
		}
		base, clean, err := w.merge(ctx, from[path], target, old.file())
		if err != nil {
			return err
		}
		if dropped, _, _ := holds(w.host, h.at+path, target, noInfo); !clean && dropped { // the user no longer has that edit
			base, clean = target, true
		}
		if clean && base != old.file() {
			w.setBase(h.at+path, entry{Base: base, Forced: old.Forced})
		}
	}
	return nil
}

// roomIsBusy reports whether the room's twin of a repository is in a merge, a rebase or the like.
func (w *Workspace) roomIsBusy(r repo) bool {
	git, err := w.tree.Sub(w.gitOf(r))
	if err != nil {
		return false
	}
	defer git.Close()
	return midOperation(git)
}
