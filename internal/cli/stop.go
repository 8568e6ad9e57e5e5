//go:build !windows && !aswindows

package cli

import (
	"errors"
	"os"

	"github.com/spf13/cobra"
)

func (a *app) stop() *cobra.Command {
	return &cobra.Command{
		Use:   "stop [flags] [NAME...]",
		Short: "End a running room, and keep its files",
		Long:  "Send the room's command SIGTERM, kill the room if it has not ended ten seconds later, and wait for that.",
		RunE: func(cmd *cobra.Command, names []string) error {
			if len(names) == 0 || cmd.Flags().Changed("name") {
				names = append(names, a.name)
			}
			stopped := []string{}
			var failed error
			for _, a.name = range names {
				r, err := a.room()
				was := false
				if err == nil {
					was, err = r.Stop(cmd.Context())
				}
				if failed = errors.Join(failed, err); was && err == nil {
					stopped = append(stopped, a.name)
					a.say("stopped %s", a.name)
				} else if err == nil {
					a.say("%s is not running", a.name)
				}
			}
			return errors.Join(failed, report(a, os.Stdout, stopReport{stopped}))
		},
	}
}

type stopReport struct {
	Stopped []string `json:"stopped"`
}
