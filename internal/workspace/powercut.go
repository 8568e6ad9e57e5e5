package workspace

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
)

// A file is torn if a power cut has taken some of its content. It keeps its inode and its times, and any write by the room would have
// changed those. So a torn file is told from one that the room has emptied by how it looked while it was known to be whole.

// repairAfterPowerCut mends what was not flushed, if the power may have failed since it was written.
func (w *Workspace) repairAfterPowerCut(ctx context.Context) error {
	if mark, stale := w.staleMark(copiesMark); stale {
		r := &repair{Workspace: w, since: mark.since}
		if err := r.run(ctx); err != nil {
			return err
		}
	}
	if _, stale := w.staleMark(gitMark); !stale {
		return nil
	}
	for _, r := range w.repos() {
		if err := w.repairGit(ctx, r); err != nil {
			return err
		}
	}
	return w.state.Remove(gitMark)
}

// A repair checks the files that a sync has copied.
type repair struct {
	*Workspace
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
	if err := r.state.Flush(r.recent...); err != nil {
		return err
	}
	if !r.mended.Load() {
		return r.state.Remove(copiesMark)
	}
	if err := r.write(); err != nil {
		return err
	}
	return r.replaceLink(copiesMark, r.markText()) // for what has been written now
}

// eachFile calls check for the regular files below a folder of the state, in parallel, and tells it which are recent.
func (r *repair) eachFile(ctx context.Context, top string, check func(name string, info safefs.Info, recent bool) error) error {
	l, err := scanAll(ctx, r.state, top)
	if err != nil {
		return err
	}
	return withProgress(ctx, r.Workspace, "checking", sortedKeys(l.items), func(name string) error {
		info := l.items[name].Info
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
	repos := slices.DeleteFunc(r.repos(), func(repo repo) bool { return repo.gitDir == "" })
	err = r.eachFile(ctx, dir, func(name string, info safefs.Info, recent bool) error {
		if filepath.Ext(name) == ".promisor" { // which need only be there
			return nil
		}
		size := info.Size
		for _, repo := range repos {
			if original, err := os.Stat(filepath.Join(repo.commonDir, "objects", name)); err == nil {
				size = original.Size()
			}
		}
		if info.Size == 0 || (recent || info.Size != size) && r.state.LacksPart(dir+"/"+name, size) {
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
	for _, view := range []string{shownDir, narrowDir} {
		if _, err := r.state.Stat(view + "/" + objectsDir); err != nil {
			continue
		}
		torn, err := r.tornObjects(ctx, view+"/"+objectsDir)
		if err = errors.Join(err, r.mendView(view, torn)); err != nil {
			return err
		}
	}
	return nil
}

// checkObjects borrows again the git objects whose copies are torn.
func (r *repair) checkObjects(ctx context.Context) error {
	repos := slices.DeleteFunc(r.repos(), func(repo repo) bool { return repo.gitDir == "" })
	torn, err := r.tornObjects(ctx, objectsDir)
	for _, name := range torn {
		err = errors.Join(err, r.state.Remove(objectsDir+"/"+name))
	}
	if err != nil {
		return err
	}
	for _, repo := range repos { // even if none is torn, since an earlier repair may have been cut short here
		if err := r.borrowObjects(ctx, repo.Project); err != nil && !passable(err) {
			return err
		}
	}
	l, err := scanAll(ctx, r.state, objectsDir)
	if err != nil {
		return err
	}
	for name, it := range l.items {
		if it.Ctime >= r.begun() {
			r.recent = append(r.recent, name)
		}
	}
	return nil
}

// checkHistory removes the loose objects that may be torn from our own repositories. Git takes one that is there for whole,
// and writes one that is missing again when a rebase needs it.
func (r *repair) checkHistory(ctx context.Context) error {
	return r.eachFile(ctx, historyDir, func(name string, info safefs.Info, _ bool) error {
		file := historyDir + "/" + name
		loose := isObjectName(path.Base(parent(name)) + path.Base(name))
		if loose && (r.state.LacksPart(file, info.Size+1) || r.state.LacksPart(file, info.Size)) {
			return r.state.Remove(file)
		}
		return nil
	})
}

// checkStore removes the stored contents that are torn, and stores those again that the room or the project still has.
func (r *repair) checkStore(ctx context.Context) error {
	var err error
	for _, dir := range []string{baseDir, keptDir} {
		err = errors.Join(err, r.eachFile(ctx, dir, func(id string, info safefs.Info, recent bool) error {
			if !recent && info.Size > 0 {
				return nil
			}
			if c, _, err := read(r.state, dir+"/"+id); err != nil || c.id() == id {
				return err
			}
			r.mended.Store(true)
			return r.state.Remove(dir + "/" + id)
		}))
	}
	for name, e := range r.Files {
		if e.watched() && !e.InGit && r.keepBase(r.host, name, e.Base) != nil {
			_ = r.keepBase(r.tree, name, e.Base) // with no base, an edit on both sides is a conflict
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
		if e.Room.Inode != 0 && e.Base.Kind.isFile() {
			origins[version{e.Room.Inode, e.Room.Mtime}] = name
		}
	}
	var torn []tornFile
	var copies []string
	err := r.eachFile(ctx, treeDir, func(name string, info safefs.Info, recent bool) error {
		origin, ok := origins[version{info.Inode, info.Mtime}]
		if own := r.Files[name].Room; !ok || own.Inode == info.Inode && own.Mtime == info.Mtime {
			origin = name
		}
		isBase := r.isTornBase(name, info, r.Files[origin], recent)
		isCopy := !isBase && r.isTornCopy(r.tree, name, info, recent)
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
	var bases []content
	for _, t := range torn {
		bases = append(bases, r.Files[t.origin].Base)
	}
	if err := r.fetch(ctx, bases...); err != nil {
		return err
	}
	staging, done, err := r.scratch()
	if err != nil {
		return err
	}
	defer done()
	if err := r.mend(staging, torn); err != nil {
		return err
	}
	return r.copyAgain(staging, r.tree, copies)
}

// isTornBase reports whether a file of the room's held an entry's base, has not been written since, and no longer holds it.
func (r *repair) isTornBase(name string, info safefs.Info, e entry, recent bool) bool {
	if !e.Base.Kind.isFile() || info.Mtime != e.Room.Mtime || e.Room.Inode != 0 && info.Inode != e.Room.Inode {
		return false
	}
	untouched := e.Room.Inode != 0 && info.Ctime == e.Room.Ctime
	switch {
	case !recent && info.Size == e.Base.Size:
		return false
	case !untouched && e.Room.Inode != 0 && r.tree.Born(name) > e.Room.Ctime: // another file has been given the inode
		return false
	case !untouched && !r.tree.LacksPart(name, e.Base.Size): // the room may have written it, and then set its time back
		return false
	}
	now, _, err := read(r.tree, name)
	if err != nil || now.Hash == e.Base.Hash {
		return false
	}
	if e.Assumed && info.Size == e.Base.Size { // the index may have given the hash of a converted file
		return r.tree.LacksPart(name, e.Base.Size)
	}
	return true
}

// isTornCopy reports whether a file that has the time of the project's lacks a part of that. It serves where no entry tells,
// as in ignored folders.
func (r *repair) isTornCopy(layer *safefs.Dir, name string, info safefs.Info, recent bool) bool {
	if !recent && info.Size > 0 {
		return false
	}
	if r.isPrivate(name) { // the room chooses its files' times
		return false
	}
	original, err := r.host.Stat(name)
	if err != nil || !original.Mode.IsRegular() || original.Mtime != info.Mtime || !layer.LacksPart(name, original.Size) {
		return false
	}
	want, _, err := read(r.host, name)
	now, _, nowErr := read(layer, name)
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
		_ = r.keep(r.host, t.origin, base) // the project may have another content by now
		if !r.has(base) {
			lost = append(lost, t)
			continue
		}
		temporary := rand.Text()
		if err := r.extract(base, t.info.Mode, staging, temporary, nil); err != nil {
			return err
		}
		if err := staging.SetMtime(temporary, time.Unix(0, t.info.Mtime)); err != nil {
			return err
		}
		staged[temporary] = t
	}
	if err := staging.Flush(sortedKeys(staged)...); err != nil {
		return err
	}
	for temporary, t := range staged {
		if err := r.tree.WhileWritable(parent(t.name), func() error { return staging.Rename(temporary, r.tree, t.name) }); err != nil {
			return err
		}
		e := r.Files[t.origin]
		if now, err := r.tree.Stat(t.name); err == nil && t.name == t.origin && kindOf(now.Mode) == e.Base.Kind {
			e.Room = settled(now)
			r.Files[t.name] = e
		}
	}
	return r.forget(lost)
}

// forget removes torn files whose content is nowhere to be had, together with their entries. The next sync brings the project's.
func (r *repair) forget(lost []tornFile) error {
	for _, t := range lost {
		if !r.Unswept() { // or what is collected next would seem to be a new file, which undo removes
			if err := r.intend(t.origin, entry{}); err != nil {
				return err
			}
			delete(r.Files, t.origin)
			r.mode.ForgetBase(t.origin)
		}
		if err := r.tree.WhileWritable(parent(t.name), func() error { return r.tree.Remove(t.name) }); err != nil {
			return err
		}
	}
	return nil
}

// checkLower copies again the torn files among those that could not be lent as links.
func (r *repair) checkLower(ctx context.Context) error {
	var copies []string
	err := r.eachFile(ctx, lowerDir, func(name string, info safefs.Info, recent bool) error {
		if r.isTornCopy(r.lower, name, info, recent) {
			r.mu.Lock()
			defer r.mu.Unlock()
			copies = append(copies, name)
		}
		return nil
	})
	if err != nil || len(copies) == 0 {
		return err
	}
	staging, done, err := r.scratch()
	if err != nil {
		return err
	}
	defer done()
	return r.copyAgain(staging, r.lower, copies)
}

func (r *repair) copyAgain(staging, layer *safefs.Dir, names []string) error {
	for _, name := range names {
		r.mended.Store(true)
		err := layer.WhileWritable(parent(name), func() error {
			_, err := replace(staging, r.host, name, layer)
			return err
		})
		if err != nil && !passable(err) {
			return err
		}
	}
	return nil
}
