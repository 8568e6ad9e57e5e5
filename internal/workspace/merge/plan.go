package merge

import (
	"context"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
)

// A Step makes one change in the project, and keeps whatever else the user has done to the file.
// Apply, undo and a direct room's restore are all lists of steps.
type Step struct {
	store.Effect

	Change   changes.Change
	From, To content.Digest
	Found    safefs.Info // the project's file when it was checked; zero if there was none
	Staged   string      // the new content, beside where it will go
	Vacated  string      // another spelling of the path, or of a folder above it, that earlier steps delete

	work             bool   // it is a change of the room's, and not the undoing of one
	unwritten        bool   // it is only being planned, so the project need not be writable
	Moved            bool   // it makes the room's edit of a file that was at another path
	RenamedInRoom    *Step  // adds the file that this one deletes, under a name at which the user's edit does not merge
	renamedInProject string // the user's new name for the file that this deletes
	DeletedInProject string // the path from which the room has moved this file, and at which the user has deleted it
}

// EffectsOf gives the part of each step that is stored.
func EffectsOf(steps []*Step) []*store.Effect {
	effects := make([]*store.Effect, len(steps))
	for i, s := range steps {
		effects[i] = &s.Effect
	}
	return effects
}

// IsMerged reports whether the result is neither side's.
func (s *Step) IsMerged() bool { return (s.After != s.New.Base || s.Moved) && !s.Idle() }

// PlanChanges is plan for the room's changes. It gives more steps where the user has moved a file.
func PlanChanges(ctx context.Context, w *store.Workspace, steps []*Step, unwritten bool) ([]*Step, []Conflict, error) {
	steps, err := followRenames(ctx, w, steps)
	if err != nil {
		return nil, nil, err
	}
	for _, s := range steps {
		s.work, s.unwritten = true, unwritten
	}
	conflicts, err := PlanSteps(ctx, w, steps)
	return steps, conflicts, err
}

// IsContested reports whether the user has touched a path that the room has changed, or has put a file in its way.
func IsContested(w *store.Workspace, c changes.Change) bool {
	e := w.Files[c.Path]
	unchanged, _, _ := content.Matches(w.Host, c.Path, e.File(), e.Host)
	if !unchanged || c.Status != changes.Added {
		return !unchanged
	}
	_, blocker := NearestFolder(w, c.Path)
	return blocker != ""
}

// AnyContested reports whether the changes need more than to be copied.
func AnyContested(w *store.Workspace, changed changes.Set) bool {
	return slices.ContainsFunc(changed.Files, func(c changes.Change) bool { return IsContested(w, c) }) ||
		slices.ContainsFunc(changed.Agreed, func(c changes.Change) bool { return c.Status == changes.Deleted }) // the user may have moved it
}

// PlanSteps works out each step's Before and After. It leaves a step that conflicts idle.
func PlanSteps(ctx context.Context, w *store.Workspace, steps []*Step) ([]Conflict, error) {
	// Deletions come first, to make way.
	slices.SortFunc(steps, func(a, b *Step) int {
		if (a.To.Kind == content.Absent) != (b.To.Kind == content.Absent) {
			return int(a.To.Kind) - int(b.To.Kind)
		}
		return strings.Compare(a.Path, b.Path)
	})
	conflicts, deleted := []Conflict{}, map[string]bool{}
	spelled, claimed := &scan.Spellings{Host: w.Host}, map[string]string{}
	folds, unplaced := spelled.FoldsNames(), map[string]string{}
	for _, s := range steps {
		var reason string
		var err error
		if s.MovedTo != "" {
			continue
		} else if s.renamedInProject != "" {
			reason = "it was moved to " + s.renamedInProject + " in the project, and the room has moved or deleted it"
		} else if s.DeletedInProject != "" {
			reason = "the room has moved it from " + s.DeletedInProject + ", which was deleted in the project"
		} else if other := spelled.Other(s.Path); other != "" {
			if reason, err = respell(ctx, w, s, other, deleted); reason != "" {
				unplaced[scan.FoldName(s.Path)] = reason
			}
		} else {
			reason, err = conflict(ctx, w, s, deleted)
		}
		if folds && reason == "" && s.After.Kind != content.Absent {
			reason = claimSpelling(claimed, s.Path)
		}
		switch {
		case err != nil:
			return nil, err
		case reason != "":
			s.Before, s.After, conflicts = content.Digest{}, content.Digest{}, append(conflicts, Conflict{Path: s.Path, Reason: reason})
		case s.After.Kind == content.Absent:
			deleted[s.Path] = true
		}
	}
	// Undo and KeepMine go on past conflicts, and a file that cannot take its new spelling must keep the old.
	for _, s := range steps {
		if len(unplaced) > 0 && deleted[s.Path] && !s.Idle() && unplaced[scan.FoldName(s.Path)] != "" {
			s.Before, s.After, conflicts = content.Digest{}, content.Digest{}, append(conflicts, Conflict{Path: s.Path, Reason: unplaced[scan.FoldName(s.Path)]})
		}
	}
	SortConflicts(conflicts)
	return conflicts, nil
}

