package cli

import (
	"github.com/spf13/cobra"

	"github.com/agent-room/room/internal/cli/console"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace/apply"
)

func undoCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "undo [flags] [NAME]",
		Short: "Take the last apply back out of the project",
		Long: `Take the last apply back out of the project, with its commits. The room keeps the work.
Repeat it to go further back, up to ten applies. In a direct room, take back what
changed in the project while the room ran, by your hand too; a snapshot keeps it.

Your later edits are kept. A file in which they overlap stays as it is, and the exit
status is then 1.`,
		Args: roomArgument(a),
		RunE: func(cmd *cobra.Command, _ []string) error {
			r, err := a.room()
			if err != nil {
				return err
			}
			result, err := r.Undo(cmd.Context())
			if err != nil {
				return err
			}
			if err := a.Report(undoReport{r.Name, result}); err != nil {
				return err
			}
			if len(result.Files) > 0 {
				a.Say("took back %s: %s", text.Count(len(result.Files), "file"), text.List(result.Files))
			} else {
				a.Say("took back no files")
			}
			if len(result.Branches) > 0 {
				a.Say("took the room's commits off %s", text.List(result.Branches))
			}
			for _, remark := range result.Remarks {
				a.Stress("%s", remark)
			}
			if result.Snapshot != "" {
				a.Say("to have it again: %s", r.Command("restore", result.Snapshot))
			}
			for _, kept := range result.Kept {
				console.Warn("left %s as it is: %s; edit it by hand", kept.Path, kept.Reason)
			}
			if len(result.Kept)+len(result.Remarks) > 0 {
				return console.ExitFinding
			}
			return nil
		},
	}
}

type undoReport struct {
	Room string `json:"room"`
	apply.UndoReport
}
