package store

import (
	"context"
	"sync/atomic"

	"github.com/agent-room/room/internal/parallel"
)

// StartProgress reports the progress of a step. Call add as items are done, and end in any case.
func (w *Workspace) StartProgress(what string, total int) (add func(int), end func()) {
	report := w.Config.Progress
	if report == nil || total == 0 {
		return func(int) {}, func() {}
	}
	var done atomic.Int64
	report(what, 0, total)
	add = func(n int) { report(what, int(done.Add(int64(n))), total) }
	end = func() { report(what, total, total) }
	return add, end
}

// WithProgress is parallel.Each for a step that can be long, and so reports its progress.
func WithProgress[T any](ctx context.Context, w *Workspace, what string, items []T, f func(T) error) error {
	add, end := w.StartProgress(what, len(items))
	defer end()
	return parallel.Each(ctx, items, func(item T) error {
		defer add(1)
		return f(item)
	})
}
