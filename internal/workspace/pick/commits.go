package pick

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace/apply"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/merge"
	"github.com/agent-room/room/internal/workspace/review"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// Commits takes some of the room's commits, in the room's order, with what they change in the files. Each is named by the
// start of its id, or by HEAD or one of the room's branches or tags, and may be followed by ~N or ^.
type Commits []string

// Pick narrows the review to the commits.
func (revisions Commits) Pick(ctx context.Context, w *store.Workspace, r *review.Review, steps []*merge.Step) (picked apply.Picked, err error) {
	if err := refuseInPlace(w); err != nil {
		return picked, err
	}
	if err := refuseProblems(w, r); err != nil {
		return picked, err
	}
	all := topHistory(r)
	if all == nil {
		return picked, store.Findingf("%s has no commits to pick from, outside submodules; %s takes some of its changes", w.Config.Name, w.Command("apply", "-p"))
	}
	line, err := straightLine(ctx, w, all)
	if err != nil {
		return picked, err
	}
	chosen := map[string]bool{}
	for _, revision := range revisions {
		commit := resolve(all, line, revision)
		if !slices.Contains(all.IDs(), commit) {
			return picked, store.Findingf("%.200q does not name one commit that %s has yet to apply, outside submodules; %s lists them",
				revision, w.Config.Name, w.Command("diff", "--commits"))
		}
		chosen[commit] = true
	}
	part, err := historyOf(ctx, all, line, chosen)
	if err != nil {
		return picked, err
	}
	if err := refuseUnpickable(ctx, w, r, all, part); err != nil {
		return picked, err
	}
	changed := changedSteps(r, steps)
	versions, err := versionsAfter(ctx, w, all, part, changed)
	if err != nil {
		return picked, err
	}
	if picked.Doubts, err = unshownDoubts(ctx, w, changed, versions, takenBack(all, part, changed)); err != nil {
		return picked, err
	}
	takenIn := slices.DeleteFunc(r.TakenIn, func(name string) bool {
		return !slices.ContainsFunc(part.Touched, func(c git.TreeChange) bool { return c.Path == name })
	})
	picked.Steps = narrow(r, steps, versions)
	r.Histories = []*history.History{part}
	r.Commits = part.Commits
	r.TakenIn = takenIn
	return picked, nil
}

// straightLine lists the room's commits, oldest first and with those that have been picked before. It refuses a merge.
func straightLine(ctx context.Context, w *store.Workspace, h *history.History) (line []string, err error) {
	list, err := h.Bare.Walk(ctx, []string{h.RoomTip}, h.Since, "rev-list", "--reverse", "--topo-order", "--parents")
	for record := range strings.Lines(list) {
		ids := strings.Fields(record)
		if len(ids) > 2 {
			return nil, store.Findingf("the room's commit %.7s is a merge, and commits are picked only from a straight history; "+
				"rebase it in the room, or take some changes with %s", ids[0], w.Command("apply", "-p"))
		}
		line = append(line, ids[0])
	}
	return line, err
}

// resolve returns the one commit of a line that a revision names, or "". Git cannot be asked, since the room's refs are
// not in any repository of the host's.
func resolve(h *history.History, line []string, revision string) string {
	const shortestID = 4
	name, back, ok := splitRevision(revision)
	if !ok {
		return ""
	}
	commit := h.RoomTip
	if name != "HEAD" && name != "@" {
		commit = cmp.Or(h.RoomRefs[name], h.RoomRefs["refs/tags/"+name], h.RoomRefs[git.BranchPrefix+name])
	}
	if commit == "" && len(name) >= shortestID {
		matches := slices.DeleteFunc(slices.Clone(line), func(id string) bool { return !strings.HasPrefix(id, strings.ToLower(name)) })
		if len(matches) == 1 {
			commit = matches[0]
		}
	}
	if i := slices.Index(line, commit) - back; i >= 0 {
		return line[i]
	}
	return ""
}

