package direct

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/apply"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/deps"
	"github.com/agent-room/room/internal/workspace/discard"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/merge"
	"github.com/agent-room/room/internal/workspace/mode/copy"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/review"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/screen"
	"github.com/agent-room/room/internal/workspace/snapshot"
	"github.com/agent-room/room/internal/workspace/space"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/workspace/syncer"
	"github.com/agent-room/room/internal/xmaps"
)

// stagedFile has the project's index as a direct room last took it.
const stagedFile = "staged"

// A Mode lets the room work in the project itself. Its tree is the copy that its start takes. During and after
// a run, collect brings what has happened in the project into the tree and leaves the base alone, so that it shows
// as the room's changes.
type Mode struct{ store.BaseMode }

var _ interface {
	syncer.Mode
	changes.IgnoredBaseFinder
	changes.RunCollector
	apply.Accepter
	apply.RunUndoer
	discard.ProjectDiscarder
	space.ProjectWeigher
	snapshot.ProjectRestorer
	snapshot.ForkConverter
} = Mode{}

func New(w *store.Workspace) store.Mode { return Mode{store.BaseMode{Workspace: w}} }

// Unlisted returns what collect and sweep have found.
func (w Mode) Unlisted() store.Unlisted {
	return store.Unlisted{Notes: w.Direct.Notes, Ignored: w.Direct.Ignored, CallOuts: w.Direct.CallOuts}
}

// PlanAccept is plan for a direct room, whose changes are in the project. It gives undo what it needs.
func (w Mode) PlanAccept(ctx context.Context, r *review.Review, steps []*merge.Step) error {
	takenBack := map[string]bool{}
	for _, c := range r.Agreed {
		takenBack[c.Path] = true
	}
	var bases []content.Digest
	for _, s := range steps {
		if !takenBack[s.Path] {
			s.Before, s.After, s.Perm, bases = s.From, s.To, s.Old.Perm(), append(bases, s.From)
		}
	}
	return w.Contents().Fetch(ctx, bases...)
}

func (w Mode) NoteAccepted() { w.Direct.CallOuts = nil }

// A syncSteps is one sync of a direct room. It brings the tree up to date as a copy's sync does.
type syncSteps struct {
	*copy.SyncSteps
	found *screen.Search // the secrets and repositories that mounts must cover
}

var _ screen.IgnoredOwner = (*syncSteps)(nil)

func (Mode) SyncSteps(s *syncer.Pass) syncer.Steps {
	return &syncSteps{SyncSteps: copy.NewSyncSteps(s, copy.Variant{
		ScanAll: true,
		// The room has the project's own files, so it cannot stay behind, and needs no copy of a dependency folder.
		AlwaysFollow:   true,
		SkipDepFolders: true,
		// Work trees that the room has made in the project are not the project's files.
		ForeignFolders: func() map[string]bool { return history.WorkTreeFolders(s.Workspace) },
	})}
}

