package cli

import (
	"github.com/spf13/cobra"
)

func resetCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "reset [flags] [NAME]",
		Short: "Give the room's virtual machine a fresh disk",
		Long: `Take away the disk that the room has under --boundary vm, so that its next run starts
from the image again. The room's files and its home folder stay. The old disk goes
into a snapshot, and takes space until that is removed.`,
		Args: roomArgument(a),
		RunE: func(cmd *cobra.Command, _ []string) error {
			r, err := a.room()
			if err != nil {
				return err
			}
			saved, err := r.Snapshots().ResetMachine(cmd.Context())
			if err != nil {
				return err
			}
			if saved == "" {
				a.Say("%s has no machine's disk, so there is nothing to reset", r.Name)
			} else {
				a.Say("the next run starts from the image; to go back: %s; to free the space: %s", r.Command("restore", saved), r.Command("snapshot", "--rm", saved))
			}
			return a.Report(resetReport{r.Name, saved})
		},
	}
}

type resetReport struct {
	Room  string `json:"room"`
	Saved string `json:"saved"` // "" if it had no disk
}
