package workspace

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"sync"

	"github.com/agent-room/room/internal/safefs"
)

// SyncOptions hold for one run.
type SyncOptions struct {
	Hide        []string // doublestar patterns from the project's top
	Include     []string // likewise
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

// A syncingMode can bring a room up to the project. Every Mode is one.
type syncingMode interface {
	// newSync returns the mode's part of one sync.
	newSync(s *syncer) modeSync
}

// A modeSync holds the steps of one sync that differ between the modes.
type modeSync interface {
	// bringUp brings the tree and the base of a stopped room up to the project.
	bringUp(ctx context.Context) error
	// mounts returns what the room must be shown for one run. It is called after bringUp.
	mounts(ctx context.Context) ([]Mount, error)
	// flushBases makes durable what must survive a power cut during the run.
	flushBases() error
	// listIncoming gives the files that the project may have changed under a running room. For each it gives what else
	// than the base the room may have there, without having touched it.
	listIncoming(ctx context.Context, top *repository) (map[string][]string, error)
	// makeParent readies the tree for a file that is about to be written at name.
	makeParent(name string) error
	// unshare makes the tree hold all that the room has at some paths, which are about to be taken from it.
	unshare(ctx context.Context, paths []string) error
}

// A plainSync has the steps of a modeSync that most modes do not need, and does nothing in them.
type plainSync struct{ *syncer }

func (plainSync) flushBases() error { return nil }

func (plainSync) makeParent(string) error { return nil }

func (plainSync) unshare(context.Context, []string) error { return nil }

// A syncer holds the state of one sync that all modes share.
type syncer struct {
	*screener
	steps     modeSync
	options   SyncOptions
	dissolved []string          // bulks whose listings the manifest has taken over
	blobs     map[string]string // the index's object for each tracked path, if git was asked
	afresh    bool              // the room has no work, and goes to another commit
	staging   func() (*safefs.Dir, error)

	mu     sync.Mutex // guards what follows, and Files while copying
	report SyncReport
	dirty  bool
}

// newSyncer begins a sync of the room. The caller calls done at its end.
func (w *Workspace) newSyncer(options SyncOptions) (s *syncer, done func()) {
	options.requested = options.requested || w.Replaying
	s = &syncer{screener: newScreener(w, options.Hide), options: options}
	w.Git.Judged = w.Git.Judged && !s.globsChanged() // until this sync has ended
	s.dirty = w.fresh || w.Replaying || !w.Git.Judged
	w.including = options.Include
	s.staging, done = w.lazyScratch()
	s.steps = w.mode.(syncingMode).newSync(s)
	s.owner, _ = s.steps.(ignoredOwner)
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
		s.report.Mounts, err = s.steps.mounts(ctx)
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
		err = w.markUnflushed(gitMark) // for what the run's git will write
	}
	if err == nil {
		err = s.steps.flushBases()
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
	return s.steps.bringUp(ctx)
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

func (s *screener) noteTrackedFolders() {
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

func (s *syncer) tolerate(name string, err error) error {
	if !passable(err) {
		return err
	}
	if !errors.Is(err, fs.ErrNotExist) {
		s.skip(name, err)
	}
	return nil
}
