package overlay

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/failure"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/discard"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/merge"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/replay"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/screen"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/workspace/syncer"
	"github.com/agent-room/room/internal/xmaps"
)

// An Mode lays the room's tree over the project, so the tree holds only what the room has touched.
type Mode struct{ store.BaseMode }

var _ interface {
	syncer.Mode
	changes.IgnoredBaseFinder
	changes.BaseCapturer
	merge.StartRecorder
	discard.Noter
} = Mode{}

func New(w *store.Workspace) store.Mode { return Mode{store.BaseMode{Workspace: w}} }

// Below returns the project.
func (w Mode) Below() *safefs.Dir { return w.Host }

// Claims reports whether claim has found that the project does not ignore a path.
func (w Mode) Claims(name string) bool { return w.Overlay.Claimed[name] }

// NoteBase keeps capture from taking another base for a path.
func (w Mode) NoteBase(name string) {
	w.Overlay.Seen[name] = store.SeenPath{Since: w.Since, Taken: true}
}

// ForgetBase lets capture take a base for a path again.
func (w Mode) ForgetBase(name string) { delete(w.Overlay.Seen, name) }

// NeededContents lists what the last start has recorded of the project.
func (w Mode) NeededContents() []content.Digest { return w.Overlay.Start.Contents() }

func (w Mode) NoteDiscarded(paths []string) {
	maps.DeleteFunc(w.Overlay.Seen, func(name string, _ store.SeenPath) bool {
		info, err := w.Tree.Stat(name)
		return relpath.IsSelected(paths, name) && (err != nil || info.Mode.IsDir() && w.TreeOverProject().ShowsLower(name))
	})
}

// CommittedAtStart leaves out a file that the user had moved away at the start, and may since have moved back.
func (w Mode) CommittedAtStart(ctx context.Context) (map[string]git.Blob, error) {
	committed, err := committed(ctx, w.Workspace, []string{"."})
	if err != nil {
		return nil, err
	}
	wasAbsent := absentAtStart(w.Workspace)
	maps.DeleteFunc(committed, func(name string, _ git.Blob) bool { return wasAbsent(name) })
	return committed, nil
}

// An syncSteps is one sync of an overlay. It copies nothing, and masks what the room must not see.
type syncSteps struct{ syncer.BaseSteps }

func (Mode) SyncSteps(s *syncer.Pass) syncer.Steps { return &syncSteps{syncer.BaseSteps{Pass: s}} }

func (s *syncSteps) Mounts(ctx context.Context) ([]boundary.Mount, error) {
	return s.TreeMounts(ctx, s.Path(store.LowerDir), s.Project.Root)
}

func (s *syncSteps) MakeParent(name string) error {
	return mkdirMerged(s.Workspace, relpath.Parent(name))
}

// ListIncoming allows for a room that sees the project's file, and for a machine that has the one that it started with.
func (s *syncSteps) ListIncoming(ctx context.Context, top *git.Repository) (map[string][]string, error) {
	// The project may have gained secrets since the start.
	if _, _, err := s.hideInOverlay(ctx, top != nil); err != nil {
		return nil, err
	}
	incoming := map[string][]string{}
	for name, e := range s.Files {
		if e.Watched() {
			incoming[name] = nil
		}
	}
	blobs, err := s.changedInGit(ctx, top)
	if err != nil {
		return nil, err
	}
	for name, old := range blobs {
		if !s.Files[name].Watched() && !relpath.IsCovered(s.Excluded, name) {
			incoming[name] = git.CommitsOf(old.Id)
		}
	}
	for name, e := range s.Overlay.Start.Uncommitted { // which a room that has stayed may have a whiteout for
		if !s.Files[name].Watched() && !relpath.IsCovered(s.Excluded, name) {
			incoming[name] = append(incoming[name], e.Base.UpdateID())
		}
	}
	return incoming, nil
}

func (s *syncSteps) Update(ctx context.Context) error {
	s.RemoveMountPoints()
	repo, err := s.ReadGitIfChanged(ctx)
	if err = errors.Join(err, screen.RefuseTracked(s.Workspace, s.Options.Hide)); err != nil {
		return err
	}
	s.ChooseCommitted()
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
	if err := s.RemoveHidden(ctx); err != nil {
		return err
	}
	if err := replay.WriteCommitted(ctx, s.BaseSteps.Pass, p.Stay != ""); err != nil {
		return err
	}
	masks := slices.Concat(reserved, xmaps.SortedKeys(s.Excluded), xmaps.SortedKeys(s.AsCommitted))
	for _, r := range s.Repos() {
		masks = append(masks, r.DotGit())
	}
	if err := s.writeMasks(ctx, masks); err != nil {
		return err
	}
	last := s.Overlay.Start
	if err := s.recordStart(ctx, v); err != nil {
		return err
	}
	if p.Stay != "" {
		if err := s.pin(ctx, repo, last); err != nil {
			s.Overlay.Start = last
			return err
		}
	}
	if repo != nil {
		err = replay.WriteGit(ctx, s.BaseSteps.Pass, repo, p)
	}
	s.Since, s.Dirty = time.Now().UnixNano(), true
	return err
}

// writeMasks fills the layer between the tree and the project with whiteouts.
func (s *syncSteps) writeMasks(ctx context.Context, names []string) error {
	masks, folders := map[string]bool{}, map[string]bool{}
	for _, name := range names {
		masks[name] = true
	}
	for name := range relpath.KeepOutermost(masks) {
		relpath.AddParents(folders, name)
	}
	if s.hasMasks(ctx, masks, folders) {
		return nil
	}
	old, err := s.Lower.Names()
	for _, name := range old {
		err = errors.Join(err, s.Lower.RemoveAll(name))
	}
	for name := range masks {
		if err == nil {
			err = errors.Join(s.Lower.MkdirAll(relpath.Parent(name)), s.Lower.MakeWhiteout(name))
		}
	}
	if errors.Is(err, unix.EPERM) { // as on an overlay, which is what a container's root is
		return failure.Mark(errors.New("cannot mount an overlay: room's state is on a filesystem that cannot hold one; set XDG_STATE_HOME to another, or use a room with --workspace copy"), failure.NoOverlay)
	}
	for name := range folders { // the room sees these folders' permissions, not the project's
		if info, _ := s.Host.Stat(name); info.Mode.IsDir() {
			err = errors.Join(err, s.Lower.Chmod(name, info.Mode|0o700))
		}
	}
	return err
}

// hasMasks reports whether the layer is as writeMasks would leave it, which is far quicker to see than to bring about.
func (s *syncSteps) hasMasks(ctx context.Context, masks, folders map[string]bool) bool {
	l, err := scan.ListAll(ctx, s.Lower, ".")
	if err != nil || len(l.Items) != len(masks)+len(folders) {
		return false
	}
	for name, it := range l.Items {
		if masks[name] && it.Whiteout() {
			continue
		}
		if info, _ := s.Host.Stat(name); !folders[name] || !it.Mode.IsDir() || it.Mode != info.Mode|0o700 {
			return false
		}
	}
	return true
}
