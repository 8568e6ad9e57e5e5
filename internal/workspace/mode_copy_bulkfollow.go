package workspace

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/agent-room/room/internal/hostpath"
)

// A follower holds what one sync finds out for the sake of all its bulks. Each part is looked up when it is first needed.
type follower struct {
	began time.Time
	stale func() map[string]bool   // the bulks that the project may have changed
	work  func() ([]Change, error) // the room's changes that a diff shows
	built func() (int64, error)    // the time of the newest file that the room had before this sync
}

func (s *copySync) follower(ctx context.Context) *follower {
	if s.following != nil {
		return s.following
	}
	f := &follower{began: time.Now()}
	f.stale = sync.OnceValue(func() map[string]bool {
		stale := map[string]bool{}
		if s.traits.InPlace || s.options.From.commit != "" {
			return stale
		}
		for _, name := range s.bulks() {
			if s.isStale(ctx, name) && !s.postpones(name) {
				stale[name] = true
			}
		}
		return stale
	})
	f.work = sync.OnceValues(func() ([]Change, error) {
		if s.fresh {
			return nil, nil
		}
		changes, err := s.changes(ctx)
		return changes.Files, err
	})
	f.built = sync.OnceValues(func() (newest int64, err error) {
		if s.fresh {
			return 0, nil
		}
		l, err := scanner{root: s.tree, reserved: s.project.reserved}.scan(ctx, ".")
		if err != nil {
			return 0, err
		}
		for _, it := range l.items {
			if kindOf(it.Mode).isFile() && it.Mtime < f.arrival().UnixNano() {
				newest = max(newest, it.Mtime)
			}
		}
		return newest, nil
	})
	s.following = f
	return f
}

// postpones reports whether a bulk must wait because the room is running, and then says so. A mounted layer must not change.
func (s *copySync) postpones(bulk string) bool {
	if s.config.Running {
		s.report.Remarks = append(s.report.Remarks, bulk+" has changed in the project; the room gets that at its next start")
	}
	return s.config.Running
}

// arrival is the time for a bulk's files that would seem older than what the room has built. It is before that of
// the sources which come in the same sync, since the bulk may hold the products of their earlier versions.
func (f *follower) arrival() time.Time {
	const tick = 11 * time.Millisecond // by which the clock of file times may lag
	return f.began.Add(-tick)
}

// follow gives the room the project's version of a bulk. The room's own changes to it are laid over that, all of
// them or, if any clashes, none. They are then set aside. A cache is judged by itself, and the room's is dropped if it clashes.
func (s *copySync) follow(ctx context.Context, b bulk) error {
	if dir, err := s.own().Stat(parent(b.name)); err != nil || !dir.Mode.IsDir() { // the room has moved it away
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
	own := slices.DeleteFunc(slices.Clone(ours), func(name string) bool { return !d.room.has(name) })
	holdsWork := slices.ContainsFunc(work, func(c Change) bool { return hostpath.Within(c.Path, b.name) })
	holdsWorkTree := slices.ContainsFunc(s.linkedTrees(), func(t linkedTree) bool { return t.inProject() && hostpath.Within(t.name, b.name) && s.exists(t) })
	next := swap{Bulk: b.name}
	var outcome string
	switch {
	case len(b.items) == 0 && (len(own) > 0 || holdsWork || holdsWorkTree || d.unreadable):
		s.remarkOnBoth(b, "the project has removed it, and the room keeps its own")
		return s.leave(ctx, b)
	case len(clashes) > 0 && holdsWork:
		s.remarkOnBoth(b, "the room keeps its own, which has changes to apply; it follows after "+s.command("apply"))
		return nil
	case len(clashes) > 0 && holdsWorkTree:
		s.remarkOnBoth(b, "the room keeps its own, which has a work tree in it; it follows after git worktree move or remove, in "+s.command("run"))
		return nil
	case clashes[""] && (len(own) > 0 || d.unreadable):
		next.Aside = s.asidePlace(b)
		outcome = "the room now has the project's, so install or build there again if you need to; its own files are in " + s.path(next.Aside)
	case clashes[""]:
		outcome = "the room now has the project's, with what the room had removed"
	case len(ours) > 0 && len(d.beyondCaches(d.theirs)) > 0:
		outcome = "the room now has the project's, with its own changes on top"
	}
	kept := maps.Clone(d.ours)
	maps.DeleteFunc(kept, func(name string, _ bool) bool { return clashes[""] || clashes[d.cacheOf(name)] })
	if next.LentAt, err = s.stageBulk(ctx, d, kept); err != nil {
		return err
	}
	if len(d.beyondCaches(d.theirs)) > 0 {
		s.renew(work)
	}
	next.Gone, s.dirty = len(b.items) == 0, true
	if err := s.swapBulk(ctx, next); err != nil || next.Gone {
		return err
	}
	if outcome != "" {
		s.remarkOnBoth(b, outcome)
	}
	return s.writeStamps(ctx, b)
}

// leave lets the room's version of a bulk stand until the project changes it again.
func (s *copySync) leave(ctx context.Context, b bulk) error {
	s.record(b.name, bulkEntry)
	return s.writeStamps(ctx, b)
}

// hasNoBase reports whether the room has removed or made its own bulk, and nothing records what the project's was then.
func (s *copySync) hasNoBase(d *bulkDiff) bool {
	_, err := s.state.Stat(stampsFile(d.name))
	onlyEmptyFolder := len(d.room.items) == 1
	return err != nil && !d.isNew && len(d.lent.items)+len(d.listed) == 0 && !onlyEmptyFolder
}

func (s *copySync) remarkOnBoth(b bulk, outcome string) {
	s.report.Remarks = append(s.report.Remarks, fmt.Sprintf("%s changed in both the project and the room: %s", b.name, outcome))
}

// renew makes the room's changed files newer than what the project has built, which was built without those changes.
func (s *copySync) renew(work []Change) {
	now := time.Now()
	for _, c := range work {
		_ = s.tree.SetMtime(c.Path, now) // it may be a deletion
	}
}
