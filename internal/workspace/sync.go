package workspace

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/mode"
)

// SyncOptions hold for one run.
type SyncOptions struct {
	Hide        []string // from HidePattern
	Include     []string // from IncludePattern
	MountPoints []string // paths in the project over which a file will be mounted
	From        Start    // for a copy
	CanLend     bool     // the room can be given an overlay
	// OnlyReachable gives the room the history of what is checked out, and no other branch or tag.
	OnlyReachable bool

	requested bool // by room sync: the work is replayed on any branch, and a conflict is left in the room
	noRun     bool // none follows, so nothing need be mounted
}

// A SyncReport says what the room must be shown after a sync, and what the user should know.
type SyncReport struct {
	Mounts       []Mount
	Hidden       []string
	LeftOut      []string // the ignored paths that have not come in
	AsCommitted  []string // the files that the room has as they are committed, which is not as the project has them
	FirstLeftOut bool     // the user has yet to hear of those two
	SearchDepth  int      // the levels of folders in which secrets were looked for, if that is not all
	From         string   // the commit that the room stays at, if any
	Stayed       string   // why the room has stayed at its base, if it has
	Conflicts    []Skip   // that made it stay, or that have been left in it
	BothChanged  []string // the paths of those; in a direct room, the user's edit has accepted it
	Skipped      []Skip
	Remarks      []string // on the room's history, and on what it is lent

	// A direct room's.
	Repositories []string     // each .git that the project has
	Guard        func() error // to be called at each Heartbeat while the room runs, which must end if it fails
}

type syncer struct {
	*Workspace
	options        SyncOptions
	hidden         map[string]bool
	leftOut        map[string]bool    // those of them that are only ignored
	asCommitted    map[string]content // what the room gets in place of some of the project's files
	trackedFolders func() map[string]bool
	dissolved      []string          // bulks whose listings the manifest has taken over
	blobs          map[string]string // the index's object for each tracked path, if git was asked
	pending        map[string]bool   // a direct room's changes, which are in the project and not the user's
	afresh         bool              // the room has no work, and goes to another commit
	missing        []string          // the paths that come only as committed, and at which the project has no file
	found          *search
	following      *follower
	staging        func() (*safefs.Dir, error)

	mu     sync.Mutex // guards what follows, and Files while copying
	report SyncReport
	dirty  bool
}

func (w *Workspace) newSyncer(options SyncOptions) (s *syncer, done func()) {
	options.requested = options.requested || w.Replaying
	s = &syncer{Workspace: w, options: options, hidden: map[string]bool{}, leftOut: map[string]bool{}}
	w.Git.Judged = w.Git.Judged && !s.globsChanged() // until this sync has ended
	s.dirty = w.fresh || w.Replaying || !w.Git.Judged
	w.including = options.Include
	s.staging, done = w.lazyScratch()
	return s, done
}

// globsChanged reports whether this sync hides or includes other files than the last.
func (s *syncer) globsChanged() bool {
	return !slices.Equal(s.options.Hide, s.Hide) || !slices.Equal(s.options.Include, s.Include)
}

// Sync brings the room up to the project, with its work replayed on that, or else leaves it whole at its base.
// The room must not be running. If nothing changed, that of a copy starts no process, and reads only
// the files that say what is ignored or secret.
func (w *Workspace) Sync(ctx context.Context, options SyncOptions) (SyncReport, error) {
	judged := w.Git.Judged
	s, done := w.newSyncer(options)
	defer done()
	s.report.FirstLeftOut = w.fresh || !judged
	err := s.run(ctx)
	if err == nil {
		s.Replaying = false
		err = s.syncHooks(ctx)
	}
	if err == nil && !options.noRun {
		s.report.Mounts, err = s.mounts(ctx)
		s.Direct.Live = s.Direct.Live && err == nil
	}
	if err == nil {
		toBeMade := slices.DeleteFunc(slices.Clone(options.MountPoints), func(name string) bool {
			_, err := w.tree.Stat(name)
			return err == nil
		})
		s.dirty = s.dirty || !maps.Equal(s.hidden, w.Hidden) || !slices.Equal(toBeMade, w.MountPoints)
		s.dirty = s.dirty || !maps.Equal(s.leftOut, w.LeftOut)
		s.report.FirstLeftOut = s.report.FirstLeftOut || len(w.LeftOut) == 0 && len(s.leftOut) > 0
		w.Hide, w.Hidden, w.MountPoints = options.Hide, s.hidden, toBeMade
		w.Include, w.LeftOut, w.Git.Judged = options.Include, s.leftOut, true
		s.forgetHandedOver()
	}
	if err == nil {
		err = w.flushForRun()
	}
	if s.dirty || w.learned { // after a failure too: what was copied is the new base
		if saveErr := w.save(); err == nil {
			err = saveErr
		}
	}
	for _, name := range s.dissolved {
		if err == nil {
			err = w.removeListing(name)
		}
	}
	if w.fresh = false; err == nil {
		w.remember()
	}
	s.reportHidden()
	if w.From != "" {
		s.report.From = shortRef(w.From)
	}
	s.report.BothChanged = slices.Compact(slices.Sorted(slices.Values(s.report.BothChanged)))
	sortSkips(s.report.Skipped)
	return s.report, err
}

