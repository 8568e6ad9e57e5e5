package workspace

import (
	"context"
	"runtime"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// inParallel calls f for each item. Neighbours go to the same worker, so sorted paths contend less for their folder.
func inParallel[T any](ctx context.Context, items []T, f func(T) error) error {
	workers := 2 * runtime.GOMAXPROCS(0)
	batch := min(64, 1+len(items)/(8*workers))
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range min(workers, len(items)) {
		group.Go(func() error {
			for start := 0; ctx.Err() == nil; {
				if start = int(next.Add(int64(batch))) - batch; start >= len(items) {
					return nil
				}
				for _, item := range items[start:min(start+batch, len(items))] {
					if ctx.Err() != nil {
						break
					} else if err := f(item); err != nil {
						return err
					}
				}
			}
			return context.Cause(ctx)
		})
	}
	return group.Wait()
}

// counter reports the progress of a step. Call add as items are done, and end in any case.
func (w *Workspace) counter(what string, total int) (add func(int), end func()) {
	report := w.config.Progress
	if report == nil || total == 0 {
		return func(int) {}, func() {}
	}
	var done atomic.Int64
	report(what, 0, total)
	return func(n int) { report(what, int(done.Add(int64(n))), total) }, func() { report(what, total, total) }
}

// withProgress is inParallel for a step that can be long.
func withProgress[T any](ctx context.Context, w *Workspace, what string, items []T, f func(T) error) error {
	add, end := w.counter(what, len(items))
	defer end()
	return inParallel(ctx, items, func(item T) error {
		defer add(1)
		return f(item)
	})
}