// Mounts takes back the record that a run has begun if it fails, since none follows then.
func (s *syncSteps) Mounts(ctx context.Context) ([]boundary.Mount, error) {
	mounts, err := s.GitMounts(ctx)
	if err == nil {
		var guarded []boundary.Mount
		guarded, err = s.guardedMounts(ctx)
		mounts = append(mounts, guarded...)
	}
	if err != nil {
		s.Direct.Live = false
	}
	return mounts, err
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

func (s *syncSteps) Update(ctx context.Context) error {
	for _, name := range s.Options.MountPoints {
		if _, err := s.Host.Stat(name); err != nil {
			return errors.New("a mount at " + name + " would create it in the project; choose a place outside a direct room's project, or one that exists")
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
	s.Direct.Live, s.Direct.Repositories, s.Direct.Notes, s.Direct.Ignored, s.Direct.Fingerprint = true, map[store.FileIdentity]bool{}, nil, 0, ""
	for _, name := range s.found.Reserved {
		s.Direct.Repositories[s.Identify(name)] = true
	}
	maps.DeleteFunc(s.Direct.Older, func(name string, _ bool) bool { return !s.Pending[name] })
	s.Report.Repositories, s.Since, s.Dirty = s.found.Reserved, time.Now().UnixNano(), true
	return nil
}

// CollectChanges also ends a run that is over, and takes out of the changes what the user has staged since.
func (w Mode) CollectChanges(ctx context.Context) (changes.Set, error) {
	endsRun := w.Direct.Live && !w.Config.Running
	if w.Direct.Live {
		if err := collect(ctx, w.Workspace); err != nil {
			return changes.Set{}, err
		}
	}
	c, err := changes.Compare(ctx, w.Workspace)
	if err == nil && endsRun {
		var restored bool
		if restored, err = restoreSmudged(ctx, w.Workspace, c.Files); restored && err == nil {
			c, err = changes.Compare(ctx, w.Workspace)
		}
	}
	if err == nil && !w.Config.Running {
		var accepted bool
		if accepted, err = acceptStaged(ctx, w.Workspace, c.Files); accepted {
			c, err = changes.Compare(ctx, w.Workspace)
		}
	}
	return c, err
}

// collect makes the tree equal the project.
func collect(ctx context.Context, w *store.Workspace) error {
	project, err := changes.ScanAsRoom(ctx, w, w.Host)
	if err != nil {
		return err
	}
	until := int64(math.MaxInt64) // from when on it is the user's
	if !w.Config.Running && !w.Config.JustRan {
		until = store.KilledAt(w.Dir)
	}
	w.Direct.Notes, w.Direct.Ignored = nil, 0
	for name, it := range project.Items {
		_, based := w.Files[name]
		switch {
		case relpath.IsCovered(w.Hidden, name) || content.KindOf(it.Mode) == content.Special:
			delete(project.Items, name)
		case !based && !it.Ignored && scan.LooksSecret(w.Host, name, it.Mode.IsDir()) && !project.Tracked()[name]:
			// It may be the user's, and the next start hides it.
			if delete(project.Items, name); !it.Mode.IsDir() {
				w.Direct.Notes = append(w.Direct.Notes, scan.Skip{Path: name, Reason: "it is new and looks like a secret, so diff and undo leave it out"})
			}
		}
	}
	tree, err := scan.Scanner{Root: w.Tree, Reserved: w.Project.Reserved}.Scan(ctx, ".")
	if err != nil {
		return err
	}
	for _, name := range slices.Backward(xmaps.SortedKeys(tree.Items)) {
		it, present := project.Items[name]
		if present && it.Mode.IsDir() == tree.Items[name].Mode.IsDir() || project.Unknown(name) || project.DepFolderAbove(name) != "" {
			continue
		}
		if tree.Items[name].Mode.IsDir() {
			_ = w.Tree.RemoveDir(name) // stays if it holds a submodule's .git
		} else if err := errors.Join(keepOld(w, name), w.Tree.Remove(name)); err != nil {
			return err
		}
	}
	if err := collectFiles(ctx, w, project, tree, until); err != nil {
		return err
	}
	if w.Direct.Notes = append(w.Direct.Notes, project.Skips()...); w.Config.Running {
		return w.Checkpoint()
	}
	if err := sweep(ctx, w, project, until); err != nil {
		return err
	}
	w.Direct.Live = false
	if err := w.Checkpoint(); err != nil {
		return err
	}
	w.Config.Swept()
	return nil
}

func collectFiles(ctx context.Context, w *store.Workspace, project *changes.RoomScan, tree *scan.Listing, until int64) error {
	bulks := map[string]bool{}
	for _, name := range deps.FolderNames(w) {
		bulks[name] = true
	}
	var names []string
	for name, it := range project.Items {
		switch e := w.Files[name]; {
		case it.Info == e.Host && tree.Items[name].Info == e.Room || project.Entered[name] || it.Ctime >= until:
		case project.Unwatched(name):
			if scan.TimeAfter(it.Ctime, w.Since) {
				w.Direct.Ignored++
			}
		case it.Size > content.MaxChangeSize && !it.Mode.IsDir():
			project.Unread[name] = content.ErrTooLarge
		case !it.Mode.IsDir():
			names = append(names, name)
		}
	}
	slices.Sort(names)
	noteOlder(w, names, project, tree)
	staging, done, err := w.Scratch()
	if err != nil {
		return err
	}
	defer done()
	var mu sync.Mutex
	older := map[string]store.Entry{}
	err = store.WithProgress(ctx, w, "recording", names, func(name string) error {
		now, err := collectFile(w, staging, name)
		_, based := w.Files[name]
		// The room has stopped ignoring a folder of the user's. What it has not written there is not its own.
		if err == nil && !based && relpath.IsCovered(bulks, name) && !scan.TimeAfter(project.Items[name].Ctime, w.Since) {
			err = w.Contents().AddBase(w.Tree, name, now)
			mu.Lock()
			defer mu.Unlock()
			older[name] = store.Entry{Base: now}
		} else if scan.IsSkippable(err) {
			mu.Lock()
			defer mu.Unlock()
			project.Unread[name], err = err, nil
		}
		return err
	})
	maps.Copy(w.Files, older)
	return err
}

// noteOlder finds the new paths whose files are neither new nor ones that the tree had under another name.
func noteOlder(w *store.Workspace, names []string, project *changes.RoomScan, tree *scan.Listing) {
	type look struct{ size, mtime int64 }
	known := sync.OnceValues(func() (map[look]bool, map[uint64]bool) {
		looks, inodes := map[look]bool{}, map[uint64]bool{}
		for name, it := range tree.Items {
			if e := w.Files[name]; !e.Ignored && !w.Direct.Older[name] {
				looks[look{it.Size, it.Mtime}], inodes[e.Host.Inode] = true, true
			}
		}
		return looks, inodes
	})
	for _, name := range names {
		if _, had := tree.Items[name]; had || w.Files[name].Watched() {
			continue
		}
		it, born := project.Items[name], cmp.Or(w.Host.Born(name), project.Items[name].Mtime)
		if looks, inodes := known(); !scan.TimeAfter(born, w.Since) && !looks[look{it.Size, it.Mtime}] && !inodes[it.Inode] {
			xmaps.Mark(&w.Direct.Older, name)
		}
	}
}

// collectFile gives the tree the project's version of a file, or takes it out if the project has none.
func collectFile(w *store.Workspace, staging *safefs.Dir, name string) (content.Digest, error) {
	now, _, err := content.Read(w.Host, name)
	if same, _, _ := content.Matches(w.Tree, name, now, content.NoInfo); err != nil || same {
		return now, err
	}
	if err := keepOld(w, name); err != nil {
		return now, err
	}
	if !now.Kind.IsFile() {
		if info, err := w.Tree.Stat(name); err != nil || info.Mode.IsDir() {
			return now, nil //nolint:nilerr // it has no file either
		}
		return now, w.Tree.Remove(name)
	}
	_ = scan.RemoveEmpty(w.Tree, name)
	return content.Replace(staging, w.Host, name, w.Tree)
}

// keepOld stores a base that was too large for a sync to store, before the tree loses it.
func keepOld(w *store.Workspace, name string) error {
	if e := w.Files[name]; e.Watched() && !e.InGit {
		if err := w.Contents().AddIfUnchanged(w.Tree, name, e.Base); err == nil && e.Base.Size > content.MaxBaseSize {
			return w.State.Flush(store.ContentPath(e.Base))
		} else if !scan.IsSkippable(err) {
			return err
		}
	}
	return nil
}

// restoreSmudged ends a direct run, in which the room's git may have put the stored form of a file in place of the user's.
// No filter can be run there, so the file goes back to what it was. It reports whether there was any.
func restoreSmudged(ctx context.Context, w *store.Workspace, changes []changes.Change) (restored bool, err error) {
	var steps []*merge.Step
	for _, r := range w.Repos() {
		stored, err := merge.ChangesInStoredForm(ctx, w, r, changes)
		if err != nil {
			return false, err
		}
		for path := range stored {
			e := w.Files[r.At+path]
			if now, _, err := content.ReadFile(w.Tree, r.At+path); err == nil && e.Watched() && !e.InGit {
				steps = append(steps, &merge.Step{Effect: store.Effect{Path: r.At + path, NewPerm: e.Perm()}, From: now, To: e.File()})
			}
		}
	}
	if len(steps) == 0 {
		return false, nil
	}
	turn, err := apply.LockProject(w)
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, turn.Finish(ctx)) }()
	if _, err := apply.PlanRestore(ctx, w, steps); err != nil {
		return false, err
	}
	if err := writeDirectly(ctx, turn, steps); err != nil {
		return false, err
	}
	for _, s := range store.WithoutIdle(steps) {
		w.Direct.Notes = append(w.Direct.Notes, scan.Skip{Path: s.Path, Reason: "the room's git put the form that git stores there, so it is back as it was before the run"})
	}
	return true, reconcileNow(ctx, w)
}
