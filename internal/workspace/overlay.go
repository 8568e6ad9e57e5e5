package workspace

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// In an overlay the manifest has only the paths that the room has touched: see capture.

type overlayState struct {
	Seen         map[string]sighting // the tree's paths that cover something of the project's, or could
	Claimed      map[string]bool     // those that count although the room ignores them
	Repositories []string            // each .git that has been found
	Asked        []string            // the paths that Git.Tracked answers for
	Start        startFiles
}

func (s *syncer) syncOverlay(ctx context.Context) error {
	s.removeMountPoints()
	repo, err := s.readGitIfChanged(ctx)
	if err = errors.Join(err, s.refuseTracked(s.options.Hide)); err != nil {
		return err
	}
	s.chooseCommitted()
	v, reserved, err := s.hideInOverlay(ctx, repo != nil)
	if err != nil {
		return err
	}
	p, err := s.replayOverlay(ctx, repo)
	if err != nil {
		return err
	}
	if err := s.reopen(ctx, repo != nil); err != nil {
		return err
	}
	if err := s.evict(ctx); err != nil {
		return err
	}
	if err := s.giveCommitted(ctx, p.stay != ""); err != nil {
		return err
	}
	masks := slices.Concat(reserved, sortedKeys(s.hidden), sortedKeys(s.asCommitted))
	for _, r := range s.repos() {
		masks = append(masks, r.dotGit())
	}
	if err := s.writeMasks(ctx, masks); err != nil {
		return err
	}
	last := s.Overlay.Start
	if err := s.recordStart(ctx, v); err != nil {
		return err
	}
	if p.stay != "" {
		if err := s.pin(ctx, repo, last); err != nil {
			s.Overlay.Start = last
			return err
		}
	}
	if repo != nil {
		err = s.syncGit(ctx, repo, p)
	}
	s.Since, s.dirty = time.Now().UnixNano(), true
	return err
}

// writeMasks fills the layer between the tree and the project with whiteouts.
func (s *syncer) writeMasks(ctx context.Context, names []string) error {
	masks, folders := map[string]bool{}, map[string]bool{}
	for _, name := range names {
		masks[name] = true
	}
	for name := range outermost(masks) {
		addParents(folders, name)
	}
	if s.hasMasks(ctx, masks, folders) {
		return nil
	}
	old, err := s.lower.Names()
	for _, name := range old {
		err = errors.Join(err, s.lower.RemoveAll(name))
	}
	for name := range masks {
		if err == nil {
			err = errors.Join(s.lower.MkdirAll(parent(name)), s.lower.MakeWhiteout(name))
		}
	}
	if errors.Is(err, unix.EPERM) { // as on an overlay, which is what a container's root is
		return errors.New("cannot mount an overlay: room's state is on a filesystem that cannot hold one; set XDG_STATE_HOME to another, or use a room with --workspace copy")
	}
	for name := range folders { // the room sees these folders' permissions, not the project's
		if info, _ := s.host.Stat(name); info.Mode.IsDir() {
			err = errors.Join(err, s.lower.Chmod(name, info.Mode|0o700))
		}
	}
	return err
}

// hasMasks reports whether the layer is as writeMasks would leave it, which is far quicker to see than to bring about.
func (s *syncer) hasMasks(ctx context.Context, masks, folders map[string]bool) bool {
	l, err := scanAll(ctx, s.lower, ".")
	if err != nil || len(l.items) != len(masks)+len(folders) {
		return false
	}
	for name, it := range l.items {
		if masks[name] && it.Whiteout() {
			continue
		}
		if info, _ := s.host.Stat(name); !folders[name] || !it.Mode.IsDir() || it.Mode != info.Mode|0o700 {
			return false
		}
	}
	return true
}
