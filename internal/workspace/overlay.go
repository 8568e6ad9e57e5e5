package workspace

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"
)

// In an overlay the manifest has only the paths that the room has touched: see capture.

type overlayState struct {
	Seen  map[string]sighting // the tree's paths that cover something of the project's, or could
	Asked []string            // the paths that Git.Tracked answers for
}

// searchBudget is how many names an overlay's start looks at for secrets, so that its time does not grow with the project.
const searchBudget = 20_000

func (s *syncer) syncOverlay(ctx context.Context) error {
	if !s.fresh {
		if err := s.tidy(ctx); err != nil {
			return err
		}
	}
	repo, err := s.readGitIfChanged(ctx)
	if err = errors.Join(err, s.refuseTracked(s.hideGlobs)); err != nil {
		return err
	}
	budget := searchBudget
	if len(s.hideGlobs) > 0 {
		budget = 0
	}
	found, err := s.search(ctx, budget)
	if err != nil {
		return err
	}
	for name := range s.Hidden { // what an earlier search found may now be past the budget
		if info, err := s.host.Stat(name); err == nil {
			found.items[name] = item{Info: info}
		}
	}
	if err := s.askTracked(ctx, found, repo != nil); err != nil {
		return err
	}
	s.noteTrackedFolders()
	s.hide(&found.listing)
	s.report.SearchDepth = found.depth
	if err := s.evict(ctx); err != nil {
		return err
	}
	masks := slices.Concat(found.reserved, sortedKeys(s.hidden))
	for _, r := range s.repos() {
		masks = append(masks, r.dotGit())
	}
	if err := s.writeMasks(masks); err != nil {
		return err
	}
	if repo != nil {
		err = s.syncGit(ctx, repo)
	}
	s.Since, s.dirty = time.Now().UnixNano(), true
	return err
}

// writeMasks fills the layer between the tree and the project with whiteouts.
func (s *syncer) writeMasks(names []string) error {
	old, err := s.lower.Names()
	for _, name := range old {
		err = errors.Join(err, s.lower.RemoveAll(name))
	}
	slices.Sort(names)
	made := map[string]bool{}
	for _, name := range names {
		if err == nil && !covered(made, name) {
			made[name] = true
			err = errors.Join(s.lower.MkdirAll(parent(name)), s.lower.MakeWhiteout(name))
		}
	}
	return err
}

// tidy takes out of the tree what is no longer a change, so that the room sees the project's version again.
func (s *syncer) tidy(ctx context.Context) error {
	s.removeMountPoints()
	changes, err := s.changes(ctx)
	if err != nil {
		return err
	}
	pending, deletions := map[string]bool{}, map[string]bool{}
	for _, c := range changes.Files {
		e := s.Files[c.Path]
		if same, info, _ := holds(s.host, c.Path, e.Base, e.Host); !same && (e.watched() || !info.Mode.IsDir()) {
			s.bothChanged(c.Path, false)
		}
		if pending[c.Path] = true; c.Status == Deleted {
			deletions[c.Path] = true
			addParents(deletions, c.Path)
		}
	}
	for _, skipped := range changes.Skipped {
		pending[skipped.Path] = true
	}
	l, err := s.scanAsRoom(ctx, s.tree)
	if err != nil {
		return err
	}
	kept, opened, emptied := map[string]bool{}, map[string]bool{}, map[string]bool{}
	names := sortedKeys(l.items)
	for _, name := range names {
		switch it := l.items[name]; {
		case covered(kept, parent(name)) || pending[name] && !it.Mode.IsDir():
			kept[name] = true
		case it.Mode.IsDir() && !l.entered[name]:
			if covered(opened, name) { // the room made it from nothing
				_ = s.tree.SetOpaque(name, true)
			}
		case it.Mode.IsDir() && !s.tree.Opaque(name):
		case it.Mode.IsDir():
			kept[name], opened[name] = deletions[name], !deletions[name]
		case it.Whiteout() && (deletions[name] || s.Overlay.Seen[name].Ignored):
			kept[name] = true
		case l.unwatched(name) || !it.Whiteout() && hasSecretName(name, false) && s.alreadySeen(name):
			kept[name] = true
		default:
			if err := s.intend(name, entry{}); err != nil {
				return err
			}
			kept[name] = s.tree.Remove(name) != nil
			addParents(emptied, name)
		}
	}
	for _, name := range slices.Backward(names) {
		if opened[name] {
			kept[name] = s.tree.SetOpaque(name, false) != nil
		}
		if !l.entered[name] || covered(kept, name) {
			continue
		}
		if _, err := s.host.Stat(name); (err == nil || emptied[name]) && !pending[name] {
			_ = s.tree.RemoveDir(name) // stays if anything is left in it
		}
		s.tree.MarkMerged(name)
	}
	maps.DeleteFunc(s.Files, func(name string, _ entry) bool {
		_, inTree := l.items[name]
		return !pending[name] && !l.unknown(name) && (!inTree || l.items[name].Whiteout() || !covered(kept, name))
	})
	maps.DeleteFunc(s.Overlay.Seen, func(name string, seen sighting) bool {
		_, err := s.tree.Stat(name)
		return err != nil || seen.Taken && !kept[name]
	})
	s.dirty = true
	return nil
}
