package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/agent-room/room/internal/cli/console"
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
	case console.IsTerminal(os.Stdout):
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

// An outlookReport has the keys of a workspace.Outlook where they apply.
type outlookReport struct {
	diffReport
	Merged     []string             `json:"merged,omitempty"`
	Conflicts  []workspace.Skip     `json:"conflicts,omitempty"`
	Deliveries []workspace.Delivery `json:"branches,omitempty"`
	Doubts     []string             `json:"doubts,omitempty"`
}

func (a *app) showDiff(ctx context.Context, o diffOptions, paths []string) error {
	diff := &workspace.Diff{}
	defer func() { diff.Close() }()
	var callOuts []workspace.Skip
	var outlook workspace.Outlook
	r, review, err := a.review(ctx, paths, func(w *workspace.Workspace, review *workspace.Review) (err error) {
		if callOuts, err = w.CallOuts(ctx, review); err != nil {
			return err
		}
		if outlook, err = w.Outlook(ctx, review); err != nil { // which must not keep the files from being seen
			review.Problems = append(review.Problems, "this could not be applied now: "+err.Error())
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
	case a.JSON:
		if err = diff.Describe(ctx, review.Files); err == nil {
			err = a.Report(outlookReport{diffReport{r.Name, review, callOuts}, outlook.Merged, outlook.Conflicts, outlook.Deliveries, outlook.Doubts})
		}
	case o.commits && len(review.Commits) == 0:
		a.Say("no commits")
	case o.commits:
		err = console.ShowDiff(func(out io.Writer) error { return review.WriteCommits(ctx, out, o.format()) }, !o.noPager)
	case len(review.Files) == 0:
		a.Say("no changes")
	default:
		err = console.ShowDiff(func(out io.Writer) error { return diff.Write(ctx, out, o.format()) }, !o.noPager)
	}
	if err != nil {
		return err
	}
	if !o.commits && len(review.Commits) > 0 {
		var subjects []string
		for _, c := range review.Commits {
			subjects = append(subjects, fmt.Sprintf("%.7s %.60s", c.ID, c.Subject))
		}
		a.Say("with %s: %s", text.Count(len(subjects), "commit"), text.List(subjects))
		if len(review.Unseen) > 0 {
			a.Stress("the commits hold other versions of %s than this diff shows; see %s", text.List(review.Unseen), r.Command("diff", "--commits"))
		}
	}
	a.sayTakenIn(review)
	a.sayOutlook(r, outlook)
	a.sayLeftOut(r, review)
	a.sayCallOuts(callOuts)
	return nil
}

// sayOutlook says what an apply would do that a diff does not show.
func (a *app) sayOutlook(r *room.Room, o workspace.Outlook) {
	for _, c := range o.Conflicts {
		a.Stress("conflict: %s: %s", c.Path, c.Reason)
	}
	if len(o.Conflicts) > 0 {
		a.Stress("apply would change nothing; %s leaves the conflict in the room to resolve", r.Command("sync"))
		return
	}
	if len(o.Merged) > 0 {
		a.Say("apply would merge with your edits: %s", text.List(o.Merged))
	}
	a.sayDeliveries(o.Deliveries, "would be")
	for _, doubt := range o.Doubts {
		a.Stress("apply would ask first: %s", doubt)
	}
}
