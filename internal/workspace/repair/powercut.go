package repair

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/objects"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// A file is torn if a power cut has taken some of its content. It keeps its inode and its times, and any write by the room would have
// changed those. So a torn file is told from one that the room has emptied by how it looked while it was known to be whole.

// AfterPowerCut mends what was not flushed, if the power may have failed since it was written.
func AfterPowerCut(ctx context.Context, w *store.Workspace) error {
	if mark, stale := w.Unflushed().Stale(store.CopiesMark); stale {
		r := &repair{Workspace: w, since: mark.Since}
		if err := r.run(ctx); err != nil {
			return err
		}
	}
	if _, stale := w.Unflushed().Stale(store.GitMark); !stale {
		return nil
	}
	for _, r := range w.Repos() {
		if err := repairGit(ctx, w, r); err != nil {
			return err
		}
	}
	return w.State.Remove(store.GitMark)
}

// A repair checks the files that a sync has copied.
type repair struct {
	*store.Workspace
	since  int64
	mended atomic.Bool

	mu     sync.Mutex
	recent []string // the state's files that have been checked, and may still be unflushed
}

func (r *repair) run(ctx context.Context) error {
	// In this order, since each can be the source for the next.
	for _, check := range []func(context.Context) error{r.checkObjects, r.checkViews, r.checkHistory, r.checkStore, r.checkTree, r.checkLower} {
		if err := check(ctx); err != nil {
			return err
		}
	}
	if err := r.State.Flush(r.recent...); err != nil {
		return err
	}
	if !r.mended.Load() {
		return r.State.Remove(store.CopiesMark)
	}
	if err := r.Checkpoint(); err != nil {
		return err
	}
	return r.ReplaceLink(store.CopiesMark, r.Unflushed().MarkText()) // for what has been written now
}

// eachFile calls check for the regular files below a folder of the state, in parallel, and tells it which are recent.
func (r *repair) eachFile(ctx context.Context, top string, check func(name string, info safefs.Info, recent bool) error) error {
	l, err := scan.ListAll(ctx, r.State, top)
	if err != nil {
		return err
	}
	return store.WithProgress(ctx, r.Workspace, "checking", xmaps.SortedKeys(l.Items), func(name string) error {
		info := l.Items[name].Info
		if !info.Mode.IsRegular() {
			return nil
		}
		recent := info.Ctime >= r.since
		if recent {
			r.mu.Lock()
			r.recent = append(r.recent, name)
			r.mu.Unlock()
		}
		return check(name[len(top)+1:], info, recent)
	})
}

// tornObjects lists the torn files in a folder of objects, by their paths in it.
func (r *repair) tornObjects(ctx context.Context, dir string) (torn []string, err error) {
	repos := slices.DeleteFunc(r.Repos(), func(repo store.Repo) bool { return repo.GitDir == "" })
	err = r.eachFile(ctx, dir, func(name string, info safefs.Info, recent bool) error {
		if filepath.Ext(name) == ".promisor" { // which need only be there
			return nil
		}
		size := info.Size
		for _, repo := range repos {
			if original, err := os.Stat(filepath.Join(repo.CommonDir, "objects", name)); err == nil {
				size = original.Size()
			}
		}
		if info.Size == 0 || (recent || info.Size != size) && r.State.LacksPart(dir+"/"+name, size) {
			r.mu.Lock()
			defer r.mu.Unlock()
			torn = append(torn, name)
		}
		return nil
	})
	return torn, err
}

// checkViews gives the views whole files in place of those that are torn.
func (r *repair) checkViews(ctx context.Context) error {
	for _, view := range []string{objects.ShownDir, objects.NarrowDir} {
		if _, err := r.State.Stat(view + "/" + store.ObjectsDir); err != nil {
			continue
		}
		torn, err := r.tornObjects(ctx, view+"/"+store.ObjectsDir)
		if err = errors.Join(err, objects.RepairView(r.Workspace, view, torn)); err != nil {
			return err
		}
	}
	return nil
}

