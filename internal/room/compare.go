package room

import (
	"context"
	"fmt"

	"github.com/agent-room/room/internal/workspace"
	"github.com/agent-room/room/internal/workspace/review"
)

// Compare gives the changes that lead from the files of one room to those of another. Of the options it takes Paths and
// Details. The rooms may be running, and nothing counts as reviewed.
func Compare(ctx context.Context, from, to *Room, o ReviewOptions) (review.Comparison, Diff, error) {
	if from.Folder == to.Folder {
		return review.Comparison{}, Diff{}, fmt.Errorf("that compares %s with itself; name the other room with -n", to.Name)
	}
	paths, err := to.InProject(o.Paths)
	if err != nil {
		return review.Comparison{}, Diff{}, err
	}
	known := map[string]bool{}
	open := func(r *Room) workspace.Opener {
		return func(ctx context.Context, f func(*workspace.Workspace) error) error {
			return peek(r)(ctx, func(w *workspace.Workspace) error {
				for _, path := range paths {
					known[path] = known[path] || w.Knows(path)
				}
				return f(w)
			})
		}
	}
	comparison, files, err := workspace.Between(ctx, open(from), open(to), paths)
	if err != nil {
		return review.Comparison{}, Diff{}, err
	}
	for i, path := range paths {
		if !known[path] {
			err = fmt.Errorf("%q is in neither room; drop the paths to see all that differs", o.Paths[i])
		}
	}
	if err == nil && o.Details {
		err = files.Describe(ctx, comparison.Files)
	}
	if err != nil {
		files.Close()
		return review.Comparison{}, Diff{}, err
	}
	return comparison, Diff{files: files}, nil
}
