package copy

import (
	"context"
	"errors"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/deps"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/replay"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/workspace/syncer"
)

// A Mode gives the room a copy of the project. Large ignored folders are lent by hard links instead of copied.
type Mode struct{ store.BaseMode }

var _ interface {
	syncer.Mode
	changes.IgnoredBaseFinder
	replay.IndexRefresher
} = Mode{}

func New(w *store.Workspace) store.Mode { return Mode{store.BaseMode{Workspace: w}} }

func (w Mode) FindIgnoredBases(ctx context.Context, _ *changes.Set, names []string) ([]string, error) {
	bulks := map[string]bool{}
	for _, name := range names {
		if bulk := changes.DepFolderAt(w.Workspace, name); bulk != "" {
			bulks[bulk] = true
		}
	}
	var err error
	for bulk := range bulks {
		err = errors.Join(err, deps.ExpandListing(ctx, w.Workspace, bulk))
	}
	return names, err
}

func (w Mode) FindIgnoredBasesBelow(ctx context.Context, top string) error {
	if bulk := changes.DepFolderAt(w.Workspace, top); bulk != "" {
		return deps.ExpandListing(ctx, w.Workspace, bulk)
	}
	return nil
}

// A SyncSteps is one sync of a tree that is a copy of the project. A directSync uses it too, for a tree that no
// room works in, and the trait InPlace marks what that one leaves out.
type SyncSteps struct {
	syncer.BaseSteps
	following *follower // made when it is first needed
}

func NewSyncSteps(s *syncer.Pass) *SyncSteps { return &SyncSteps{BaseSteps: syncer.BaseSteps{Pass: s}} }

func (Mode) SyncSteps(s *syncer.Pass) syncer.Steps { return NewSyncSteps(s) }

func (s *SyncSteps) Update(ctx context.Context) error {
	if err := s.reviewLinked(ctx); err != nil {
		return err
	}
	switch start := s.Options.From; {
	case start.Commit != "" && start.Commit != s.From:
		return s.syncFrom(ctx, start)
	case s.From != "" && !s.Options.Requested:
		return s.stay(ctx)
	}
	s.From = ""
	repo, err := s.Begin(ctx)
	if err != nil {
		return err
	}
	return s.SyncFiles(ctx, repo)
}

func (s *SyncSteps) Mounts(ctx context.Context) ([]boundary.Mount, error) {
	if len(s.Lent) > 0 {
		return s.TreeMounts(ctx, s.Path(store.LowerDir))
	}
	return s.TreeMounts(ctx)
}

func (s *SyncSteps) ListIncoming(ctx context.Context, _ *git.Repository) (map[string][]string, error) {
	incoming := map[string][]string{}
	l, err := s.scanHost(ctx, false)
	if err != nil {
		return nil, err
	}
	for _, name := range s.incoming(l) {
		incoming[name] = nil
	}
	return incoming, nil
}

// RefreshIndex rewrites a copy of the project's index so that what was up to date for the project's files is
// so for the room's. Git would otherwise read every file again, and take one that a filter has
// changed on its way out of the repository for modified.
func (w Mode) RefreshIndex(r store.Repo, index []byte) {
	git.IndexEntries(index, r.IDSize(), func(path, stat []byte) {
		if e := w.Files[r.At+string(path)]; e.Room.Inode != 0 && e.Host != content.NoInfo && git.SameStat(stat, e.Host) {
			room := git.IndexStat(stat, e.Room)
			copy(stat, room[:])
		}
	})
	if body := len(index) - r.IDSize(); body > 0 {
		sum := git.NewHash(r.IDSize())
		sum.Write(index[:body])
		copy(index[body:], sum.Sum(nil))
	}
}

// SyncFiles copies what has changed, and then the history if a repository is given. If the room has work that cannot be
// replayed on that, it copies nothing.
func (s *SyncSteps) SyncFiles(ctx context.Context, repo *git.Repository) error {
	s.RemoveMountPoints()
	// A file that has not changed can still have stopped being tracked or included.
	brief := !s.Fresh && len(s.Options.Hide) == 0 && s.Git.Judged && !s.Traits.InPlace && (repo == nil || !s.holdsUntrackedSecret())
	l, err := s.scanHost(ctx, brief)
	if err != nil {
		return err
	}
	p := &replay.Plan{}
	if incoming := s.incoming(l); s.needsReplay(repo, incoming) {
		if p, err = replay.NewPlan(ctx, s.BaseSteps.Pass, repo, incoming); err != nil {
			return err
		}
	}
	if err := replay.Begin(s.BaseSteps.Pass, p, repo); err != nil {
		return err
	}
	if err := replay.WriteFiles(s.BaseSteps.Pass, p); err != nil {
		return err
	}
	if p.Planned && l.Unchanged != nil && p.Stay == "" { // the base may have changed since the scan
		if l, err = s.scanHost(ctx, false); err != nil {
			return err
		}
	}
	switch {
	case p.Stay != "" && !s.Traits.InPlace:
		if _, err = s.scanDepFolders(ctx, l); err == nil { // which finds what is hidden in them
			err = s.RemoveHidden(ctx)
		}
	case l.Unchanged != nil: // at most, some files are new or edited
		if _, err = s.scanDepFolders(ctx, l); err == nil {
			err = s.copyChanged(ctx, l)
		}
	default:
		err = s.syncAll(ctx, l, repo)
	}
	if err == nil {
		err = replay.WriteCommitted(ctx, s.BaseSteps.Pass, p.Stay != "")
	}
	if err != nil || repo == nil {
		return err
	}
	return replay.WriteGit(ctx, s.BaseSteps.Pass, repo, p)
}

// holdsUntrackedSecret reports whether the room may have a copy of a file that git does not track, and that should be hidden.
func (s *SyncSteps) holdsUntrackedSecret() bool {
	for name, e := range s.Files {
		if e.Base.Kind.IsFile() && !s.Git.Tracked[name] && (s.Git.Filters || scan.HasSecretName(name, false)) {
			return true
		}
	}
	return false
}

func (s *SyncSteps) syncAll(ctx context.Context, l *scan.Listing, repo *git.Repository) error {
	if err := errors.Join(s.collapse(l), s.expandDepFolders(ctx, l)); err != nil {
		return err
	}
	bulks, err := s.scanDepFolders(ctx, l)
	if err != nil {
		return err
	}
	s.dropHidden(l)                                                         // a bulk can hide what is outside it
	if err := errors.Join(s.RemoveHidden(ctx), s.collapse(l)); err != nil { // evict looks inside bulks
		return err
	}
	if err := s.removeDeleted(l); err != nil {
		return err
	}
	if s.Fresh {
		err = s.copyAll(ctx, l, repo)
	} else {
		err = s.copyChanged(ctx, l)
	}
	if err != nil {
		return err
	}
	for _, b := range bulks {
		if err := s.copyDepFolder(ctx, b); err != nil {
			return err
		}
	}
	return nil
}