// checkObjects borrows again the git objects whose copies are torn.
func (r *repair) checkObjects(ctx context.Context) error {
	repos := slices.DeleteFunc(r.Repos(), func(repo store.Repo) bool { return repo.GitDir == "" })
	torn, err := r.tornObjects(ctx, store.ObjectsDir)
	for _, name := range torn {
		err = errors.Join(err, r.State.Remove(store.ObjectsDir+"/"+name))
	}
	if err != nil {
		return err
	}
	for _, repo := range repos { // even if none is torn, since an earlier repair may have been cut short here
		if err := objects.Borrow(ctx, r.Workspace, repo.Project); err != nil && !scan.IsSkippable(err) {
			return err
		}
	}
	l, err := scan.ListAll(ctx, r.State, store.ObjectsDir)
	if err != nil {
		return err
	}
	for name, it := range l.Items {
		if it.Ctime >= r.Unflushed().Begun() {
			r.recent = append(r.recent, name)
		}
	}
	return nil
}

// checkHistory removes the loose objects that may be torn from our own repositories. Git takes one that is there for whole,
// and writes one that is missing again when a rebase needs it.
func (r *repair) checkHistory(ctx context.Context) error {
	return r.eachFile(ctx, store.HistoryDir, func(name string, info safefs.Info, _ bool) error {
		file := store.HistoryDir + "/" + name
		loose := git.IsObjectName(path.Base(relpath.Parent(name)) + path.Base(name))
		if loose && (r.State.LacksPart(file, info.Size+1) || r.State.LacksPart(file, info.Size)) {
			return r.State.Remove(file)
		}
		return nil
	})
}

// checkStore removes the stored contents that are torn, and stores those again that the room or the project still has.
func (r *repair) checkStore(ctx context.Context) error {
	var err error
	for _, dir := range []string{store.ContentsDir, store.SnapshotContentsDir} {
		err = errors.Join(err, r.eachFile(ctx, dir, func(id string, info safefs.Info, recent bool) error {
			if !recent && info.Size > 0 {
				return nil
			}
			if c, _, err := content.Read(r.State, dir+"/"+id); err != nil || c.ID() == id {
				return err
			}
			r.mended.Store(true)
			return r.State.Remove(dir + "/" + id)
		}))
	}
	for name, e := range r.Files {
		if e.Watched() && !e.InGit && r.Contents().AddBase(r.Host, name, e.Base) != nil {
			_ = r.Contents().AddBase(r.Tree, name, e.Base) // with no base, an edit on both sides is a conflict
		}
	}
	return err
}

// A tornFile is a file of the room's that should hold the base of an entry.
type tornFile struct {
	name, origin string // the entry has another name if the room has moved the file
	info         safefs.Info
}

// checkTree gives the room's torn files their content back.
func (r *repair) checkTree(ctx context.Context) error {
	type version struct { // an inode alone will not do, since a deleted file's is soon used again
		inode uint64
		mtime int64
	}
	origins := map[version]string{}
	for name, e := range r.Files {
		if e.Room.Inode != 0 && e.Base.Kind.IsFile() {
			origins[version{e.Room.Inode, e.Room.Mtime}] = name
		}
	}
	var torn []tornFile
	var copies []string
	err := r.eachFile(ctx, store.TreeDir, func(name string, info safefs.Info, recent bool) error {
		origin, ok := origins[version{info.Inode, info.Mtime}]
		if own := r.Files[name].Room; !ok || own.Inode == info.Inode && own.Mtime == info.Mtime {
			origin = name
		}
		isBase := r.isTornBase(name, info, r.Files[origin], recent)
		isCopy := !isBase && r.isTornCopy(r.Tree, name, info, recent)
		r.mu.Lock()
		defer r.mu.Unlock()
		if isBase {
			torn = append(torn, tornFile{name, origin, info})
		} else if isCopy {
			copies = append(copies, name)
		}
		return nil
	})
	if err != nil || len(torn)+len(copies) == 0 {
		return err
	}
	var bases []content.Digest
	for _, t := range torn {
		bases = append(bases, r.Files[t.origin].Base)
	}
	if err := r.Contents().Fetch(ctx, bases...); err != nil {
		return err
	}
	staging, done, err := r.Scratch()
	if err != nil {
		return err
	}
	defer done()
	if err := r.mend(staging, torn); err != nil {
		return err
	}
	return r.copyAgain(staging, r.Tree, copies)
}

