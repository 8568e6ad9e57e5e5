package workspace

import (
	"context"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/safefs"
)

// A step makes one change in the project, and keeps whatever else the user has done to the file.
// Apply, undo and a direct room's restore are all lists of steps.
type step struct {
	effect

	change   Change
	from, to content
	found    safefs.Info // the project's file when it was checked; zero if there was none
	staged   string      // the new content, beside where it will go
	vacated  string      // another spelling of the path, or of a folder above it, that earlier steps delete

	work             bool   // it is a change of the room's, and not the undoing of one
	unwritten        bool   // it is only being planned, so the project need not be writable
	moved            bool   // it makes the room's edit of a file that was at another path
	renamedInRoom    *step  // adds the file that this one deletes, under a name at which the user's edit does not merge
	renamedInProject string // the user's new name for the file that this deletes
	deletedInProject string // the path from which the room has moved this file, and at which the user has deleted it
}

// effectsOf gives the part of each step that is stored.
func effectsOf(steps []*step) []*effect {
	effects := make([]*effect, len(steps))
	for i, s := range steps {
		effects[i] = &s.effect
	}
	return effects
}

// merged reports whether the result is neither side's.
func (s *step) merged() bool { return (s.After != s.New.Base || s.moved) && !s.Idle() }

// planChanges is plan for the room's changes. It gives more steps where the user has moved a file.
func (w *Workspace) planChanges(ctx context.Context, steps []*step, unwritten bool) ([]*step, []Skip, error) {
	steps, err := w.followRenames(ctx, steps)
	if err != nil {
		return nil, nil, err
	}
	for _, s := range steps {
		s.work, s.unwritten = true, unwritten
	}
	conflicts, err := w.plan(ctx, steps)
	return steps, conflicts, err
}

// contested reports whether the user has touched a path that the room has changed, or has put a file in its way.
func (w *Workspace) contested(c Change) bool {
	e := w.Files[c.Path]
	unchanged, _, _ := holds(w.host, c.Path, e.file(), e.Host)
	if !unchanged || c.Status != Added {
		return !unchanged
	}
	_, blocker := w.nearestFolder(c.Path)
	return blocker != ""
}

// anyContested reports whether the changes need more than to be copied.
func (w *Workspace) anyContested(changes Changes) bool {
	return slices.ContainsFunc(changes.Files, w.contested) ||
		slices.ContainsFunc(changes.agreed, func(c Change) bool { return c.Status == Deleted }) // the user may have moved it
}

// plan works out each step's Before and After. It leaves a step that conflicts idle.
func (w *Workspace) plan(ctx context.Context, steps []*step) ([]Skip, error) {
	// Deletions come first, to make way.
	slices.SortFunc(steps, func(a, b *step) int {
		if (a.to.Kind == absent) != (b.to.Kind == absent) {
			return int(a.to.Kind) - int(b.to.Kind)
		}
		return strings.Compare(a.Path, b.Path)
	})
	conflicts, deleted := []Skip{}, map[string]bool{}
	spelled, claimed := &spellings{host: w.host}, map[string]string{}
	folds, unplaced := spelled.folds(), map[string]string{}
	for _, s := range steps {
		var reason string
		var err error
		if s.MovedTo != "" {
			continue
		} else if s.renamedInProject != "" {
			reason = "it was moved to " + s.renamedInProject + " in the project, and the room has moved or deleted it"
		} else if s.deletedInProject != "" {
			reason = "the room has moved it from " + s.deletedInProject + ", which was deleted in the project"
		} else if other := spelled.other(s.Path); other != "" {
			if reason, err = w.respell(ctx, s, other, deleted); reason != "" {
				unplaced[fold(s.Path)] = reason
			}
		} else {
			reason, err = w.conflict(ctx, s, deleted)
		}
		if folds && reason == "" && s.After.Kind != absent {
			reason = claimSpelling(claimed, s.Path)
		}
		switch {
		case err != nil:
			return nil, err
		case reason != "":
			s.Before, s.After, conflicts = content{}, content{}, append(conflicts, Skip{s.Path, reason})
		case s.After.Kind == absent:
			deleted[s.Path] = true
		}
	}
	// Undo and KeepMine go on past conflicts, and a file that cannot take its new spelling must keep the old.
	for _, s := range steps {
		if len(unplaced) > 0 && deleted[s.Path] && !s.Idle() && unplaced[fold(s.Path)] != "" {
			s.Before, s.After, conflicts = content{}, content{}, append(conflicts, Skip{s.Path, unplaced[fold(s.Path)]})
		}
	}
	sortSkips(conflicts)
	return conflicts, nil
}

// conflict says what of the user's is in a step's way, or gives "".
func (w *Workspace) conflict(ctx context.Context, s *step, deleted map[string]bool) (string, error) {
	info, _ := w.host.Stat(s.Path)
	if info.Size > maxChange && info.Size != s.from.Size && !info.Mode.IsDir() {
		return "it was changed in the project too", nil
	}
	// By content, not by stat: this is the check that the user's edits depend on.
	now, info, err := read(w.host, s.Path)
	if err != nil {
		return "", err
	}
	s.Before, s.After = entry{Base: now}.file(), s.to
	if s.Before.Kind.isFile() {
		s.found, s.Perm = info, info.Mode.Perm()
	}
	if s.Idle() {
		return "", nil
	}
	folder, blocker := w.nearestFolder(s.Path)
	if blocker != "" && !deleted[blocker] {
		return blocker + " is a link or file in the project, and a folder in the room", nil
	}
	if reason := w.inGitFolder(s, folder); reason != "" {
		return reason, nil
	}
	if err := w.host.Writable(folder); err != nil && !s.unwritten {
		return "", err
	}
	switch {
	case now == s.from:
		return "", nil
	case s.from.Kind == absent && info.Mode.IsDir():
		if _, empty := onlyFolders(ctx, w.host, s.Path, deleted); empty {
			return "", nil
		}
		return "the project has a folder there, with other files in it", nil
	case s.from.Kind == absent:
		return "the project has another file of that name", nil
	case now.Kind == absent:
		return "it was deleted in the project", nil
	case !mergeable(s.from, s.to, now):
		return "it was changed in the project too", nil
	}
	if err := w.keep(w.host, s.Path, now); err != nil {
		return "", err
	}
	var clean bool
	if s.After, clean, err = w.mergeStep(ctx, s, now); err != nil || clean {
		return "", err
	}
	return "it was changed in the project too, and the two do not merge", nil
}

// inGitFolder gives the conflict of a change of the room's in a folder that is, or is in, a bare repository.
func (w *Workspace) inGitFolder(s *step, folder string) string {
	for dir := folder; dir != "."; dir = parent(dir) {
		if isGitDir(w.host, dir) && !w.Git.Tracked[dir+"/HEAD"] && s.change.Status != "" {
			return dir + " is a git folder in the project"
		}
	}
	return ""
}

// nearestFolder finds the deepest real folder of the project above name, and what stands in place of the next one, if anything.
func (w *Workspace) nearestFolder(name string) (dir, blocker string) {
	for dir = parent(name); dir != "."; dir = parent(dir) {
		if info, err := w.host.Stat(dir); err == nil && info.Mode.IsDir() {
			break
		} else if err == nil {
			blocker = dir
		}
	}
	return dir, blocker
}
