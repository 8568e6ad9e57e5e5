package workspace

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/agent-room/room/internal/safefs"
)

// stagedFile has the project's index as a direct room last took it.
const stagedFile = "staged"

// A directMode lets the room work in the project itself. Its tree is the copy that its start takes. During and after
// a run, collect brings what has happened in the project into the tree and leaves the base alone, so that it shows
// as the room's changes.
type directMode struct{ plainTree }

var _ interface {
	syncingMode
	ignoredBaser
	runCollector
	accepter
	runUndoer
	projectDiscarder
	projectWeigher
	projectRestorer
	forkConverter
} = directMode{}

func newDirectMode(w *Workspace) Mode { return directMode{plainTree{w}} }

// Unlisted returns what collect and sweep have found.
func (w directMode) Unlisted() unlisted {
	return unlisted{notes: w.Direct.Notes, ignored: w.Direct.Ignored, callOuts: w.Direct.CallOuts}
}

// planAccept is plan for a direct room, whose changes are in the project. It gives undo what it needs.
func (w directMode) planAccept(ctx context.Context, r *Review, steps []*step) error {
	takenBack := map[string]bool{}
	for _, c := range r.agreed {
		takenBack[c.Path] = true
	}
	var bases []content
	for _, s := range steps {
		if !takenBack[s.Path] {
			s.Before, s.After, s.Perm, bases = s.from, s.to, s.Old.perm(), append(bases, s.from)
		}
	}
	return w.fetch(ctx, bases...)
}

func (w directMode) noteAccepted() { w.Direct.CallOuts = nil }

// A directSync is one sync of a direct room. It brings the tree up to date as a copy's sync does.
type directSync struct {
	*copySync
	found *search // the secrets and repositories that mounts must cover
}

var _ ignoredOwner = (*directSync)(nil)

func (directMode) newSync(s *syncer) modeSync { return &directSync{copySync: newCopySync(s)} }

// mounts takes back the record that a run has begun if it fails, since none follows then.
func (s *directSync) mounts(ctx context.Context) ([]Mount, error) {
	mounts, err := s.gitMounts(ctx)
	if err == nil {
		var guarded []Mount
		guarded, err = s.guardedMounts(ctx)
		mounts = append(mounts, guarded...)
	}
	if err != nil {
		s.Direct.Live = false
	}
	return mounts, err
}

// flushBases flushes all that undo could need, because a direct run writes over the project's own files.
func (s *directSync) flushBases() error {
	var names []string
	for name, e := range s.Files {
		if !e.watched() || e.InGit {
			continue
		}
		file := e.Base.stored()
		if e.Base.Size > maxBase {
			file = treeDir + "/" + name
		}
		if info, err := s.state.Stat(file); err == nil && info.Ctime >= s.begun() {
			names = append(names, file)
		}
	}
	return s.state.Flush(names...)
}

// listIncoming lists nothing, because the room has the project's own files.
func (*directSync) listIncoming(context.Context, *repository) (map[string][]string, error) {
	return map[string][]string{}, nil
}

// ignoredPaths counts as the room's own its work trees, and the new files that are still as a run left them.
func (s *directSync) ignoredPaths() (own []string, barred map[string]bool) {
	for dir := range s.workTreeFolders() {
		if _, err := s.host.Stat(dir + "/.git" + asideSuffix); err == nil && !covered(s.LeftOut, dir) {
			own = append(own, dir)
		}
	}
	for name, t := range s.readTouched() {
		if info, _ := s.host.Stat(name); t.New && info == t.Info {
			own = append(own, name)
		}
	}
	return own, s.LeftOut
}

