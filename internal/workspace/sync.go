package workspace

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/agent-room/room/internal/safefs"
)

// SyncOptions hold for one run.
type SyncOptions struct {
	Hide        []string // from HidePattern
	MountPoints []string // paths in the project over which a file will be mounted
	From        Start    // for a copy
	CanLend     bool     // the room can be given an overlay
}

// A SyncReport says what the room must be shown after a sync, and what the user should know.
type SyncReport struct {
	Mounts      []Mount
	Hidden      []string
	SearchDepth int      // the levels of folders in which secrets were looked for, if that is not all
	From        string   // the commit that the room stays at, if any
	BothChanged []string // the room keeps its version of these; in a direct room, the user's edit has accepted it
	Skipped     []Skip
	Remarks     []string // on the room's history, and on what it is lent

	// A direct room's.
	Repositories []string                    // each .git that the project has
	Watch        func(context.Context) error // must run for as long as the room does, which must end if it returns an error
}

type syncer struct {
	*Workspace
	options        SyncOptions
	hideGlobs      []string
	hidden         map[string]bool
	trackedFolders func() map[string]bool
	dissolved      []string          // bulks whose listings the manifest has taken over
	blobs          map[string]string // the index's object for each tracked path, if git was asked
	pending        map[string]bool   // a direct room's changes, which are in the project and not the user's
	found          *search
	staging        func() (*safefs.Dir, error)

	mu     sync.Mutex // guards what follows, and Files while copying
	report SyncReport
	dirty  bool
}

func (w *Workspace) newSyncer(options SyncOptions) (s *syncer, done func()) {
	s = &syncer{Workspace: w, options: options, hideGlobs: options.Hide, hidden: map[string]bool{}, dirty: w.fresh || !slices.Equal(options.Hide, w.Hide)}
	s.staging, done = w.lazyScratch()
	return s, done
}