// splitRevision takes "NAME~2^" apart into the name, and how many commits it goes back from there.
func splitRevision(revision string) (name string, back int, ok bool) {
	start := strings.IndexAny(revision, "~^")
	if start < 0 {
		return revision, 0, true
	}
	for rest := revision[start:]; rest != ""; {
		sign := rest[0]
		after := strings.TrimLeft(rest[1:], "0123456789")
		count, err := strconv.ParseUint(cmp.Or(rest[1:len(rest)-len(after)], "1"), 10, 16)
		if err != nil || sign != '~' && (sign != '^' || count > 1) {
			return "", 0, false
		}
		back += int(count)
		rest = after
	}
	return revision[:start], back, true
}

// historyOf returns the history that has only the chosen commits of a line.
func historyOf(ctx context.Context, all *history.History, line []string, chosen map[string]bool) (_ *history.History, err error) {
	part := *all
	part.Commits = slices.DeleteFunc(slices.Clone(all.Commits), func(c history.Commit) bool { return !chosen[c.ID] })
	part.RoomTip = part.Commits[len(part.Commits)-1].ID
	part.Skipped = map[string]bool{}
	for _, commit := range line[:slices.Index(line, part.RoomTip)] {
		if !chosen[commit] {
			part.Skipped[commit] = true
		}
	}
	part.Part = &history.Part{Through: all.RoomBase()}
	unbroken := true
	for _, commit := range line {
		unbroken = unbroken && (chosen[commit] || all.Skipped[commit])
		if unbroken {
			part.Part.Through = commit
		} else if chosen[commit] {
			part.Part.Picked = append(part.Part.Picked, commit)
		}
	}
	part.Net = nil
	part.Touched, err = all.ChangesOf(ctx, part.IDs()...)
	return &part, err
}

// refuseUnpickable fails if the commits of part cannot land without the rest of the room's work.
func refuseUnpickable(ctx context.Context, w *store.Workspace, r *review.Review, all, part *history.History) error {
	if part.Part.Through == "" || all.ProjectTip == "" && len(part.Skipped) > 0 {
		return store.Findingf("the room's history began with no commit of the project's; apply its first one before others: %s",
			w.Command("apply", "--commit", git.ShortRef(all.Commits[0].ID)))
	}
	for _, c := range part.Touched {
		if strings.HasPrefix(c.Old, git.Gitlink) || strings.HasPrefix(c.New, git.Gitlink) {
			return store.Findingf("a chosen commit changes the submodule %s, whose own commits cannot be picked with it; %s takes them together",
				c.Path, w.Command("apply"))
		}
	}
	// The attributes that give a file its filter may be in the work that stays behind.
	return apply.RefuseUnfiltered(ctx, w, all, r.Files, part.Touched)
}

// versionsAfter works out what the commits of part make of each changed file's base. A file that the room has put back as
// it was is no change, so it stays as it is, and apply asks about a commit that differs from it.
func versionsAfter(ctx context.Context, w *store.Workspace, all, part *history.History, changed map[string]*merge.Step) (map[string]content.Digest, error) {
	ids := all.IDs()
	upToLast, err := all.ChangesOf(ctx, ids[:slices.Index(ids, part.RoomTip)+1]...)
	if err != nil {
		return nil, err
	}
	chosen, made := byPath(part.Touched), byPath(upToLast)
	filters, err := history.FiltersToStore(ctx, w, all, xmaps.SortedKeys(chosen))
	if err != nil {
		return nil, err
	}
	versions := map[string]content.Digest{}
	for _, name := range xmaps.SortedKeys(chosen) {
		s, edits := changed[name], chosen[name]
		switch {
		case s == nil:
		case len(edits) == len(made[name]) && isBlob(w, all, s.To, git.ParseBlob(edits[len(edits)-1].New)):
			versions[name] = s.To
		case filters[name] != "":
			return nil, store.Findingf("%s has a filter, so its change cannot be divided; commit it in the room, and pick every commit that changes it", name)
		default:
			if versions[name], err = replayEdits(ctx, w, all, s, edits); err != nil {
				return nil, err
			}
		}
	}
	for name, s := range changed { // a move to an ignored place is in no commit, and goes with its deletion
		if version, picked := versions[s.Change.MovedFrom]; picked && version.Kind == content.Absent {
			versions[name] = s.To
		}
	}
	return versions, nil
}

