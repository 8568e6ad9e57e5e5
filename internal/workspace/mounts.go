package workspace

import (
	"context"
	"errors"
	"path/filepath"
)

// Where a room is shown what it borrows. Git LFS looks for its objects beside git's.
const (
	objectsInRoom = "/run/room/" + objectsDir
	lfsInRoom     = "/run/room/" + lfsDir
)

// A Mount is a file or folder that the room must be shown. With Lower it is an overlay, whose upper layer is Source.
type Mount struct {
	Source   string
	Target   string
	Writable bool
	Lower    []string
	Work     string
	Pinned   []string // what the room must not be able to rename or remove
}

// mounts gives what a synced room needs for one run.
func (s *syncer) mounts(ctx context.Context) ([]Mount, error) {
	project := Mount{Source: Tree(s.dir), Target: s.project.Root, Writable: true}
	borrowed := ""
	if s.options.OnlyReachable {
		if err := s.fillReachable(ctx); err != nil {
			return nil, err
		}
		borrowed = reachableDir + "/"
	} else {
		_ = s.state.Remove(reachableMark) // which few rooms have
	}
	mounts := []Mount{{Source: s.path(borrowed + objectsDir), Target: objectsInRoom}}
	if _, err := s.state.Stat(borrowed + lfsDir); err == nil {
		mounts = append(mounts, Mount{Source: s.path(borrowed + lfsDir), Target: lfsInRoom})
	}
	switch {
	case s.config.Mode == Direct:
		guarded, err := s.guardedMounts(ctx)
		return append(mounts, guarded...), err
	case s.config.Mode == Overlay:
		project.Lower = []string{s.path(lowerDir), s.project.Root}
	case len(s.Lent) > 0:
		project.Lower = []string{s.path(lowerDir)}
	default:
		return append(mounts, project), nil
	}
	// A volatile overlay leaves a mark there that would refuse the next one.
	project.Work = filepath.Join(s.dir, mountsDir)
	return append(mounts, project), errors.Join(s.state.RemoveAll(mountsDir), s.state.Mkdir(mountsDir, 0o700))
}