func (s *directSync) bringUp(ctx context.Context) error {
	for _, name := range s.options.MountPoints {
		if _, err := s.host.Stat(name); err != nil {
			return errors.New("a mount at " + name + " would create it in the project; choose a place outside a direct room's project, or one that exists")
		}
	}
	if err := s.finishUndo(ctx); err != nil {
		return err
	}
	if s.Direct.Live {
		if err := s.collect(ctx); err != nil {
			return err
		}
		s.report.Skipped = append(s.report.Skipped, s.Direct.Notes...)
	}
	var err error
	if !s.fresh {
		if s.pending, s.report.BothChanged, err = s.reconcile(ctx, s.staging); err != nil {
			return err
		}
	}
	repo, err := s.beginSync(ctx)
	if err != nil {
		return err
	}
	if repo != nil {
		if err := writeGob(s.Workspace, stagedFile, s.blobs); err != nil {
			return err
		}
	}
	if s.found, err = s.search(ctx, 0, "."); err != nil { // in ignored folders too
		return err
	}
	s.hide(&s.found.listing)
	if err := s.syncFiles(ctx, repo); err != nil {
		return err
	}
	s.Direct.Live, s.Direct.Repositories, s.Direct.Notes, s.Direct.Ignored, s.Direct.Fingerprint = true, map[identity]bool{}, nil, 0, ""
	for _, name := range s.found.reserved {
		s.Direct.Repositories[s.identify(name)] = true
	}
	maps.DeleteFunc(s.Direct.Older, func(name string, _ bool) bool { return !s.pending[name] })
	s.report.Repositories, s.Since, s.dirty = s.found.reserved, time.Now().UnixNano(), true
	return nil
}

// collectChanges also ends a run that is over, and takes out of the changes what the user has staged since.
func (w directMode) collectChanges(ctx context.Context) (Changes, error) {
	endsRun := w.Direct.Live && !w.config.Running
	if w.Direct.Live {
		if err := w.collect(ctx); err != nil {
			return Changes{}, err
		}
	}
	c, err := w.changes(ctx)
	if err == nil && endsRun {
		var restored bool
		if restored, err = w.restoreSmudged(ctx, c.Files); restored && err == nil {
			c, err = w.changes(ctx)
		}
	}
	if err == nil && !w.config.Running {
		var accepted bool
		if accepted, err = w.acceptStaged(ctx, c.Files); accepted {
			c, err = w.changes(ctx)
		}
	}
	return c, err
}

// collect makes the tree equal the project.
func (w *Workspace) collect(ctx context.Context) error {
	project, err := w.scanAsRoom(ctx, w.host)
	if err != nil {
		return err
	}
	until := int64(math.MaxInt64) // from when on it is the user's
	if !w.config.Running && !w.config.JustRan {
		until = KilledAt(w.dir)
	}
	w.Direct.Notes, w.Direct.Ignored = nil, 0
	for name, it := range project.items {
		_, based := w.Files[name]
		switch {
		case covered(w.Hidden, name) || kindOf(it.Mode) == special:
			delete(project.items, name)
		case !based && !it.ignored && LooksSecret(w.host, name, it.Mode.IsDir()) && !project.tracked()[name]:
			// It may be the user's, and the next start hides it.
			if delete(project.items, name); !it.Mode.IsDir() {
				w.Direct.Notes = append(w.Direct.Notes, Skip{name, "it is new and looks like a secret, so diff and undo leave it out"})
			}
		}
	}
	tree, err := scanner{root: w.tree, reserved: w.project.reserved}.scan(ctx, ".")
	if err != nil {
		return err
	}
	for _, name := range slices.Backward(sortedKeys(tree.items)) {
		it, present := project.items[name]
		if present && it.Mode.IsDir() == tree.items[name].Mode.IsDir() || project.unknown(name) || project.bulkAbove(name) != "" {
			continue
		}
		if tree.items[name].Mode.IsDir() {
			_ = w.tree.RemoveDir(name) // stays if it holds a submodule's .git
		} else if err := errors.Join(w.keepOld(name), w.tree.Remove(name)); err != nil {
			return err
		}
	}
	if err := w.collectFiles(ctx, project, tree, until); err != nil {
		return err
	}
	if w.Direct.Notes = append(w.Direct.Notes, project.skips()...); w.config.Running {
		return w.write()
	}
	if err := w.sweep(ctx, project, until); err != nil {
		return err
	}
	w.Direct.Live = false
	if err := w.write(); err != nil {
		return err
	}
	w.config.Swept()
	return nil
}

