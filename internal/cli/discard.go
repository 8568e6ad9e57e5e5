package cli

import (
	"context"
	"math"

	"github.com/spf13/cobra"

	"github.com/agent-room/room/internal/cli/console"
	"github.com/agent-room/room/internal/cli/portable"
	"github.com/agent-room/room/internal/room"
	"github.com/agent-room/room/internal/workspace/discard"
	"github.com/agent-room/room/internal/workspace/store"
)

func discardCommand(a *app) *cobra.Command {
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
		a.about(r).WouldDiscard(plan)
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
	a.about(r).Discarded(result.Plan)
	if len(result.Left) > 0 {
		return console.ExitFinding
	}
	return nil
}
