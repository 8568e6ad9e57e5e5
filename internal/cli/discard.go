package cli

import (
	"context"
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/agent-room/room/internal/cli/console"
	"github.com/agent-room/room/internal/cli/portable"
	"github.com/agent-room/room/internal/room"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace/discard"
	"github.com/agent-room/room/internal/workspace/store"
)

func (a *app) discard() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "discard [flags] PATH...",
		Short: "Drop the room's changes at some paths",
		Long: `Put files and folders back as the room was given them, ignored ones too. ~/PATH deletes
from the room's home folder. It works when the disk is full.

The room's commits stay, unless PATH is the project's top: then they go too, with what the
room has staged. Nothing is kept of the files, so it asks first, or needs --yes.`,
		Example: `  room discard out.log
  room discard --yes .
  room discard '~/.cache'`,
		Args: portable.Arguments(1, math.MaxInt),
		RunE: func(cmd *cobra.Command, paths []string) error { return a.runDiscard(cmd.Context(), paths, yes) },
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return cmd
}

type discardReport struct {
	Room string `json:"room"`
	room.Discarded
}

func (a *app) runDiscard(ctx context.Context, paths []string, yes bool) error {
	r, err := a.room()
	if err != nil {
		return err
	}
	result, err := r.Discard(ctx, paths, func(plan discard.Plan) bool {
		if yes {
			return true
		}
		a.showDiscard(plan)
		return a.CanAsk() && console.Agrees(ctx, "discard this for good?")
	})
	if err != nil {
		return err
	}
	if err := a.Report(discardReport{r.Name, result}); err != nil {
		return err
	}
	switch {
	case !result.Done && a.CanAsk():
		return store.Findingf("nothing was discarded")
	case !result.Done:
		return store.Findingf("nothing was discarded; to go ahead without a terminal, add --yes")
	}
	a.sayDiscarded(r, result.Plan)
	if len(result.Left) > 0 {
		return console.ExitFinding
	}
	return nil
}

func (a *app) showDiscard(plan discard.Plan) {
	const most = 40
	for _, d := range plan.Files[:min(most, len(plan.Files))] {
		size := ""
		if d.Size >= 1000 {
			size = fmt.Sprintf(" (%s)", text.Size(d.Size))
		}
		a.Stress("%-8s %s%s", d.Status, d.Path, size)
	}
	if rest := len(plan.Files) - most; rest > 0 {
		a.Stress("and %d more, which --json lists", rest)
	}
	for _, commit := range plan.Dropped {
		a.Stress("the room's commits, up to %.12s", commit)
	}
}

func (a *app) sayDiscarded(r *room.Room, plan discard.Plan) {
	var paths []string
	for _, d := range plan.Files {
		paths = append(paths, d.Path)
	}
	if len(paths) > 0 {
		a.Say("discarded %s: %s", text.Count(len(paths), "change"), text.List(paths))
	} else {
		a.Say("%s has no changed files there", r.Name)
	}
	for _, commit := range plan.Dropped {
		a.Say("took the room's commits off its branch; git in the room still has them, as %.12s", commit)
	}
	if plan.Committed && len(paths) > 0 {
		a.Stress("the room's commits stay as they are, and apply brings what they hold of these files; to drop them too, use git in %s", r.Command("run"))
	}
	if plan.Snapshot != "" {
		a.Say("they are out of the project; to have them again: %s", r.Command("restore", plan.Snapshot))
	}
	for _, kept := range plan.Left {
		console.Warn("left %s as it is: %s; edit or delete it by hand", kept.Path, kept.Reason)
	}
}
