package workspace

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/safefs"
)

// An overlayMode lays the room's tree over the project, so the tree holds only what the room has touched.
type overlayMode struct{ plainTree }

var _ interface {
	syncingMode
	ignoredBaser
	baseCapturer
	startRecorder
	discardNoter
} = overlayMode{}

func newOverlayMode(w *Workspace) Mode { return overlayMode{plainTree{w}} }

// Below returns the project.
func (w overlayMode) Below() *safefs.Dir { return w.host }

// Claims reports whether claim has found that the project does not ignore a path.
func (w overlayMode) Claims(name string) bool { return w.Overlay.Claimed[name] }

// NoteBase keeps capture from taking another base for a path.
func (w overlayMode) NoteBase(name string) {
	w.Overlay.Seen[name] = sighting{Since: w.Since, Taken: true}
}

// ForgetBase lets capture take a base for a path again.
func (w overlayMode) ForgetBase(name string) { delete(w.Overlay.Seen, name) }

// NeededContents lists what the last start has recorded of the project.
func (w overlayMode) NeededContents() []content { return w.Overlay.Start.contents() }

func (w overlayMode) noteDiscarded(paths []string) {
	maps.DeleteFunc(w.Overlay.Seen, func(name string, _ sighting) bool {
		info, err := w.tree.Stat(name)
		return selected(paths, name) && (err != nil || info.Mode.IsDir() && w.viewLayers().ShowsLower(name))
	})
}

// committedAtStart leaves out a file that the user had moved away at the start, and may since have moved back.
func (w overlayMode) committedAtStart(ctx context.Context) (map[string]blob, error) {
	committed, err := w.committed(ctx, []string{"."})
	if err != nil {
		return nil, err
	}
	wasAbsent := w.absentAtStart()
	maps.DeleteFunc(committed, func(name string, _ blob) bool { return wasAbsent(name) })
	return committed, nil
}

// An overlaySync is one sync of an overlay. It copies nothing, and masks what the room must not see.
type overlaySync struct{ plainSync }

func (overlayMode) newSync(s *syncer) modeSync { return &overlaySync{plainSync{s}} }

func (s *overlaySync) mounts(ctx context.Context) ([]Mount, error) {
	return s.treeMounts(ctx, s.path(lowerDir), s.project.Root)
}

func (s *overlaySync) makeParent(name string) error { return s.mkdirMerged(parent(name)) }

// listIncoming allows for a room that sees the project's file, and for a machine that has the one that it started with.
func (s *overlaySync) listIncoming(ctx context.Context, top *repository) (map[string][]string, error) {
	// The project may have gained secrets since the start.
	if _, _, err := s.hideInOverlay(ctx, top != nil); err != nil {
		return nil, err
	}
	incoming := map[string][]string{}
	for name, e := range s.Files {
		if e.watched() {
			incoming[name] = nil
		}
	}
	blobs, err := s.changedInGit(ctx, top)
	if err != nil {
		return nil, err
	}
	for name, old := range blobs {
		if !s.Files[name].watched() && !covered(s.hidden, name) {
			incoming[name] = commitsOf(old.id)
		}
	}
	for name, e := range s.Overlay.Start.Uncommitted { // which a room that has stayed may have a whiteout for
		if !s.Files[name].watched() && !covered(s.hidden, name) {
			incoming[name] = append(incoming[name], e.Base.hash())
		}
	}
	return incoming, nil
}

func (s *overlaySync) bringUp(ctx context.Context) error {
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
func (s *overlaySync) writeMasks(ctx context.Context, names []string) error {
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
func (s *overlaySync) hasMasks(ctx context.Context, masks, folders map[string]bool) bool {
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