// Sync brings the project's files and history into the room, except where the room has changed them.
// The room must not be running. If nothing changed it starts no process, and reads only
// the files that say what is ignored or secret.
func (w *Workspace) Sync(ctx context.Context, options SyncOptions) (SyncReport, error) {
	s, done := w.newSyncer(options)
	defer done()
	err := s.run(ctx)
	if err == nil {
		s.report.Mounts, err = s.mounts(ctx)
	}
	if err == nil {
		toBeMade := slices.DeleteFunc(slices.Clone(options.MountPoints), func(name string) bool {
			_, err := w.tree.Stat(name)
			return err == nil
		})
		s.dirty = s.dirty || !maps.Equal(s.hidden, w.Hidden) || !slices.Equal(toBeMade, w.MountPoints)
		w.Hide, w.Hidden, w.MountPoints = options.Hide, s.hidden, toBeMade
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
	s.report.Hidden = sortedKeys(s.hidden)
	if w.From != "" {
		s.report.From = shortRef(w.From)
	}
	slices.Sort(s.report.BothChanged)
	sortSkips(s.report.Skipped)
	return s.report, err
}

func sortSkips(skips []Skip) {
	slices.SortFunc(skips, func(a, b Skip) int { return strings.Compare(a.Path, b.Path) })
}

func (s *syncer) run(ctx context.Context) error {
	switch s.config.Mode {
	case Overlay:
		return s.syncOverlay(ctx)
	case Direct:
		return s.syncDirect(ctx)
	}
	if err := s.reviewLoans(ctx); err != nil {
		return err
	}
	switch start := s.options.From; {
	case start.commit != "" && start.commit != s.From:
		return s.syncFrom(ctx, start)
	case s.From != "":
		return s.stay(ctx)
	}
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
	return repo, s.refuseTracked(s.hideGlobs)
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

// syncFiles copies what has changed, and then the history if a repository is given.
func (s *syncer) syncFiles(ctx context.Context, repo *repository) error {
	s.removeMountPoints()
	l, err := s.scanHost(ctx, !s.fresh && len(s.hideGlobs)+len(s.Hide) == 0 && s.config.Mode == Copy)
	if err != nil {
		return err
	}
	if l.unchanged != nil { // at most, some files are new or edited
		if _, err = s.scanBulks(ctx, l); err == nil {
			err = s.copyChanged(ctx, l)
		}
	} else {
		err = s.syncAll(ctx, l, repo)
	}
	if err != nil || repo == nil {
		return err
	}
	return s.syncGit(ctx, repo)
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
		err = s.copyAll(ctx, l, s.upToDate(l, repo))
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

// scanHost lists what of the project goes into the room. If brief, and nothing but edits and additions
// has happened there, the listing leaves out the unchanged files.
func (s *syncer) scanHost(ctx context.Context, brief bool) (*listing, error) {
	forcedFolders := map[string]bool{}
	for name, e := range s.Files {
		if e.Forced {
			addParents(forcedFolders, name)
		}
	}
	walker := scanner{
		root: s.host, reserved: s.project.reserved, excludes: s.Git.Excludes, submodules: s.Git.Submodules, size: max(len(s.Files), len(s.Git.Tracked)),
		enter: func(name string, ignored bool) bool {
			return !ignored || s.trackedFolders()[name] || forcedFolders[name]
		},
	}
	if brief {
		walker.unchanged = func(name string, it item) bool {
			e := s.Files[name]
			return e.Host == it.Info && e.Ignored == it.ignored && !e.Forced && !strings.HasSuffix(name, "/HEAD")
		}
	}
	l, err := walker.scan(ctx, ".")
	if err != nil {
		return nil, err
	}
	for name, it := range l.items {
		// What git tracks is never ignored.
		if it.ignored && (l.entered[name] || !it.Mode.IsDir() && (s.Git.Tracked[name] || s.Files[name].Forced)) {
			it.ignored = false
			l.items[name] = it
		}
	}
	if brief && !s.onlyEdits(l) {
		l.restore(func(name string) item { return item{s.Files[name].Host, s.Files[name].Ignored} })
	}
	if l.unchanged == nil && s.forceEdited(l) {
		return s.scanHost(ctx, false)
	}
	s.sift(l)
	return l, nil
}

// onlyEdits reports whether all that the manifest has is still there, as what it was, and nothing is newly ignored or hidden.
func (s *syncer) onlyEdits(l *listing) bool {
	present := len(l.unchanged)
	for name, it := range l.items {
		e, known := s.Files[name]
		if known {
			present++
		}
		if known && (e.Ignored != it.ignored || (e.Base.Kind == folder) != it.Mode.IsDir() || kindOf(it.Mode) == special) || !known && it.Mode.IsDir() && !l.entered[name] && !s.Hidden[name] {
			return false
		}
	}
	before := maps.Clone(s.hidden)
	s.hide(l)
	found := s.hidden
	s.hidden = before
	return present == len(s.Files) && !slices.ContainsFunc(sortedKeys(found), func(name string) bool {
		_, copied := s.Files[name]
		return copied || !s.Hidden[name]
	}) && len(found) == len(slices.DeleteFunc(sortedKeys(s.Hidden), func(name string) bool { return l.bulkAbove(name) != "" && !found[name] }))
}

// forceEdited keeps the room's edits in review where the project has begun to ignore their files. It reports whether it found any.
func (s *syncer) forceEdited(l *listing) (found bool) {
	for name, e := range s.Files {
		if !e.watched() || e.Forced || !l.items[name].ignored && l.bulkAbove(name) == "" {
			continue
		}
		if untouched, _, _ := holds(s.tree, name, e.Base, e.Room); !untouched {
			e.Forced, found = true, true
			s.record(name, e)
		}
	}
	return found
}

// sift finds what is hidden in a listing, and takes it out.
func (s *syncer) sift(l *listing) {
	s.hide(l)
	s.dropHidden(l)
	for name, err := range l.unread {
		if !covered(s.hidden, name) {
			s.skip(name, err)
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

// removeDeleted handles paths that the project lost, or where a file and a folder changed places.
func (s *syncer) removeDeleted(l *listing) error {
	var gone []string
	for name, e := range s.Files {
		if it, ok := l.items[name]; ok && it.Mode.IsDir() == (e.Base.Kind == folder) || !ok && (l.unknown(name) || e.isBulk()) || s.pending[name] {
			continue
		}
		gone = append(gone, name)
	}
	order := strings.NewReplacer("/.gitignore", "/\x00")
	slices.SortFunc(gone, func(a, b string) int { return strings.Compare(order.Replace(a), order.Replace(b)) })
	for _, name := range slices.Backward(gone) { // a folder's files, then its .gitignore, then itself
		e := s.Files[name]
		untouched, info, _ := holds(s.tree, name, e.Base, e.Room)
		switch {
		case e.Base.Kind == folder:
			_ = s.tree.RemoveDir(name) // stays if the room has files in it
		case untouched && s.coversLeftovers(l, name):
			e.Ignored, e.Host = true, safefs.Info{}
			s.record(name, e)
			continue
		case untouched:
			if err := s.intend(name, entry{}); err != nil {
				return err
			}
			if err := s.tree.Remove(name); errors.Is(err, fs.ErrPermission) {
				s.skip(name, err)
				continue
			} else if err != nil {
				return err
			}
		case info != safefs.Info{} && !info.Mode.IsDir() && !e.Ignored:
			s.bothChanged(name, false)
			continue
		}
		delete(s.Files, name)
		s.dirty = true
	}
	return nil
}

// coversLeftovers reports whether name is the .gitignore of a folder that the project has lost and the
// room still has files in. Without it, the room's build output there would turn into changes.
func (s *syncer) coversLeftovers(l *listing, name string) bool {
	folder, ok := strings.CutSuffix(name, "/.gitignore")
	if _, inProject := l.items[folder]; !ok || inProject {
		return false
	}
	_, empty := onlyFolders(context.Background(), s.tree, folder, map[string]bool{name: true})
	return !empty
}

// copyAll fills a new room, in which nothing can be in the way.
func (s *syncer) copyAll(ctx context.Context, l *listing, upToDate map[string][]byte) error {
	files := make(map[string]entry, len(l.items))
	maps.Copy(files, s.Files)
	s.Files = files
	for name, it := range l.items {
		if it.Mode.IsDir() && !it.ignored {
			files[name] = folderEntry(it.Mode)
		}
	}
	return s.replicate(ctx, "copying", l, ".", s.tree, ".", func(name string, p pair) error {
		if indexed := upToDate[name]; indexed != nil {
			if e, ok, err := s.copyAssuming(name, p, indexed); ok {
				s.record(name, e)
				return nil
			} else if err != nil {
				return err
			}
		}
		c, err := duplicate(p.from, p.base, p.to, p.base)
		if err != nil {
			return err
		}
		e, err := s.withBase(p.to, p.base, name, entry{Base: c.content, Host: c.original, Room: settled(c.made), Ignored: l.items[name].ignored})
		if err == nil {
			s.record(name, e)
		}
		return err
	})
}

func (s *syncer) copyChanged(ctx context.Context, l *listing) error {
	type job struct {
		namedItem
		old entry
	}
	var folders []string
	var jobs []job
	pendingFolders := map[string]bool{}
	for name, pending := range s.pending {
		if pending {
			addParents(pendingFolders, name)
		}
	}
	for name, it := range l.items {
		switch e := s.Files[name]; {
		case s.pending[name] || it.Mode.IsDir() && e.Base.Kind == absent && pendingFolders[name]:
		case it.Mode.IsDir() && !it.ignored && (e.Base.Kind != folder || e.Ignored):
			folders = append(folders, name)
		case !it.Mode.IsDir() && (e.Host != it.Info || e.Ignored != it.ignored):
			jobs = append(jobs, job{namedItem{name, it}, e})
		}
	}
	slices.Sort(folders)
	for _, name := range folders {
		// Where the room has put a file in the way, the folder's files are reported instead.
		if err := s.tree.Mkdir(name, l.items[name].Mode.Perm()|0o700); err == nil {
			s.record(name, folderEntry(l.items[name].Mode))
		} else if !passable(err) {
			return err
		}
	}
	slices.SortFunc(jobs, func(a, b job) int { return strings.Compare(a.name, b.name) })
	return withProgress(ctx, s.Workspace, "copying", jobs, func(j job) error { return s.tolerate(j.name, s.syncFile(j.name, j.ignored, j.old)) })
}

// passable reports whether an error concerns one file, and not the disk or the whole sync.
func passable(err error) bool {
	return safefs.Absent(err) || errors.Is(err, fs.ErrPermission) || errors.Is(err, errUnstable) || errors.Is(err, safefs.ErrNotRegular)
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

// syncFile handles a file that may be new or changed in the project.
func (s *syncer) syncFile(name string, ignored bool, old entry) error {
	e := entry{Ignored: ignored, Forced: old.Forced}
	var err error
	if e.Base, e.Host, err = read(s.host, name); err != nil || !e.Base.Kind.isFile() {
		return err
	}
	if e.Base == old.Base && ignored == old.Ignored {
		old.Host = settled(e.Host)
		s.record(name, old)
		return nil
	}
	if same, _, _ := holds(s.tree, name, e.Base, safefs.Info{}); same {
		return s.adopt(name, e)
	}
	if e.Base == old.Base { // it has only stopped or started being ignored
		if e, err = s.withBase(s.host, name, name, e); err == nil {
			s.record(name, e)
		}
		return err
	}
	if old.Base.Kind == absent {
		_ = removeEmpty(s.tree, name) // empty folders are no work
	}
	if untouched, _, _ := holds(s.tree, name, old.Base, old.Room); !untouched || s.tree.MkdirAll(parent(name)) != nil {
		s.bothChanged(name, ignored)
		return nil //nolint:nilerr // a parent that cannot be made is the room's change
	}
	// Through a rename, so that an interrupted copy never looks like the room's own edit.
	staging, err := s.staging()
	if err != nil {
		return err
	}
	temporary := rand.Text()
	c, err := duplicate(s.host, name, staging, temporary)
	if err != nil {
		return err
	}
	e.Base, e.Host = c.content, c.original
	if e, err = s.withBase(staging, temporary, name, e); err != nil {
		return err
	}
	if err := s.intend(name, e); err != nil {
		return err
	}
	if err := staging.Rename(temporary, s.tree, name); err != nil {
		return err
	}
	return s.recordInRoom(name, e)
}

// withBase makes sure that a diff can later get at the content of name, which is now in a file.
func (s *syncer) withBase(dir *safefs.Dir, file, name string, e entry) (entry, error) {
	e.Host = settled(e.Host)
	e.InGit = e.Base.Size > 0 && s.blobs[name] == e.Base.id() // git does not store the empty blob for add -N
	if e.InGit || e.Ignored {
		return e, nil
	}
	return e, s.keepBase(dir, file, e.Base)
}

// adopt makes a file that is the same on both sides the base.
func (s *syncer) adopt(name string, e entry) error {
	e, err := s.withBase(s.tree, name, name, e)
	if err != nil {
		return err
	}
	return s.recordInRoom(name, e)
}

// recordInRoom records an entry whose base the room's file equals now.
func (s *syncer) recordInRoom(name string, e entry) error {
	room, err := s.tree.Stat(name)
	if err == nil {
		e.Room = settled(room)
		s.record(name, e)
	}
	return err
}

// isMountPoint reports whether a file of the room's is only the empty place where one was mounted.
func (w *Workspace) isMountPoint(name string, info safefs.Info) bool {
	return info.Mode.IsRegular() && info.Size == 0 && slices.Contains(w.MountPoints, name)
}
