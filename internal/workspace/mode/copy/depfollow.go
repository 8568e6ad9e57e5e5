package copy

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/deps"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
)

// A follower brings the room's dependency folders up to the project's in one sync. What it needs to know for all of
// them is looked up once, when it is first needed.
type follower struct {
	*SyncSteps
	began time.Time
	stale func() map[string]bool           // the bulks that the project may have changed
	work  func() ([]changes.Change, error) // the room's changes that a diff shows
	built func() (int64, error)            // the time of the newest file that the room had before this sync
}

func (s *SyncSteps) follower(ctx context.Context) *follower {
	if s.following != nil {
		return s.following
	}
	f := &follower{SyncSteps: s, began: time.Now()}
	f.stale = sync.OnceValue(func() map[string]bool {
		stale := map[string]bool{}
		if s.Traits.InPlace || s.Options.From.Commit != "" {
			return stale
		}
		for _, name := range deps.FolderNames(s.Workspace) {
			if isStale(ctx, s.Workspace, name) && !f.postpones(name) {
				stale[name] = true
			}
		}
		return stale
	})
	f.work = sync.OnceValues(func() ([]changes.Change, error) {
		if s.Fresh {
			return nil, nil
		}
		changes, err := changes.Compare(ctx, s.Workspace)
		return changes.Files, err
	})
	f.built = sync.OnceValues(func() (newest int64, err error) {
		if s.Fresh {
			return 0, nil
		}
		l, err := scan.Scanner{Root: s.Tree, Reserved: s.Project.Reserved}.Scan(ctx, ".")
		if err != nil {
			return 0, err
		}
		for _, it := range l.Items {
			if content.KindOf(it.Mode).IsFile() && it.Mtime < f.arrival().UnixNano() {
				newest = max(newest, it.Mtime)
			}
		}
		return newest, nil
	})
	s.following = f
	return f
}

// postpones reports whether a bulk must wait because the room is running, and then says so. A mounted layer must not change.
func (f *follower) postpones(bulk string) bool {
	if f.Config.Running {
		f.Report.Remarks = append(f.Report.Remarks, bulk+" has changed in the project; the room gets that at its next start")
	}
	return f.Config.Running
}

// arrival is the time for a bulk's files that would seem older than what the room has built. It is before that of
// the sources which come in the same sync, since the bulk may hold the products of their earlier versions.
func (f *follower) arrival() time.Time {
	const tick = 11 * time.Millisecond // by which the clock of file times may lag
	return f.began.Add(-tick)
}

// follow gives the room the project's version of a bulk. The room's own changes to it are laid over that, all of
// them or, if any clashes, none. They are then set aside. A cache is judged by itself, and the room's is dropped if it clashes.
func (f *follower) follow(ctx context.Context, b deps.Folder) error {
	if dir, err := f.OwnView().Stat(relpath.Parent(b.Name)); err != nil || !dir.Mode.IsDir() { // the room has moved it away
		return f.leave(ctx, b)
	}
	d, err := f.diffDepFolder(ctx, b)
	if err != nil {
		return err
	}
	if !d.worthFollowing() || f.hasNoBase(d) {
		return f.leave(ctx, b)
	}
	work, err := f.work()
	if err != nil {
		return err
	}
	ours, clashes := d.beyondCaches(d.ours), d.clashes()
	own := slices.DeleteFunc(slices.Clone(ours), func(name string) bool { return !d.room.Has(name) })
	holdsWork := slices.ContainsFunc(work, func(c changes.Change) bool { return hostpath.Within(c.Path, b.Name) })
	holdsWorkTree := slices.ContainsFunc(history.WorkTrees(f.Workspace), func(t history.WorkTree) bool {
		return t.IsInProject() && hostpath.Within(t.Name, b.Name) && history.WorkTreeExists(f.Workspace, t)
	})
	next := deps.Swap{Bulk: b.Name}
	var outcome string
	switch {
	case len(b.Items) == 0 && (len(own) > 0 || holdsWork || holdsWorkTree || d.unreadable):
		f.remarkOnBoth(b, "the project has removed it, and the room keeps its own")
		return f.leave(ctx, b)
	case len(clashes) > 0 && holdsWork:
		f.remarkOnBoth(b, "the room keeps its own, which has changes to apply; it follows after "+f.Command("apply"))
		return nil
	case len(clashes) > 0 && holdsWorkTree:
		f.remarkOnBoth(b, "the room keeps its own, which has a work tree in it; it follows after git worktree move or remove, in "+f.Command("run"))
		return nil
	case clashes[""] && (len(own) > 0 || d.unreadable):
		next.Aside = f.asidePlace(b)
		outcome = "the room now has the project's, so install or build there again if you need to; its own files are in " + f.Path(next.Aside)
	case clashes[""]:
		outcome = "the room now has the project's, with what the room had removed"
	case len(ours) > 0 && len(d.beyondCaches(d.theirs)) > 0:
		outcome = "the room now has the project's, with its own changes on top"
	}
	kept := maps.Clone(d.ours)
	maps.DeleteFunc(kept, func(name string, _ bool) bool { return clashes[""] || clashes[d.CacheOf(name)] })
	if next.LentAt, err = f.stageDepFolder(ctx, d, kept); err != nil {
		return err
	}
	if len(d.beyondCaches(d.theirs)) > 0 {
		f.renew(work)
	}
	next.Gone, f.Dirty = len(b.Items) == 0, true
	if err := swapDepFolder(ctx, f.Workspace, next); err != nil || next.Gone {
		return err
	}
	if outcome != "" {
		f.remarkOnBoth(b, outcome)
	}
	return writeStamps(ctx, f.Workspace, b)
}

// leave lets the room's version of a bulk stand until the project changes it again.
func (f *follower) leave(ctx context.Context, b deps.Folder) error {
	f.Record(b.Name, deps.FolderEntry)
	return writeStamps(ctx, f.Workspace, b)
}

// hasNoBase reports whether the room has removed or made its own bulk, and nothing records what the project's was then.
func (f *follower) hasNoBase(d *depDiff) bool {
	_, err := f.State.Stat(deps.StampsFile(d.Name))
	onlyEmptyFolder := len(d.room.Items) == 1
	return err != nil && !d.IsNew && len(d.linked.Items)+len(d.listed) == 0 && !onlyEmptyFolder
}

func (f *follower) remarkOnBoth(b deps.Folder, outcome string) {
	f.Report.Remarks = append(f.Report.Remarks, fmt.Sprintf("%s changed in both the project and the room: %s", b.Name, outcome))
}

// renew makes the room's changed files newer than what the project has built, which was built without those changes.
func (f *follower) renew(work []changes.Change) {
	now := time.Now()
	for _, c := range work {
		_ = f.Tree.SetMtime(c.Path, now) // it may be a deletion
	}
}
