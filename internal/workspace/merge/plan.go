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

	Change   changes.Change // the room's change; zero if the step undoes one
	From, To content.Digest // the change to make, which is merged into the project's file
	Found    safefs.Info    // the project's file when it was checked; zero if there was none
	Staged   string         // the temporary file with the new content, beside where it will go
	Vacated  string         // another spelling of the path, or of a folder above it, that earlier steps delete

	isRoomChange bool // the step makes a change of the room's, and does not undo one
	planOnly     bool // the step will not be carried out, so the project need not be writable

	// The rest is set where one side has renamed the file.
	Moved            bool   // the step makes the room's edit of a file that was at another path
	RenamedInRoom    *Step  // adds the file that this step deletes, under a name at which the user's edit does not merge
	DeletedInProject string // the path from which the room has moved this file, and at which the user has deleted it
	renamedInProject string // the user's new name for the file that this step deletes
}

// EffectsOf gives the part of each step that is stored.
func EffectsOf(steps []*Step) []*store.Effect {
	effects := make([]*store.Effect, len(steps))
	for i, s := range steps {
		effects[i] = &s.Effect
	}
	return effects
}

// IsMerged reports whether the step writes a file that is neither the room's version nor the project's.
func (s *Step) IsMerged() bool { return (s.After != s.New.Base || s.Moved) && !s.Idle() }

// PlanChanges is [PlanSteps] for the room's changes. It follows renames, and returns further steps where the user has
// moved a file. With planOnly, the project need not be writable.
func PlanChanges(ctx context.Context, w *store.Workspace, steps []*Step, planOnly bool) ([]*Step, []Conflict, error) {
	steps, err := followRenames(ctx, w, steps)
	if err != nil {
		return nil, nil, err
	}
	for _, s := range steps {
		s.isRoomChange = true
		s.planOnly = planOnly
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

// PlanSteps sorts the steps into the order in which to carry them out, and sets each one's Before and After. It leaves
// a step that conflicts idle.
func PlanSteps(ctx context.Context, w *store.Workspace, steps []*Step) ([]Conflict, error) {
	// Deletions come first, to make way.
	slices.SortFunc(steps, func(a, b *Step) int {
		if (a.To.Kind == content.Absent) != (b.To.Kind == content.Absent) {
			return int(a.To.Kind) - int(b.To.Kind)
		}
		return strings.Compare(a.Path, b.Path)
	})
	conflicts := []Conflict{}
	refuse := func(s *Step, reason string) {
		s.Before, s.After = content.Digest{}, content.Digest{}
		conflicts = append(conflicts, Conflict{Path: s.Path, Reason: reason})
	}
	spelled := &scan.Spellings{Host: w.Host}
	folds := spelled.FoldsNames()
	deleted := map[string]bool{}    // by the steps so far
	claimed := map[string]string{}  // the spelling that will be written, by folded name
	unplaced := map[string]string{} // why a file cannot take its new spelling, by folded name
	for _, s := range steps {
		var reason string
		var err error
		switch {
		case s.MovedTo != "": // another step makes the change there
			continue
		case s.renamedInProject != "":
			reason = "it was moved to " + s.renamedInProject + " in the project, and the room has moved or deleted it"
		case s.DeletedInProject != "":
			reason = "the room has moved it from " + s.DeletedInProject + ", which was deleted in the project"
		default:
			if other := spelled.Other(s.Path); other == "" {
				reason, err = planStep(ctx, w, s, deleted)
			} else if reason, err = planRespelled(ctx, w, s, other, deleted); reason != "" {
				unplaced[scan.FoldName(s.Path)] = reason
			}
		}
		if folds && reason == "" && s.After.Kind != content.Absent {
			reason = claimSpelling(claimed, s.Path)
		}
		switch {
		case err != nil:
			return nil, err
		case reason != "":
			refuse(s, reason)
		case s.After.Kind == content.Absent:
			deleted[s.Path] = true
		}
	}
	// Undo and KeepMine go on past conflicts, and a file that cannot take its new spelling must keep the old.
	for _, s := range steps {
		if len(unplaced) > 0 && deleted[s.Path] && !s.Idle() && unplaced[scan.FoldName(s.Path)] != "" {
			refuse(s, unplaced[scan.FoldName(s.Path)])
		}
	}
	SortConflicts(conflicts)
	return conflicts, nil
}

// planStep sets a step's Before and After from the project's file. It returns the reason for a conflict, or "". deleted
// has the paths that earlier steps delete.
func planStep(ctx context.Context, w *store.Workspace, s *Step, deleted map[string]bool) (string, error) {
	info, _ := w.Host.Stat(s.Path)
	if info.Size > content.MaxChangeSize && info.Size != s.From.Size && !info.Mode.IsDir() {
		return "it was changed in the project too", nil
	}
	// The file is compared by content and not by stat, since this is the check that protects the user's edits.
	now, info, err := content.Read(w.Host, s.Path)
	if err != nil {
		return "", err
	}
	s.Before = store.Entry{Base: now}.File()
	s.After = s.To
	if s.Before.Kind.IsFile() {
		s.Found = info
		s.Perm = info.Mode.Perm()
	}
	if s.Idle() {
		return "", nil
	}
	folder, blocker := NearestFolder(w, s.Path)
	if blocker != "" && !deleted[blocker] {
		return blocker + " is a link or file in the project, and a folder in the room", nil
	}
	if reason := gitFolderReason(w, s, folder); reason != "" {
		return reason, nil
	}
	if err := w.Host.Writable(folder); err != nil && !s.planOnly {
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

// gitFolderReason returns the reason for a conflict if a change of the room's is in a bare repository of the project's,
// or "".
func gitFolderReason(w *store.Workspace, s *Step, folder string) string {
	for dir := folder; dir != "."; dir = relpath.Parent(dir) {
		if git.IsRepositoryDir(w.Host, dir) && !w.Git.Tracked[dir+"/HEAD"] && s.Change.Status != "" {
			return dir + " is a git folder in the project"
		}
	}
	return ""
}

// NearestFolder returns the project's deepest existing folder above name. blocker is the file or link that stands where
// the next folder would be, if there is one.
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