// byPath groups changes that are listed from the last to the first, and gives each path's from the first on.
func byPath(changes []git.TreeChange) map[string][]git.TreeChange {
	grouped := map[string][]git.TreeChange{}
	for _, c := range slices.Backward(changes) {
		grouped[c.Path] = append(grouped[c.Path], c)
	}
	return grouped
}

// isBlob reports whether git could store a content as a blob.
func isBlob(w *store.Workspace, h *history.History, c content.Digest, b git.Blob) bool {
	source, err := w.Contents().Open(c)
	if err != nil {
		return c.Kind == content.Absent && b.Kind == content.Absent
	}
	defer source.Close()
	return h.ReadsAs(source, b)
}

// replayEdits merges into a step's base what some commits do to its file.
func replayEdits(ctx context.Context, w *store.Workspace, h *history.History, s *merge.Step, edits []git.TreeChange) (content.Digest, error) {
	checkOut := func(entry string) (content.Digest, error) {
		files, err := history.CheckOutBlobs(ctx, w, h.Repo, h.Bare, map[string]git.Blob{s.Path: git.ParseBlob(entry)}, false)
		return files[s.Path], err
	}
	version := s.From
	if err := w.Contents().Fetch(ctx, version); err != nil {
		return version, err
	}
	for _, e := range edits {
		from, err := checkOut(e.Old)
		if err != nil {
			return version, err
		}
		to, err := checkOut(e.New)
		if err != nil {
			return version, err
		}
		var clean bool
		if version, clean, err = mergeEdit(ctx, w, from, to, version); err != nil {
			return version, err
		} else if !clean {
			return version, store.Findingf("what the chosen commits do to %s builds on other work of the room's; pick its earlier commits too, or use %s",
				s.Path, w.Command("apply", "-p"))
		}
	}
	return version, nil
}

// mergeEdit is [merge.Files], and also settles an overlap in which one side has all of the other. That is so if a commit
// has taken in the user's uncommitted edit, or if the file has been applied ahead of its commit.
func mergeEdit(ctx context.Context, w *store.Workspace, from, to, now content.Digest) (merged content.Digest, clean bool, err error) {
	if merged, clean, err = merge.Files(ctx, w, from, to, now); clean || err != nil || !merge.CanMerge(to, now) {
		return merged, clean, err
	}
	if clean, err = isOnTheWay(ctx, w, from, now, to); clean || err != nil {
		return to, clean, err
	}
	clean, err = isOnTheWay(ctx, w, from, to, now)
	return now, clean, err
}

// takenBack lists the unchanged files that the commits of part delete or give another mode, and a later commit puts back.
// Apply itself compares only contents, and takes a deletion whose file stays for a git rm --cached.
func takenBack(all, part *history.History, changed map[string]*merge.Step) (names []string) {
	made := byPath(all.Touched)
	for name, edits := range byPath(part.Touched) {
		before, after := git.ParseBlob(edits[0].Old).Kind, git.ParseBlob(edits[len(edits)-1].New).Kind
		putsBack := func(c git.TreeChange) bool {
			return git.ParseBlob(c.Old).Kind == after && git.ParseBlob(c.New).Kind != after
		}
		if changed[name] == nil && before != content.Absent && before != after && slices.ContainsFunc(made[name], putsBack) {
			names = append(names, name)
		}
	}
	return names
}

// unshownDoubts names the files that would get something which the room has since replaced, with some that are known to.
// A diff has not shown that.
func unshownDoubts(ctx context.Context, w *store.Workspace, changed map[string]*merge.Step, versions map[string]content.Digest, unshown []string) ([]string, error) {
	for _, name := range xmaps.SortedKeys(versions) {
		shown, err := isOnTheWay(ctx, w, changed[name].From, versions[name], changed[name].To)
		if err != nil {
			return nil, err
		} else if !shown {
			unshown = append(unshown, name)
		}
	}
	if len(unshown) == 0 {
		return nil, nil
	}
	slices.Sort(unshown)
	return []string{fmt.Sprintf("the chosen commits make changes to %s that the room has since replaced, so only %s shows them",
		text.List(unshown), w.Command("diff", "--commits"))}, nil
}
