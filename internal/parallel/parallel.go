// Package parallel runs one function over many items, on a bounded number of goroutines.
package parallel

import (
	"context"
	"runtime"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// Each calls f for each item, and stops at the first error or when ctx ends. Neighbouring items go to the same worker, so
// sorted paths contend less for their folder.
func Each[T any](ctx context.Context, items []T, f func(T) error) error {
	workers := 2 * runtime.GOMAXPROCS(0)
	batch := min(64, 1+len(items)/(8*workers))
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range min(workers, len(items)) {
		group.Go(func() error {
			for ctx.Err() == nil {
				start := int(next.Add(int64(batch))) - batch
				if start >= len(items) {
					return nil
				}
				for _, item := range items[start:min(start+batch, len(items))] {
					if ctx.Err() != nil {
						break
					}
					if err := f(item); err != nil {
						return err
					}
				}
			}
			return context.Cause(ctx)
		})
	}
	return group.Wait()
}
