package cli

import (
	"github.com/spf13/cobra"

	"github.com/agent-room/room/internal/cli/report"
	"github.com/agent-room/room/internal/text"
)

func recoverCommand(a *app) *cobra.Command {
	var newName string
	cmd := &cobra.Command{
		Use:   "recover [flags] [NAME]",
		Short: "Bring a removed room back",
		Long: `Bring a removed room back, with its ignored files, its home folder, its snapshots and its
undo. NAME stands for the last room of that name to be removed; room ls --removed gives
each a NAME@NUMBER of its own.`,
		Example: `  room recover main
  room recover main@1 --as older`,
		Args: roomArgument(a),
		RunE: func(cmd *cobra.Command, _ []string) error {
			place, err := a.place()
			if err != nil {
				return err
			}
			got, err := place.Removals().Recover(cmd.Context(), a.Name, newName)
			if err != nil {
				return err
			}
			r := got.Room
			a.Say("recovered %s, as it was on %s; next: %s", r.Name, report.Time(got.From.Removed), r.Command("run"))
			if got.Replaced != "" {
				a.Say("your files that its applies replaced are in %s", got.Replaced)
			}
			if len(got.Missing) > 0 {
				a.Stress("these ignored files were copies of the project's, which has deleted them since, so they are not back: %s", text.List(got.Missing))
			}
			return a.Report(recoverReport{r.Name, got.From.ID, got.Replaced, orEmpty(got.Missing)})
		},
	}
	cmd.Flags().StringVar(&newName, "as", "", "give the room the name `NEW`")
	return cmd
}

type recoverReport struct {
	Room     string   `json:"room"`
	From     string   `json:"from"`
	Replaced string   `json:"replaced,omitempty"`
	Missing  []string `json:"missing"`
}
