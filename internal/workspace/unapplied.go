package workspace

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/agent-room/room/internal/safefs"
)

// settleMerged takes the room's changes for applied once the user has merged their export.
func (s *syncer) settleMerged(ctx context.Context) error {
	if len(s.Git.Exported) == 0 {
		return nil
	}
	n, err := s.readNotes()
	if top, _ := s.repoAt(""); err != nil || !s.Git.Exported[n.Commit] || !top.merged(ctx, n.Commit) {
		return err
	}
	for name, c := range n.Exported {
		if now, _, err := readFile(s.own(), name); err == nil && now == c && s.keep(s.own(), name, c) == nil {
			s.setBase(name, entry{Base: c})
		}
	}
	top, _ := s.repoAt("")
	if head, refs, err := s.roomRefs(ctx, top); err == nil && n.RoomTip != "" && resolve(head, refs) == n.RoomTip {
		top.delivered(n.RoomTip, n.Commit)
	}
	if err := s.write(); err != nil {
		return err
	}
	return s.editNotes(func(n *notes) {
		n.Exported, n.Export, n.Commit = nil, "", ""
		for id := range n.Taken {
			n.Taken[id] = true
		}
	})
}

// Unapplied describes the work that only the room has and how to get it out, or gives "".
func (w *Workspace) Unapplied(ctx context.Context, list func([]string) string) (string, error) {
	changes, err := w.Changes(ctx)
	if err != nil {
		return "", err
	}
	held, err := w.findHeldWork(ctx)
	if err != nil {
		return "", err
	}
	recorded := w.Git.Exported
	w.Git.Exported = held.commits
	defer func() { w.Git.Exported = recorded }()
	var files, skipped []string
	for _, f := range changes.Files {
		if !held.holdsFile(w.own(), f.Path) {
			files = append(files, f.Path)
		}
	}
	for _, s := range changes.Skipped {
		if s.Reason != reasonSpecial {
			skipped = append(skipped, s.Path)
		}
	}
	// Files that were changed in place are safe in the project.
	if w.traits.InPlace {
		files, skipped = nil, nil
	}
	switch {
	case len(files) > 0:
		return fmt.Sprintf("unapplied work (%s); take it with %s", list(files), w.command("apply")), nil
	case len(skipped) > 0:
		return fmt.Sprintf("files that cannot be applied (%s); copy them from %s", list(skipped), Tree(w.dir)), nil
	}
	if work := w.unappliedWorkTree(ctx, list); work != "" {
		return work, nil
	}
	var commits, refs []string
	for _, r := range w.repos() {
		head, all, err := w.roomRefs(ctx, r)
		if errors.Is(err, errUnreadable) && w.hasObjects(r) {
			return fmt.Sprintf("a repository that cannot be read and may hold commits (%s): %v", list([]string{r.dotGit()}), err), nil
		} else if err != nil {
			continue
		}
		own, elsewhere := w.unappliedHistory(ctx, r, head, all, true)
		commits, refs = append(commits, own...), append(refs, elsewhere...)
	}
	switch {
	case len(commits) > 0:
		return fmt.Sprintf("unapplied commits (%s); take them with %s", list(commits), w.command("apply")), nil
	case len(refs) > 0:
		return fmt.Sprintf("work that is not checked out (%s); merge or pop it in %s and then apply, or save it with %s", list(refs), w.command("run"), w.command("export", "--bundle", "FILE")), nil
	}
	return "", context.Cause(ctx) // refs that were not read to the end look like none
}

// hasObjects reports whether anything is left of the room's repository that commits could be recovered from.
func (w *Workspace) hasObjects(r repo) bool {
	_, err := w.tree.Stat(w.gitOf(r) + "/objects")
	info, _ := w.tree.Stat(w.gitOf(r))
	return !safefs.Absent(err) || kindOf(info.Mode).isFile() && info != noInfo // which leads to where the room has moved it
}

// unappliedHistory lists the commit that is checked out, if asked and if it is new, and the refs whose
// commits neither it nor the project's include.
func (w *Workspace) unappliedHistory(ctx context.Context, r repo, head string, all map[string]string, checkedOut bool) (commits, refs []string) {
	tip, stranded := resolve(head, all), r.stranded(head, w.withStashes(r, all))
	inWorkTrees := w.workTreeRefsOf(r) // which are named with their files
	stranded = slices.DeleteFunc(stranded, func(name string) bool { return inWorkTrees[name] })
	own := checkedOut && r.isNew(tip) && !r.Exported[tip] && !pushed(tip, all)
	if !own && len(stranded) == 0 {
		return nil, nil
	}
	h, err := w.history(ctx, r, true)
	if own && (err != nil || len(h.commits) > 0) {
		commits = append(commits, r.at+shortRef(tip))
	}
	safe := slices.Concat(r.known(), sortedKeys(r.Exported))
	if isObjectName(tip) {
		safe = append(safe, tip)
	}
	for _, name := range stranded {
		if err != nil || !h.bare.reaches(ctx, all[name], safe...) {
			refs = append(refs, r.at+name)
		}
	}
	return commits, refs
}