func (w *Workspace) collectFiles(ctx context.Context, project *roomScan, tree *listing, until int64) error {
	bulks := map[string]bool{}
	for _, name := range w.bulks() {
		bulks[name] = true
	}
	var names []string
	for name, it := range project.items {
		switch e := w.Files[name]; {
		case it.Info == e.Host && tree.items[name].Info == e.Room || project.entered[name] || it.Ctime >= until:
		case project.unwatched(name):
			if after(it.Ctime, w.Since) {
				w.Direct.Ignored++
			}
		case it.Size > maxChange && !it.Mode.IsDir():
			project.unread[name] = errLarge
		case !it.Mode.IsDir():
			names = append(names, name)
		}
	}
	slices.Sort(names)
	w.noteOlder(names, project, tree)
	staging, done, err := w.scratch()
	if err != nil {
		return err
	}
	defer done()
	var mu sync.Mutex
	older := map[string]entry{}
	err = withProgress(ctx, w, "recording", names, func(name string) error {
		now, err := w.collectFile(staging, name)
		_, based := w.Files[name]
		// The room has stopped ignoring a folder of the user's. What it has not written there is not its own.
		if err == nil && !based && covered(bulks, name) && !after(project.items[name].Ctime, w.Since) {
			err = w.keepBase(w.tree, name, now)
			mu.Lock()
			defer mu.Unlock()
			older[name] = entry{Base: now}
		} else if passable(err) {
			mu.Lock()
			defer mu.Unlock()
			project.unread[name], err = err, nil
		}
		return err
	})
	maps.Copy(w.Files, older)
	return err
}

// noteOlder finds the new paths whose files are neither new nor ones that the tree had under another name.
func (w *Workspace) noteOlder(names []string, project *roomScan, tree *listing) {
	type look struct{ size, mtime int64 }
	known := sync.OnceValues(func() (map[look]bool, map[uint64]bool) {
		looks, inodes := map[look]bool{}, map[uint64]bool{}
		for name, it := range tree.items {
			if e := w.Files[name]; !e.Ignored && !w.Direct.Older[name] {
				looks[look{it.Size, it.Mtime}], inodes[e.Host.Inode] = true, true
			}
		}
		return looks, inodes
	})
	for _, name := range names {
		if _, had := tree.items[name]; had || w.Files[name].watched() {
			continue
		}
		it, born := project.items[name], cmp.Or(w.host.Born(name), project.items[name].Mtime)
		if looks, inodes := known(); !after(born, w.Since) && !looks[look{it.Size, it.Mtime}] && !inodes[it.Inode] {
			mark(&w.Direct.Older, name)
		}
	}
}

// collectFile gives the tree the project's version of a file, or takes it out if the project has none.
func (w *Workspace) collectFile(staging *safefs.Dir, name string) (content, error) {
	now, _, err := read(w.host, name)
	if same, _, _ := holds(w.tree, name, now, noInfo); err != nil || same {
		return now, err
	}
	if err := w.keepOld(name); err != nil {
		return now, err
	}
	if !now.Kind.isFile() {
		if info, err := w.tree.Stat(name); err != nil || info.Mode.IsDir() {
			return now, nil //nolint:nilerr // it has no file either
		}
		return now, w.tree.Remove(name)
	}
	_ = removeEmpty(w.tree, name)
	return replace(staging, w.host, name, w.tree)
}

// keepOld stores a base that was too large for a sync to store, before the tree loses it.
func (w *Workspace) keepOld(name string) error {
	if e := w.Files[name]; e.watched() && !e.InGit {
		if err := w.keep(w.tree, name, e.Base); err == nil && e.Base.Size > maxBase {
			return w.state.Flush(e.Base.stored())
		} else if !passable(err) {
			return err
		}
	}
	return nil
}

// restoreSmudged ends a direct run, in which the room's git may have put the stored form of a file in place of the user's.
// No filter can be run there, so the file goes back to what it was. It reports whether there was any.
func (w *Workspace) restoreSmudged(ctx context.Context, changes []Change) (restored bool, err error) {
	var steps []*step
	for _, r := range w.repos() {
		stored, err := w.storedChanges(ctx, r, changes)
		if err != nil {
			return false, err
		}
		for path := range stored {
			e := w.Files[r.at+path]
			if now, _, err := readFile(w.tree, r.at+path); err == nil && e.watched() && !e.InGit {
				steps = append(steps, &step{effect: effect{Path: r.at + path, NewPerm: e.perm()}, from: now, to: e.file()})
			}
		}
	}
	if len(steps) == 0 {
		return false, nil
	}
	turn, err := w.takeTurn()
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, turn.end(ctx)) }()
	if _, err := w.planRestoring(ctx, steps); err != nil {
		return false, err
	}
	if err := writeDirectly(ctx, turn, steps); err != nil {
		return false, err
	}
	for _, s := range busy(steps) {
		w.Direct.Notes = append(w.Direct.Notes, Skip{s.Path, "the room's git put the form that git stores there, so it is back as it was before the run"})
	}
	return true, w.reconcileNow(ctx)
}
