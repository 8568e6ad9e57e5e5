package workspace

import (
	"context"
	"errors"
)

// A copyMode gives the room a copy of the project. Large ignored folders are lent by hard links instead of copied.
type copyMode struct{ plainTree }

var _ interface {
	syncingMode
	ignoredBaser
	indexRefresher
} = copyMode{}

func newCopyMode(w *Workspace) Mode { return copyMode{plainTree{w}} }

func (w copyMode) baseIgnored(ctx context.Context, _ *Changes, names []string) ([]string, error) {
	bulks := map[string]bool{}
	for _, name := range names {
		if bulk := w.bulkAt(name); bulk != "" {
			bulks[bulk] = true
		}
	}
	var err error
	for bulk := range bulks {
		err = errors.Join(err, w.expand(ctx, bulk))
	}
	return names, err
}

func (w copyMode) baseIgnoredBelow(ctx context.Context, top string) error {
	if bulk := w.bulkAt(top); bulk != "" {
		return w.expand(ctx, bulk)
	}
	return nil
}

// A copySync is one sync of a tree that is a copy of the project. A directSync uses it too, for a tree that no
// room works in, and the trait InPlace marks what that one leaves out.
type copySync struct {
	plainSync
	following *follower // made when it is first needed
}

func newCopySync(s *syncer) *copySync { return &copySync{plainSync: plainSync{s}} }

func (copyMode) newSync(s *syncer) modeSync { return newCopySync(s) }

func (s *copySync) bringUp(ctx context.Context) error {
	if err := s.reviewLoans(ctx); err != nil {
		return err
	}
	switch start := s.options.From; {
	case start.commit != "" && start.commit != s.From:
		return s.syncFrom(ctx, start)
	case s.From != "" && !s.options.requested:
		return s.stay(ctx)
	}
	s.From = ""
	repo, err := s.beginSync(ctx)
	if err != nil {
		return err
	}
	return s.syncFiles(ctx, repo)
}

func (s *copySync) mounts(ctx context.Context) ([]Mount, error) {
	if len(s.Lent) > 0 {
		return s.treeMounts(ctx, s.path(lowerDir))
	}
	return s.treeMounts(ctx)
}

func (s *copySync) listIncoming(ctx context.Context, _ *repository) (map[string][]string, error) {
	incoming := map[string][]string{}
	l, err := s.scanHost(ctx, false)
	if err != nil {
		return nil, err
	}
	for _, name := range s.incoming(l) {
		incoming[name] = nil
	}
	return incoming, nil
}

// refreshIndex rewrites a copy of the project's index so that what was up to date for the project's files is
// so for the room's. Git would otherwise read every file again, and take one that a filter has
// changed on its way out of the repository for modified.
func (w copyMode) refreshIndex(r repo, index []byte) {
	indexEntries(index, r.hashSize(), func(path, stat []byte) {
		if e := w.Files[r.at+string(path)]; e.Room.Inode != 0 && e.Host != noInfo && sameStat(stat, e.Host) {
			room := indexStat(stat, e.Room)
			copy(stat, room[:])
		}
	})
	if body := len(index) - r.hashSize(); body > 0 {
		sum := newHash(r.hashSize())
		sum.Write(index[:body])
		copy(index[body:], sum.Sum(nil))
	}
}

// syncFiles copies what has changed, and then the history if a repository is given. If the room has work that cannot be
// replayed on that, it copies nothing.
func (s *copySync) syncFiles(ctx context.Context, repo *repository) error {
	s.removeMountPoints()
	// A file that has not changed can still have stopped being tracked or included.
	brief := !s.fresh && len(s.options.Hide) == 0 && s.Git.Judged && !s.traits.InPlace && (repo == nil || !s.holdsUntrackedSecret())
	l, err := s.scanHost(ctx, brief)
	if err != nil {
		return err
	}
	p := &replay{}
	if incoming := s.incoming(l); s.needsReplay(repo, incoming) {
		if p, err = s.planReplay(ctx, repo, incoming); err != nil {
			return err
		}
	}
	if err := s.beginReplay(p, repo); err != nil {
		return err
	}
	if err := s.replayFiles(p); err != nil {
		return err
	}
	if p.planned && l.unchanged != nil && p.stay == "" { // the base may have changed since the scan
		if l, err = s.scanHost(ctx, false); err != nil {
			return err
		}
	}
	switch {
	case p.stay != "" && !s.traits.InPlace:
		if _, err = s.scanBulks(ctx, l); err == nil { // which finds what is hidden in them
			err = s.evict(ctx)
		}
	case l.unchanged != nil: // at most, some files are new or edited
		if _, err = s.scanBulks(ctx, l); err == nil {
			err = s.copyChanged(ctx, l)
		}
	default:
		err = s.syncAll(ctx, l, repo)
	}
	if err == nil {
		err = s.giveCommitted(ctx, p.stay != "")
	}
	if err != nil || repo == nil {
		return err
	}
	return s.syncGit(ctx, repo, p)
}

// holdsUntrackedSecret reports whether the room may have a copy of a file that git does not track, and that should be hidden.
func (s *copySync) holdsUntrackedSecret() bool {
	for name, e := range s.Files {
		if e.Base.Kind.isFile() && !s.Git.Tracked[name] && (s.Git.Filters || hasSecretName(name, false)) {
			return true
		}
	}
	return false
}

func (s *copySync) syncAll(ctx context.Context, l *listing, repo *repository) error {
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
		err = s.copyAll(ctx, l, repo)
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
