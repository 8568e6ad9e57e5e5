//go:build !windows && !aswindows

package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/agent-room/room/internal/room"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace"
)

type diffOptions struct{ stat, nameStatus, commits, noPager bool }

func (o diffOptions) format() workspace.Format {
	switch {
	case o.stat:
		return workspace.Stat
	case o.nameStatus:
		return workspace.NameStatus
	case onTerminal():
		return workspace.Readable
	}
	return workspace.Patch
}

func (a *app) diff() *cobra.Command {
	var o diffOptions
	cmd := &cobra.Command{
		Use:   "diff [flags] [PATH...]",
		Short: "Show what the room has changed",
		Long: `Show what the room has changed, committed or not, and call out the files that your
machine would run unasked. Piped, the output is a patch that git apply takes.`,
		Example: `  room diff
  room diff --stat src/
  room diff --commits
  room diff > fix.patch`,
		RunE: func(cmd *cobra.Command, paths []string) error {
			switch {
			case o.stat && o.nameStatus:
				return errors.New("--stat and --name-status are two formats; choose one")
			case o.commits && len(paths) > 0:
				return errors.New("--commits shows whole commits; drop the paths")
			}
			return a.showDiff(cmd.Context(), o, paths)
		},
	}
	cmd.Flags().BoolVar(&o.stat, "stat", false, "show how much each file changed")
	cmd.Flags().BoolVar(&o.nameStatus, "name-status", false, "show each file's name and how it changed")
	cmd.Flags().BoolVar(&o.commits, "commits", false, "show the room's commits one by one, in place of its files")
	cmd.Flags().BoolVar(&o.noPager, "no-pager", false, "do not use $PAGER or less")
	return cmd
}

type diffReport struct {
	Room string `json:"room"`
	*workspace.Review
	CallOuts []workspace.Skip `json:"call_outs"`
}

func (a *app) showDiff(ctx context.Context, o diffOptions, paths []string) error {
	diff := &workspace.Diff{}
	defer func() { diff.Close() }()
	var callOuts []workspace.Skip
	r, review, err := a.review(ctx, paths, func(w *workspace.Workspace, review *workspace.Review) (err error) {
		if callOuts, err = w.CallOuts(ctx, review); err != nil {
			return err
		}
		d, err := w.Diff(ctx, review)
		if err != nil {
			return err
		}
		if diff = d; !o.commits {
			_ = w.NoteReviewed(review, diff) // a full disk must not stop a review, and apply then says more, not less
		}
		return nil
	})
	switch {
	case err != nil:
	case a.json:
		if err = diff.Describe(ctx, review.Files); err == nil {
			err = report(a, os.Stdout, diffReport{r.Name, review, callOuts})
		}
	case o.commits && len(review.Commits) == 0:
		a.say("no commits")
	case o.commits:
		err = show(func(out io.Writer) error { return review.WriteCommits(ctx, out, o.format()) }, !o.noPager)
	case len(review.Files) == 0:
		a.say("no changes")
	default:
		err = show(func(out io.Writer) error { return diff.Write(ctx, out, o.format()) }, !o.noPager)
	}
	if err != nil {
		return err
	}
	if !o.commits && len(review.Commits) > 0 {
		var subjects []string
		for _, c := range review.Commits {
			subjects = append(subjects, fmt.Sprintf("%.7s %.60s", c.ID, c.Subject))
		}
		a.say("with %s: %s", text.Count(len(subjects), "commit"), text.List(subjects))
		if len(review.Unseen) > 0 {
			a.stress("the commits hold other versions of %s than this diff shows; see %s", text.List(review.Unseen), r.Command("diff", "--commits"))
		}
	}
	a.sayLeftOut(r, review)
	a.sayCallOuts(callOuts)
	return nil
}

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
