package direct

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/apply"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/deps"
	"github.com/agent-room/room/internal/workspace/merge"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// CollectChanges lists the room's changes. It ends a run that is over, and leaves out what the user has staged since.
func (w Mode) CollectChanges(ctx context.Context) (changes.Set, error) {
	endsRun := w.Direct.Live && !w.Config.Running
	if w.Direct.Live {
		if err := collect(ctx, w.Workspace); err != nil {
			return changes.Set{}, err
		}
	}
	c, err := changes.Compare(ctx, w.Workspace)
	if err != nil || w.Config.Running {
		return c, err
	}
	if endsRun {
		restored, err := restoreSmudged(ctx, w.Workspace, c.Files)
		if err != nil {
			return c, err
		}
		if restored {
			if c, err = changes.Compare(ctx, w.Workspace); err != nil {
				return c, err
			}
		}
	}
	accepted, err := acceptStaged(ctx, w.Workspace, c.Files)
	if !accepted {
		return c, err
	}
	return changes.Compare(ctx, w.Workspace)
}

// collect makes the tree equal the project.
func collect(ctx context.Context, w *store.Workspace) error {
	project, err := changes.ScanAsRoom(ctx, w, w.Host)
	if err != nil {
		return err
	}
	until := int64(math.MaxInt64) // what has changed at or after this time is the user's doing
	if !w.Config.Running && !w.Config.JustRan {
		until = store.KilledAt(w.Dir)
	}
	w.Direct.Notes = nil
	w.Direct.Ignored = 0
	dropUncollected(w, project)
	tree, err := scan.Scanner{Root: w.Tree, Reserved: w.Project.Reserved}.Scan(ctx, ".")
	if err != nil {
		return err
	}
	if err := collectDeletions(w, project, tree); err != nil {
		return err
	}
	if err := collectFiles(ctx, w, project, tree, until); err != nil {
		return err
	}
	w.Direct.Notes = append(w.Direct.Notes, project.Skips()...)
	if w.Config.Running {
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

// dropUncollected takes out of a listing of the project what must not come into the tree: hidden paths, special files
// and new secrets.
func dropUncollected(w *store.Workspace, project *changes.RoomScan) {
	for name, it := range project.Items {
		_, based := w.Files[name]
		switch {
		case relpath.IsCovered(w.Hidden, name) || content.KindOf(it.Mode) == content.Special:
			delete(project.Items, name)
		case !based && !it.Ignored && scan.LooksSecret(w.Host, name, it.Mode.IsDir()) && !project.Tracked()[name]:
			delete(project.Items, name) // it may be the user's, and the next start hides it
			if !it.Mode.IsDir() {
				addNote(w, name, "it is new and looks like a secret, so diff and undo leave it out")
			}
		}
	}
}

// addNote records something that the user should know of a path after this run.
func addNote(w *store.Workspace, name, reason string) {
	w.Direct.Notes = append(w.Direct.Notes, scan.Skip{Path: name, Reason: reason})
}

// collectDeletions removes from the tree what the project no longer has, or has as another kind of thing.
func collectDeletions(w *store.Workspace, project *changes.RoomScan, tree *scan.Listing) error {
	for _, name := range slices.Backward(xmaps.SortedKeys(tree.Items)) {
		isFolder := tree.Items[name].Mode.IsDir()
		it, present := project.Items[name]
		if present && it.Mode.IsDir() == isFolder || project.Unknown(name) || project.DepFolderAbove(name) != "" {
			continue
		}
		if isFolder {
			_ = w.Tree.RemoveDir(name) // stays if it holds a submodule's .git
			continue
		}
		if err := keepOld(w, name); err != nil {
			return err
		}
		if err := w.Tree.Remove(name); err != nil {
			return err
		}
	}
	return nil
}

// collectFiles copies into the tree each file that has changed in the project before until, and counts the ignored ones.
func collectFiles(ctx context.Context, w *store.Workspace, project *changes.RoomScan, tree *scan.Listing, until int64) error {
	depFolders := map[string]bool{}
	for _, name := range deps.FolderNames(w) {
		depFolders[name] = true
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
		if err == nil && !based && relpath.IsCovered(depFolders, name) && !scan.TimeAfter(project.Items[name].Ctime, w.Since) {
			err = w.Contents().AddBase(w.Tree, name, now)
			mu.Lock()
			defer mu.Unlock()
			older[name] = store.Entry{Base: now}
		} else if scan.IsSkippable(err) {
			mu.Lock()
			defer mu.Unlock()
			project.Unread[name] = err
			err = nil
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
		looks := map[look]bool{}
		inodes := map[uint64]bool{}
		for name, it := range tree.Items {
			if e := w.Files[name]; !e.Ignored && !w.Direct.Older[name] {
				looks[look{it.Size, it.Mtime}] = true
				inodes[e.Host.Inode] = true
			}
		}
		return looks, inodes
	})
	for _, name := range names {
		if _, had := tree.Items[name]; had || w.Files[name].Watched() {
			continue
		}
		it := project.Items[name]
		born := cmp.Or(w.Host.Born(name), project.Items[name].Mtime)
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
	e := w.Files[name]
	if !e.Watched() || e.InGit {
		return nil
	}
	err := w.Contents().AddIfUnchanged(w.Tree, name, e.Base)
	if err == nil && e.Base.Size > content.MaxBaseSize {
		return w.State.Flush(store.ContentPath(e.Base))
	}
	if scan.IsSkippable(err) {
		return nil
	}
	return err
}

// restoreSmudged ends a direct run, in which the room's git may have put the stored form of a file in place of the user's.
// No filter can be run there, so the file goes back to what it was. It reports whether there was any.
func restoreSmudged(ctx context.Context, w *store.Workspace, changed []changes.Change) (restored bool, err error) {
	var steps []*merge.Step
	for _, r := range w.Repos() {
		stored, err := merge.ChangesInStoredForm(ctx, w, r, changed)
		if err != nil {
			return false, err
		}
		for path := range stored {
			e := w.Files[r.At+path]
			if now, _, err := content.ReadFile(w.Tree, r.At+path); err == nil && e.Watched() && !e.InGit {
				steps = append(steps, newStep(r.At+path, now, e.File(), e.Perm()))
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
		addNote(w, s.Path, "the room's git put the form that git stores there, so it is back as it was before the run")
	}
	return true, reconcileNow(ctx, w)
}
