package cli

import (
	"errors"

	"github.com/spf13/cobra"
)

func (a *app) stop() *cobra.Command {
	return &cobra.Command{
		Use:   "stop [flags] [NAME...]",
		Short: "End a running room, and keep its files",
		Long:  "Send the room's command SIGTERM, kill the room if it has not ended ten seconds later, and wait for that.",
		RunE: func(cmd *cobra.Command, names []string) error {
			if len(names) == 0 || cmd.Flags().Changed("name") {
				names = append(names, a.Name)
			}
			stopped := []string{}
			var failed error
			for _, a.Name = range names {
				r, err := a.room()
				was := false
				if err == nil {
					was, err = r.Stop(cmd.Context())
				}
				if failed = errors.Join(failed, err); was && err == nil {
					stopped = append(stopped, a.Name)
					a.Say("stopped %s", a.Name)
				} else if err == nil {
					a.Say("%s is not running", a.Name)
				}
			}
			return errors.Join(failed, a.Report(stopReport{stopped}))
		},
	}
}

type stopReport struct {
	Stopped []string `json:"stopped"`
}
