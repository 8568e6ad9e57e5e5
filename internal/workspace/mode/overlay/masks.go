package overlay

import (
	"context"
	"errors"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/failure"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
)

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
	err := s.replaceWhiteouts(masks)
	if errors.Is(err, unix.EPERM) { // as on an overlay, which is what a container's root is
		return failure.Mark(errors.New("cannot mount an overlay: room's state is on a filesystem that cannot hold one; "+
			"set XDG_STATE_HOME to another, or use a room with --workspace copy"), failure.NoOverlay)
	}
	for name := range folders { // the room sees these folders' permissions, not the project's
		if info, _ := s.Host.Stat(name); info.Mode.IsDir() {
			err = errors.Join(err, s.Lower.Chmod(name, info.Mode|0o700))
		}
	}
	return err
}

// replaceWhiteouts empties the layer of masks, and makes a whiteout in it for each path.
func (s *syncSteps) replaceWhiteouts(masks map[string]bool) error {
	old, err := s.Lower.Names()
	if err != nil {
		return err
	}
	for _, name := range old {
		if err := s.Lower.RemoveAll(name); err != nil {
			return err
		}
	}
	for name := range masks {
		if err := s.Lower.MkdirAll(relpath.Parent(name)); err != nil {
			return err
		}
		if err := s.Lower.Layer().MakeWhiteout(name); err != nil {
			return err
		}
	}
	return nil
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

// markDeletions gives a whiteout to each deleted file that the room would see, and adds it to a set.
func (s *syncSteps) markDeletions(changed []changes.Change, marked map[string]bool) error {
	for _, c := range changed {
		if c.Status != changes.Deleted {
			continue
		}
		made, err := whiteOut(s.Workspace, c.Path)
		if err != nil {
			return err
		}
		if made {
			marked[c.Path] = true
		}
	}
	return nil
}

// whiteOut takes a file of the project's out of an overlay's view, if it is there.
func whiteOut(w *store.Workspace, name string) (made bool, err error) {
	if info, err := w.View().Stat(name); err != nil || info.Mode.IsDir() {
		return false, nil //nolint:nilerr // the room sees no file there
	}
	if err := errors.Join(mkdirMerged(w, relpath.Parent(name)), w.Tree.Layer().MakeWhiteout(name)); err != nil && !scan.IsSkippable(err) {
		return false, err
	}
	w.Mode.NoteBase(name)
	return true, nil
}

// mkdirMerged makes a folder in the tree as the kernel would to write in one of the project's.
func mkdirMerged(w *store.Workspace, name string) error {
	if name == "." || w.InTree(name) {
		return nil
	}
	info, _ := w.Host.Stat(name)
	err := errors.Join(mkdirMerged(w, relpath.Parent(name)), w.Tree.Mkdir(name, info.Mode.Perm()|0o700))
	w.Tree.Layer().MarkMerged(name)
	return err
}
