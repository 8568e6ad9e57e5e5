// Package repair mends what a power cut or a kill has left in a room.
//
// What a sync copies is not flushed, so that starts stay fast. It is only marked (see store.Unflushed), and the first command
// that meets the mark after the filesystem has been mounted anew checks those files.
//
// A file is torn if the power cut has taken some of its content. It must be told from a file that the room has emptied, which
// is work and has to stay. Any write by the room would have changed the file's inode or times, and the loss of unflushed data
// changes neither. So a file that has its recorded inode and time, but other content, is torn, and gets its base back. A file
// that the room itself wrote and had not flushed is left as it is, and shows as a change.
package repair

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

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
	since  int64       // files with an earlier change time were flushed before the mark was made
	mended atomic.Bool // something has been written that must be marked again

	mu     sync.Mutex // guards recent, and the lists that the checks gather
	recent []string   // the state's files that have been checked, and may still be unflushed
}

// run makes every check, and then removes the mark, or renews it for what it has mended.
func (r *repair) run(ctx context.Context) error {
	// In this order, since each can be the source for the next.
	checks := []func(context.Context) error{r.checkObjects, r.checkViews, r.checkHistory, r.checkStore, r.checkTree, r.checkLower}
	for _, check := range checks {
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
	return store.ReplaceLink(r.Workspace, store.CopiesMark, r.Unflushed().MarkText()) // for what has been written now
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