// conflict says what of the user's is in a step's way, or gives "".
func conflict(ctx context.Context, w *store.Workspace, s *Step, deleted map[string]bool) (string, error) {
	info, _ := w.Host.Stat(s.Path)
	if info.Size > content.MaxChangeSize && info.Size != s.From.Size && !info.Mode.IsDir() {
		return "it was changed in the project too", nil
	}
	// By content, not by stat: this is the check that the user's edits depend on.
	now, info, err := content.Read(w.Host, s.Path)
	if err != nil {
		return "", err
	}
	s.Before, s.After = store.Entry{Base: now}.File(), s.To
	if s.Before.Kind.IsFile() {
		s.Found, s.Perm = info, info.Mode.Perm()
	}
	if s.Idle() {
		return "", nil
	}
	folder, blocker := NearestFolder(w, s.Path)
	if blocker != "" && !deleted[blocker] {
		return blocker + " is a link or file in the project, and a folder in the room", nil
	}
	if reason := inGitFolder(w, s, folder); reason != "" {
		return reason, nil
	}
	if err := w.Host.Writable(folder); err != nil && !s.unwritten {
		return "", err
	}
	switch {
	case now == s.From:
		return "", nil
	case s.From.Kind == content.Absent && info.Mode.IsDir():
		if _, empty := scan.OnlyFolders(ctx, w.Host, s.Path, deleted); empty {
			return "", nil
		}
		return "the project has a folder there, with other files in it", nil
	case s.From.Kind == content.Absent:
		return "the project has another file of that name", nil
	case now.Kind == content.Absent:
		return "it was deleted in the project", nil
	case !CanMerge(s.From, s.To, now):
		return "it was changed in the project too", nil
	}
	if err := w.Contents().AddIfUnchanged(w.Host, s.Path, now); err != nil {
		return "", err
	}
	var clean bool
	if s.After, clean, err = mergeStep(ctx, w, s, now); err != nil || clean {
		return "", err
	}
	return "it was changed in the project too, and the two do not merge", nil
}

// inGitFolder gives the conflict of a change of the room's in a folder that is, or is in, a bare repository.
func inGitFolder(w *store.Workspace, s *Step, folder string) string {
	for dir := folder; dir != "."; dir = relpath.Parent(dir) {
		if git.IsRepositoryDir(w.Host, dir) && !w.Git.Tracked[dir+"/HEAD"] && s.Change.Status != "" {
			return dir + " is a git folder in the project"
		}
	}
	return ""
}

// NearestFolder finds the deepest real folder of the project above name, and what stands in place of the next one, if anything.
func NearestFolder(w *store.Workspace, name string) (dir, blocker string) {
	for dir = relpath.Parent(name); dir != "."; dir = relpath.Parent(dir) {
		if info, err := w.Host.Stat(dir); err == nil && info.Mode.IsDir() {
			break
		} else if err == nil {
			blocker = dir
		}
	}
	return dir, blocker
}

// ExpandListed moves the entries of the steps' paths from the listings of bulks, where a start has put them, to the
// manifest. A base that undo takes back would otherwise still be found there.
func ExpandListed(w *store.Workspace, steps []*store.Effect) error {
	var names []string
	for _, s := range steps {
		names = append(names, s.Path)
	}
	return changes.TakeFromListings(w, names, func(name string, listed store.Entry) {
		if _, newer := w.Files[name]; !newer {
			w.SetBase(name, listed)
		}
	})
}
