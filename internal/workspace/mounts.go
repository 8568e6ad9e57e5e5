package workspace

import (
	"bytes"
	"context"
	"errors"
	"path/filepath"
	"strings"

	"github.com/agent-room/room/internal/overlay"
	"github.com/agent-room/room/internal/posix"
)

// shownAt gives where a room is shown a folder that it borrows. Git LFS looks for its objects beside git's.
func (w *Workspace) shownAt(folder string) string {
	if posix.Mac { // Seatbelt has no mounts
		return w.path(shownDir + "/" + folder)
	}
	return "/run/room/" + folder
}

const alternatesFile = "objects/info/alternates"

func (w *Workspace) alternates() []byte {
	line := w.shownAt(objectsDir)
	if strings.Contains(line, "\n") {
		line = quotePath(line)
	}
	return []byte(line + "\n")
}

func (w *Workspace) redirectAlternates() {
	for _, r := range w.repos() {
		name := w.gitOf(r) + "/" + alternatesFile
		if now, err := w.tree.ReadFile(name, maxPath); err == nil && !bytes.Equal(now, w.alternates()) {
			_ = w.tree.WriteFile(name, w.alternates()) // the room may have made its own .git read-only
		}
	}
}

// recoverMove puts back the files of a folder that the room was renaming when it was killed.
func (w *Workspace) recoverMove(context.Context) error {
	if w.layered() && !w.config.Running {
		_ = overlay.Recover(w.tree, w.mode.Below()) // the room can write anything there; what stays shows as a change
	}
	return nil
}

// A Mount is a file or folder that the room must be shown. With Lower it is an overlay, whose upper layer is Source.
type Mount struct {
	Source   string
	Target   string
	Writable bool
	Lower    []string
	Work     string
	Pinned   []string // what the room must not be able to rename or remove
}

// gitMounts gives the mounts through which a room borrows the project's git objects.
func (s *syncer) gitMounts(ctx context.Context) ([]Mount, error) {
	mounts, err := s.objectMounts(ctx)
	if err != nil {
		return nil, err
	}
	if posix.Mac { // a fork's lead to the room that it came from, and an earlier release's to all objects
		s.redirectAlternates()
	}
	return mounts, nil
}

// treeMounts gives the mounts of a room that works in its tree. With lower folders, the tree is an overlay's upper layer.
func (s *syncer) treeMounts(ctx context.Context, lower ...string) ([]Mount, error) {
	mounts, err := s.gitMounts(ctx)
	if err != nil {
		return nil, err
	}
	project := Mount{Source: Tree(s.dir), Target: s.project.Root, Writable: true, Lower: lower}
	if len(lower) == 0 {
		return append(mounts, project), nil
	}
	// The kernel may not yet have let go of the last run's.
	project.Work = filepath.Join(s.dir, mountsDir)
	return append(mounts, project), errors.Join(s.state.RemoveAll(mountsDir), s.state.Mkdir(mountsDir, 0o700))
}
