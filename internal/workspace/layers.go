package workspace

import (
	"context"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/review"
	"github.com/agent-room/room/internal/workspace/screen"
)

// WithLayers lets f read and write at and below a path of a stopped room's project, as a command in the room would. Writes go
// to top. below, if it is not nil, shows through as the lower layer of an overlay does.
func (w *Workspace) WithLayers(ctx context.Context, name string, f func(top, below *safefs.Dir) error) error {
	s := w.store
	if s.Traits.EditsProject && !hostpath.Within(name, ".git") {
		return f(s.Host, nil)
	}
	if err := f(s.Tree, s.Mode.Below()); err != nil || !s.Traits.Sparse {
		return err
	}
	_, err := w.CaptureBases(ctx)
	return err
}

// PrivateBelow returns the project's paths below a folder that do not come into the room unless they are named.
func (w *Workspace) PrivateBelow(ctx context.Context, folder string) (map[string]bool, error) {
	return screen.PrivateBelow(ctx, w.store, folder)
}

// CallOutsAt returns the call-outs that an apply would have if it wrote regular files at these paths.
func (w *Workspace) CallOutsAt(ctx context.Context, names []string) ([]review.CallOut, error) {
	written := make([]changes.Change, len(names))
	for i, name := range names {
		written[i] = changes.Change{Path: name, Status: changes.Added}
	}
	return review.FindCallOuts(ctx, w.store, written, map[string]string{}, nil, nil)
}
