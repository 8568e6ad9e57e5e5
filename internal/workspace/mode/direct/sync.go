package direct

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/mode/copy"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/screen"
	"github.com/agent-room/room/internal/workspace/store"
)

// stagedFile has the project's index as a direct room last took it.
const stagedFile = "staged"

// syncSteps are the steps of one sync of a direct room. They bring the tree up to date as a copy's sync does.
type syncSteps struct {
	*copy.SyncSteps
	found *screen.Search // the secrets and repositories that mounts must cover
}

var _ screen.IgnoredOwner = (*syncSteps)(nil)

// Update ends what an earlier run or undo has left unfinished, copies the project, and records that a run begins.
func (s *syncSteps) Update(ctx context.Context) error {
	for _, name := range s.Options.MountPoints {
		if _, err := s.Host.Stat(name); err != nil {
			return errors.New("a mount at " + name + " would create it in the project; " +
				"choose a place outside a direct room's project, or one that exists")
		}
	}
	if err := s.finishUndo(ctx); err != nil {
		return err
	}
	if s.Direct.Live {
		if err := collect(ctx, s.Workspace); err != nil {
			return err
		}
		s.Report.Skipped = append(s.Report.Skipped, s.Direct.Notes...)
	}
	var err error
	if !s.Fresh {
		if s.Pending, s.Report.BothChanged, err = reconcile(ctx, s.Workspace, s.Staging); err != nil {
			return err
		}
	}
	repo, err := s.Begin(ctx)
	if err != nil {
		return err
	}
	if repo != nil {
		if err := store.WriteGob(s.Workspace, stagedFile, s.Blobs); err != nil {
			return err
		}
	}
	if s.found, err = s.Search(ctx, 0, "."); err != nil { // in ignored folders too
		return err
	}
	s.HideInListing(&s.found.Listing)
	if err := s.SyncFiles(ctx, repo); err != nil {
		return err
	}
	s.beginRun()
	return nil
}

// beginRun records what the end of the run will compare the project with.
func (s *syncSteps) beginRun() {
	s.Direct.Live = true
	s.Direct.Notes = nil
	s.Direct.Ignored = 0
	s.Direct.Fingerprint = ""
	s.Direct.Repositories = map[store.FileIdentity]bool{}
	for _, name := range s.found.Reserved {
		s.Direct.Repositories[s.Identify(name)] = true
	}
	maps.DeleteFunc(s.Direct.Older, func(name string, _ bool) bool { return !s.Pending[name] })
	s.Report.Repositories = s.found.Reserved
	s.Since = time.Now().UnixNano()
	s.Dirty = true
}

// Mounts returns the project and its guards. If it fails no run follows, so it takes back the record that one has begun.
func (s *syncSteps) Mounts(ctx context.Context) (_ []boundary.Mount, err error) {
	defer func() {
		if err != nil {
			s.Direct.Live = false
		}
	}()
	mounts, err := s.GitMounts(ctx)
	if err != nil {
		return nil, err
	}
	guarded, err := s.guardedMounts(ctx)
	return append(mounts, guarded...), err
}

// FlushBases flushes all that undo could need, because a direct run writes over the project's own files.
func (s *syncSteps) FlushBases() error {
	var names []string
	for name, e := range s.Files {
		if !e.Watched() || e.InGit {
			continue
		}
		file := store.ContentPath(e.Base)
		if e.Base.Size > content.MaxBaseSize {
			file = store.TreeDir + "/" + name
		}
		if info, err := s.State.Stat(file); err == nil && info.Ctime >= s.Unflushed().Begun() {
			names = append(names, file)
		}
	}
	return s.State.Flush(names...)
}

// ListIncoming lists nothing, because the room has the project's own files.
func (*syncSteps) ListIncoming(context.Context, *git.Repository) (map[string][]string, error) {
	return map[string][]string{}, nil
}

// IgnoredPaths counts as the room's own its work trees, and the new files that are still as a run left them.
func (s *syncSteps) IgnoredPaths() (own []string, barred map[string]bool) {
	for dir := range history.WorkTreeFolders(s.Workspace) {
		if _, err := s.Host.Stat(dir + "/.git" + history.AsideSuffix); err == nil && !relpath.IsCovered(s.LeftOut, dir) {
			own = append(own, dir)
		}
	}
	for name, t := range readTouched(s.Workspace) {
		if info, _ := s.Host.Stat(name); t.New && info == t.Info {
			own = append(own, name)
		}
	}
	return own, s.LeftOut
}
