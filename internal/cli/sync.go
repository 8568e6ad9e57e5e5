package cli

import (
	"github.com/spf13/cobra"

	"github.com/agent-room/room/internal/cli/console"
	"github.com/agent-room/room/internal/workspace/merge"
	"github.com/agent-room/room/internal/workspace/scan"
)

func syncCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "sync [flags] [NAME]",
		Short: "Bring the room up to the project, with its work on top",
		Long: `Bring the project's commits and files into the room, and replay the room's work on
them. A start does the same if it can; sync does it on any branch, and while the room
is running.

A conflict is left in the room as git leaves one, for you or the agent to resolve there,
and the exit status is 1. The project is not touched.`,
		Example: `  room sync
  room run claude -p "resolve the conflicts"`,
		Args: roomArgument(a),
		RunE: func(cmd *cobra.Command, _ []string) error {
			r, err := a.room()
			if err != nil {
				return err
			}
			result, err := r.Sync(cmd.Context())
			if err != nil {
				return err
			}
			synced := result.Stayed == "" && len(result.Conflicts) == 0
			if err := a.Report(syncReport{r.Name, synced, orEmpty(result.Conflicts), result.Stayed, orEmpty(result.Skipped)}); err != nil {
				return err
			}
			a.about(r).Synced(result)
			if !synced {
				return console.ExitFinding
			}
			return nil
		},
	}
}

type syncReport struct {
	Room      string           `json:"room"`
	Synced    bool             `json:"synced"`
	Conflicts []merge.Conflict `json:"conflicts"`
	Stayed    string           `json:"stayed,omitempty"`
	Skipped   []scan.Skip      `json:"skipped"`
}
