package workspace

import (
	"context"
	"path"
	"slices"

	"github.com/agent-room/room/internal/safefs"
)

// plan checks each change against the project. Deletions come first, to make way.
func (w *Workspace) plan(ctx context.Context, changes []Change) ([]*step, []Skip, error) {
	deleted := map[string]bool{}
	var deletions, writes []*step
	for _, c := range changes {
		if c.Status == Deleted {
			deleted[c.Path], deletions = true, append(deletions, &step{Change: c})
		} else {
			writes = append(writes, &step{Change: c})
		}
	}
	steps, conflicts := slices.Concat(deletions, writes), []Skip{}
	for _, s := range steps {
		reason, err := w.conflict(ctx, s, deleted)
		if err != nil {
			return nil, nil, err
		}
		if reason != "" {
			conflicts = append(conflicts, Skip{s.Path, reason})
		}
	}
	sortSkips(conflicts)
	return steps, conflicts, nil
}

// conflict says what of the user's is in a step's way, or gives "".
func (w *Workspace) conflict(ctx context.Context, s *step, deleted map[string]bool) (string, error) {
	parent, blocker := w.nearestFolder(s.Path)
	if blocker != "" && !deleted[blocker] {
		return blocker + " is a link or file in the project, and a folder in the room", nil
	}
	for dir := parent; dir != "."; dir = path.Dir(dir) {
		if !w.Git.Tracked[dir+"/HEAD"] && isGitDir(w.host, dir) {
			return dir + " is a git folder in the project", nil
		}
	}
	if err := w.host.Writable(parent); err != nil {
		return "", err
	}
	var base content
	if s.Status != Added {
		base = w.Files[s.Path].Base
	}
	// By content, not by stat: this is the check that the user's edits depend on.
	same, info, err := holds(w.host, s.Path, base, safefs.Info{})
	switch {
	case err != nil:
		return "", err
	case same:
		s.before = info
		return "", nil
	case s.Status == Added && info.Mode.IsDir():
		if _, empty := onlyFolders(ctx, w.host, s.Path, deleted); empty {
			return "", nil
		}
		return "the project has a folder there, with other files in it", nil
	case s.Status == Added:
		return "the project has another file of that name", nil
	case info == safefs.Info{}:
		return "it was deleted in the project", nil
	}
	return "it was changed in the project too", nil
}

// nearestFolder finds the deepest real folder of the project above name, and what stands in place of the next one, if anything.
func (w *Workspace) nearestFolder(name string) (dir, blocker string) {
	for dir = path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if info, err := w.host.Stat(dir); err == nil && info.Mode.IsDir() {
			break
		} else if err == nil {
			blocker = dir
		}
	}
	return dir, blocker
}
