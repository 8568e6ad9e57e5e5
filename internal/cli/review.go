//go:build !windows && !aswindows

package cli

import (
	"context"
	"fmt"

	"github.com/agent-room/room/internal/room"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace"
)

// review calls f with the room's changes at the given paths.
func (a *app) review(ctx context.Context, paths []string, f func(*workspace.Workspace, *workspace.Review) error) (r *room.Room, review *workspace.Review, err error) {
	r, err = a.inRoom(ctx, func(r *room.Room, w *workspace.Workspace) error {
		inside, err := r.InProject(paths)
		if err != nil {
			return err
		}
		if review, err = w.Review(ctx, inside); err != nil {
			return err
		}
		for i, path := range inside {
			if !w.Knows(path) {
				return fmt.Errorf("%q is in neither the room nor the project; %s lists the changes", paths[i], r.Command("diff", "--name-status"))
			}
		}
		return f(w, review)
	})
	return r, review, err
}

func (a *app) sayLeftOut(r *room.Room, review *workspace.Review) {
	if r.Mode() == workspace.Direct {
		a.saySkipped("left out, and in the project", review.Skipped)
	} else {
		a.saySkipped("left out, and kept in "+r.Tree(), review.Skipped)
	}
	if review.Ignored > 0 {
		a.say("left out %s that git ignores", text.Count(review.Ignored, "new or changed path"))
	}
	if len(review.Elsewhere) > 0 {
		a.say("left out work that is not checked out in the room: %s; merge or pop it there, or use %s", text.List(review.Elsewhere), r.Command("export", "--bundle", "FILE"))
	}
	for _, name := range review.Repointed {
		a.say("the room has another commit of %s checked out, whose files count as changes; after apply, git submodule update --force moves yours", name)
	}
	for _, problem := range review.Problems {
		a.stress("%s", problem)
	}
}

// sayCallOuts names every one: a room could otherwise push one out of a short list.
func (a *app) sayCallOuts(callOuts []workspace.Skip) {
	for _, c := range callOuts {
		a.stress("look at %s: %s", c.Path, c.Reason)
	}
}
