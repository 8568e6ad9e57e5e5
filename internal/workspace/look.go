package workspace

import (
	"context"

	"github.com/agent-room/room/internal/workspace/review"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/workspace/view"
)

// OpenView makes the room's view for editors, or makes it equal the room again.
func (w *Workspace) OpenView(ctx context.Context, v view.View) (view.Report, error) {
	return v.Open(ctx, w.store)
}

// RefreshView brings the room's latest files into its view.
func (w *Workspace) RefreshView(ctx context.Context, v view.View) (view.Report, error) {
	return v.Refresh(ctx, w.store)
}

// An Opener calls f with a room's workspace.
type Opener func(ctx context.Context, f func(*Workspace) error) error

// Between compares the files of two rooms. The diff must be closed.
func Between(ctx context.Context, from, to Opener, paths []string) (review.Comparison, *review.Diff, error) {
	ofStore := func(open Opener) review.Opener {
		return func(f func(*store.Workspace) error) error {
			return open(ctx, func(w *Workspace) error { return f(w.store) })
		}
	}
	return review.Between(ctx, ofStore(from), ofStore(to), paths)
}