func (s *syncer) run(ctx context.Context) error {
	if err := s.settleMerged(ctx); err != nil {
		return err
	}
	if err := s.refuseAliases(); err != nil {
		return err
	}
	switch s.config.Mode {
	case mode.Overlay:
		return s.syncOverlay(ctx)
	case mode.Direct:
		return s.syncDirect(ctx)
	}
	if err := s.reviewLoans(ctx); err != nil {
		return err
	}
	switch start := s.options.From; {
	case start.commit != "" && start.commit != s.From:
		return s.syncFrom(ctx, start)
	case s.From != "" && !s.options.requested:
		return s.stay(ctx)
	}
	s.From = ""
	repo, err := s.beginSync(ctx)
	if err != nil {
		return err
	}
	return s.syncFiles(ctx, repo)
}

func (s *syncer) beginSync(ctx context.Context) (*repository, error) {
	repo, err := s.readGitIfChanged(ctx)
	if err != nil {
		return nil, err
	}
	s.noteTrackedFolders()
	s.chooseCommitted()
	return repo, s.refuseTracked(s.options.Hide)
}

func (s *syncer) noteTrackedFolders() {
	s.trackedFolders = sync.OnceValue(func() map[string]bool {
		folders := map[string]bool{}
		for name := range s.Git.Tracked {
			addParents(folders, name)
		}
		return folders
	})
}

func (s *syncer) removeMountPoints() {
	for _, name := range s.MountPoints {
		if info, err := s.tree.Stat(name); err == nil && s.isMountPoint(name, info) {
			_ = s.tree.Remove(name) // if it stays, Changes shows it
		}
	}
}

// syncFiles copies what has changed, and then the history if a repository is given. If the room has work that cannot be
// replayed on that, it copies nothing.
func (s *syncer) syncFiles(ctx context.Context, repo *repository) error {
	s.removeMountPoints()
	// A file that has not changed can still have stopped being tracked or included.
	brief := !s.fresh && len(s.options.Hide) == 0 && s.Git.Judged && s.config.Mode == mode.Copy && (repo == nil || !s.holdsUntrackedSecret())
	l, err := s.scanHost(ctx, brief)
	if err != nil {
		return err
	}
	p := &replay{}
	if incoming := s.incoming(l); s.needsReplay(repo, incoming) {
		if p, err = s.planReplay(ctx, repo, incoming); err != nil {
			return err
		}
	}
	if err := s.beginReplay(p, repo); err != nil {
		return err
	}
	if err := s.replayFiles(p); err != nil {
		return err
	}
	if p.planned && l.unchanged != nil && p.stay == "" { // the base may have changed since the scan
		if l, err = s.scanHost(ctx, false); err != nil {
			return err
		}
	}
	switch {
	case p.stay != "" && s.config.Mode == mode.Copy:
		if _, err = s.scanBulks(ctx, l); err == nil { // which finds what is hidden in them
			err = s.evict(ctx)
		}
	case l.unchanged != nil: // at most, some files are new or edited
		if _, err = s.scanBulks(ctx, l); err == nil {
			err = s.copyChanged(ctx, l)
		}
	default:
		err = s.syncAll(ctx, l, repo)
	}
	if err == nil {
		err = s.giveCommitted(ctx, p.stay != "")
	}
	if err != nil || repo == nil {
		return err
	}
	return s.syncGit(ctx, repo, p)
}

// holdsUntrackedSecret reports whether the room may have a copy of a file that git does not track, and that should be hidden.
func (s *syncer) holdsUntrackedSecret() bool {
	for name, e := range s.Files {
		if e.Base.Kind.isFile() && !s.Git.Tracked[name] && (s.Git.Filters || hasSecretName(name, false)) {
			return true
		}
	}
	return false
}

func (s *syncer) syncAll(ctx context.Context, l *listing, repo *repository) error {
	if err := errors.Join(s.collapse(l), s.dissolveBulks(ctx, l)); err != nil {
		return err
	}
	bulks, err := s.scanBulks(ctx, l)
	if err != nil {
		return err
	}
	s.dropHidden(l)                                                  // a bulk can hide what is outside it
	if err := errors.Join(s.evict(ctx), s.collapse(l)); err != nil { // evict looks inside bulks
		return err
	}
	if err := s.removeDeleted(l); err != nil {
		return err
	}
	if s.fresh {
		err = s.copyAll(ctx, l, repo)
	} else {
		err = s.copyChanged(ctx, l)
	}
	if err != nil {
		return err
	}
	for _, b := range bulks {
		if err := s.copyBulk(ctx, b); err != nil {
			return err
		}
	}
	return nil
}

func (s *syncer) skip(name string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.report.Skipped = append(s.report.Skipped, skipFor(name, err))
}

func (s *syncer) record(name string, e entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Files[name] != e {
		s.Files[name], s.dirty = e, true
	}
}

func (s *syncer) bothChanged(name string, ignored bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !ignored {
		s.report.BothChanged = append(s.report.BothChanged, name)
	}
}

// isMountPoint reports whether a file of the room's is only the empty place where one was mounted.
func (w *Workspace) isMountPoint(name string, info safefs.Info) bool {
	return info.Mode.IsRegular() && info.Size == 0 && slices.Contains(w.MountPoints, name)
}