// isTornBase reports whether a file of the room's held an entry's base, has not been written since, and no longer holds it.
func (r *repair) isTornBase(name string, info safefs.Info, e store.Entry, recent bool) bool {
	if !e.Base.Kind.IsFile() || info.Mtime != e.Room.Mtime || e.Room.Inode != 0 && info.Inode != e.Room.Inode {
		return false
	}
	untouched := e.Room.Inode != 0 && info.Ctime == e.Room.Ctime
	switch {
	case !recent && info.Size == e.Base.Size:
		return false
	case !untouched && e.Room.Inode != 0 && r.Tree.Born(name) > e.Room.Ctime: // another file has been given the inode
		return false
	case !untouched && !r.Tree.LacksPart(name, e.Base.Size): // the room may have written it, and then set its time back
		return false
	}
	now, _, err := content.Read(r.Tree, name)
	if err != nil || now.Hash == e.Base.Hash {
		return false
	}
	if e.Assumed && info.Size == e.Base.Size { // the index may have given the hash of a converted file
		return r.Tree.LacksPart(name, e.Base.Size)
	}
	return true
}

// isTornCopy reports whether a file that has the time of the project's lacks a part of that. It serves where no entry tells,
// as in ignored folders.
func (r *repair) isTornCopy(layer *safefs.Dir, name string, info safefs.Info, recent bool) bool {
	if !recent && info.Size > 0 {
		return false
	}
	if r.IsPrivate(name) { // the room chooses its files' times
		return false
	}
	original, err := r.Host.Stat(name)
	if err != nil || !original.Mode.IsRegular() || original.Mtime != info.Mtime || !layer.LacksPart(name, original.Size) {
		return false
	}
	want, _, err := content.Read(r.Host, name)
	now, _, nowErr := content.Read(layer, name)
	return err == nil && nowErr == nil && now.Hash != want.Hash
}

// mend gives torn files their bases, with the modes and times that they have. The new files are flushed first, since until the
// manifest is written nothing would know them for torn.
func (r *repair) mend(staging *safefs.Dir, torn []tornFile) error {
	staged := map[string]tornFile{}
	var lost []tornFile
	for _, t := range torn {
		r.mended.Store(true)
		base := r.Files[t.origin].Base
		_ = r.Contents().AddIfUnchanged(r.Host, t.origin, base) // the project may have another content by now
		if !r.Contents().Has(base) {
			lost = append(lost, t)
			continue
		}
		temporary := rand.Text()
		if err := r.Contents().Extract(base, t.info.Mode, staging, temporary, nil); err != nil {
			return err
		}
		if err := staging.SetMtime(temporary, time.Unix(0, t.info.Mtime)); err != nil {
			return err
		}
		staged[temporary] = t
	}
	if err := staging.Flush(xmaps.SortedKeys(staged)...); err != nil {
		return err
	}
	for temporary, t := range staged {
		if err := r.Tree.WhileWritable(relpath.Parent(t.name), func() error { return staging.Rename(temporary, r.Tree, t.name) }); err != nil {
			return err
		}
		e := r.Files[t.origin]
		if now, err := r.Tree.Stat(t.name); err == nil && t.name == t.origin && content.KindOf(now.Mode) == e.Base.Kind {
			e.Room = content.SettledInfo(now)
			r.Files[t.name] = e
		}
	}
	return r.forget(lost)
}

// forget removes torn files whose content is nowhere to be had, together with their entries. The next sync brings the project's.
func (r *repair) forget(lost []tornFile) error {
	for _, t := range lost {
		if !r.Unswept() { // or what is collected next would seem to be a new file, which undo removes
			if err := r.Journal().Add(t.origin, store.Entry{}); err != nil {
				return err
			}
			delete(r.Files, t.origin)
			r.Mode.ForgetBase(t.origin)
		}
		if err := r.Tree.WhileWritable(relpath.Parent(t.name), func() error { return r.Tree.Remove(t.name) }); err != nil {
			return err
		}
	}
	return nil
}

// checkLower copies again the torn files among those that could not be lent as links.
func (r *repair) checkLower(ctx context.Context) error {
	var copies []string
	err := r.eachFile(ctx, store.LowerDir, func(name string, info safefs.Info, recent bool) error {
		if r.isTornCopy(r.Lower, name, info, recent) {
			r.mu.Lock()
			defer r.mu.Unlock()
			copies = append(copies, name)
		}
		return nil
	})
	if err != nil || len(copies) == 0 {
		return err
	}
	staging, done, err := r.Scratch()
	if err != nil {
		return err
	}
	defer done()
	return r.copyAgain(staging, r.Lower, copies)
}

func (r *repair) copyAgain(staging, layer *safefs.Dir, names []string) error {
	for _, name := range names {
		r.mended.Store(true)
		err := layer.WhileWritable(relpath.Parent(name), func() error {
			_, err := content.Replace(staging, r.Host, name, layer)
			return err
		})
		if err != nil && !scan.IsSkippable(err) {
			return err
		}
	}
	return nil
}
