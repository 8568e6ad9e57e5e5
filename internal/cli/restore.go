package cli

import (
	"github.com/spf13/cobra"

	"github.com/agent-room/room/internal/cli/portable"
	"github.com/agent-room/room/internal/workspace/snapshot"
)

func restoreCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "restore [flags] LABEL",
		Short: "Put the room's files back as a snapshot has them",
		Long: `Put the room's files back as a snapshot has them, after taking a snapshot of what that
replaces. The project is not touched, unless the room is direct.`,
		Args: portable.Arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			r, err := a.room()
			if err != nil {
				return err
			}
			result, err := r.Snapshots().Restore(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			a.Say("restored %s; to go back: %s", result.Restored, r.Command("restore", result.Saved))
			a.about(r).Skipped("could not be saved, and so left as it is", result.Skipped)
			return a.Report(restoreReport{r.Name, result})
		},
	}
}

type restoreReport struct {
	Room string `json:"room"`
	snapshot.RestoreReport
}
