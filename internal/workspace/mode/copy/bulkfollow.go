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

// A follower holds what one sync finds out for the sake of all its bulks. Each part is looked up when it is first needed.
type follower struct {
	began time.Time
	stale func() map[string]bool           // the bulks that the project may have changed
	work  func() ([]changes.Change, error) // the room's changes that a diff shows
	built func() (int64, error)            // the time of the newest file that the room had before this sync
}

func (s *Sync) follower(ctx context.Context) *follower {
	if s.following != nil {
		return s.following
	}
	f := &follower{began: time.Now()}
	f.stale = sync.OnceValue(func() map[string]bool {
		stale := map[string]bool{}
		if s.Traits.InPlace || s.Options.From.Commit != "" {
			return stale
		}
		for _, name := range deps.Bulks(s.PlainSync.Sync.Screener.Workspace) {
			if isStale(ctx, s.PlainSync.Sync.Screener.Workspace, name) && !s.postpones(name) {
				stale[name] = true
			}
		}
		return stale
	})
	f.work = sync.OnceValues(func() ([]changes.Change, error) {
		if s.Fresh {
			return nil, nil
		}
		changes, err := changes.Compare(ctx, s.PlainSync.Sync.Screener.Workspace)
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
func (s *Sync) postpones(bulk string) bool {
	if s.Config.Running {
		s.Report.Remarks = append(s.Report.Remarks, bulk+" has changed in the project; the room gets that at its next start")
	}
	return s.Config.Running
}

// arrival is the time for a bulk's files that would seem older than what the room has built. It is before that of
// the sources which come in the same sync, since the bulk may hold the products of their earlier versions.
func (f *follower) arrival() time.Time {
	const tick = 11 * time.Millisecond // by which the clock of file times may lag
	return f.began.Add(-tick)
}

// follow gives the room the project's version of a bulk. The room's own changes to it are laid over that, all of
// them or, if any clashes, none. They are then set aside. A cache is judged by itself, and the room's is dropped if it clashes.
func (s *Sync) follow(ctx context.Context, b deps.Bulk) error {
	if dir, err := s.Own().Stat(relpath.Parent(b.Name)); err != nil || !dir.Mode.IsDir() { // the room has moved it away
		return s.leave(ctx, b)
	}
	d, err := s.diffBulk(ctx, b)
	if err != nil {
		return err
	}
	if !d.worthFollowing() || s.hasNoBase(d) {
		return s.leave(ctx, b)
	}
	work, err := s.follower(ctx).work()
	if err != nil {
		return err
	}
	ours, clashes := d.beyondCaches(d.ours), d.clashes()
	own := slices.DeleteFunc(slices.Clone(ours), func(name string) bool { return !d.room.Has(name) })
	holdsWork := slices.ContainsFunc(work, func(c changes.Change) bool { return hostpath.Within(c.Path, b.Name) })
	holdsWorkTree := slices.ContainsFunc(history.LinkedTrees(s.PlainSync.Sync.Screener.Workspace), func(t history.LinkedTree) bool {
		return t.ProjectPath() && hostpath.Within(t.Name, b.Name) && history.Exists(s.PlainSync.Sync.Screener.Workspace, t)
	})
	next := deps.Swap{Bulk: b.Name}
	var outcome string
	switch {
	case len(b.Items) == 0 && (len(own) > 0 || holdsWork || holdsWorkTree || d.unreadable):
		s.remarkOnBoth(b, "the project has removed it, and the room keeps its own")
		return s.leave(ctx, b)
	case len(clashes) > 0 && holdsWork:
		s.remarkOnBoth(b, "the room keeps its own, which has changes to apply; it follows after "+s.Command("apply"))
		return nil
	case len(clashes) > 0 && holdsWorkTree:
		s.remarkOnBoth(b, "the room keeps its own, which has a work tree in it; it follows after git worktree move or remove, in "+s.Command("run"))
		return nil
	case clashes[""] && (len(own) > 0 || d.unreadable):
		next.Aside = s.asidePlace(b)
		outcome = "the room now has the project's, so install or build there again if you need to; its own files are in " + s.Path(next.Aside)
	case clashes[""]:
		outcome = "the room now has the project's, with what the room had removed"
	case len(ours) > 0 && len(d.beyondCaches(d.theirs)) > 0:
		outcome = "the room now has the project's, with its own changes on top"
	}
	kept := maps.Clone(d.ours)
	maps.DeleteFunc(kept, func(name string, _ bool) bool { return clashes[""] || clashes[d.CacheOf(name)] })
	if next.LentAt, err = s.stageBulk(ctx, d, kept); err != nil {
		return err
	}
	if len(d.beyondCaches(d.theirs)) > 0 {
		s.renew(work)
	}
	next.Gone, s.Dirty = len(b.Items) == 0, true
	if err := swapBulk(ctx, s.PlainSync.Sync.Screener.Workspace, next); err != nil || next.Gone {
		return err
	}
	if outcome != "" {
		s.remarkOnBoth(b, outcome)
	}
	return writeStamps(ctx, s.PlainSync.Sync.Screener.Workspace, b)
}

// leave lets the room's version of a bulk stand until the project changes it again.
func (s *Sync) leave(ctx context.Context, b deps.Bulk) error {
	s.Record(b.Name, deps.BulkEntry)
	return writeStamps(ctx, s.PlainSync.Sync.Screener.Workspace, b)
}

// hasNoBase reports whether the room has removed or made its own bulk, and nothing records what the project's was then.
func (s *Sync) hasNoBase(d *bulkDiff) bool {
	_, err := s.State.Stat(deps.StampsFile(d.Name))
	onlyEmptyFolder := len(d.room.Items) == 1
	return err != nil && !d.IsNew && len(d.lent.Items)+len(d.listed) == 0 && !onlyEmptyFolder
}

func (s *Sync) remarkOnBoth(b deps.Bulk, outcome string) {
	s.Report.Remarks = append(s.Report.Remarks, fmt.Sprintf("%s changed in both the project and the room: %s", b.Name, outcome))
}

// renew makes the room's changed files newer than what the project has built, which was built without those changes.
func (s *Sync) renew(work []changes.Change) {
	now := time.Now()
	for _, c := range work {
		_ = s.Tree.SetMtime(c.Path, now) // it may be a deletion
	}
}
