package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
)

func stopCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "stop [flags] [NAME...]",
		Short: "End a running room, and keep its files",
		Long:  "Send the room's command SIGTERM, kill the room if it has not ended ten seconds later, and wait for that.",
		RunE: func(cmd *cobra.Command, args []string) error {
			names := roomArguments(a, cmd, args)
			stopped := []string{}
			var failed error
			for _, name := range names {
				wasRunning, err := a.stopRoom(cmd.Context(), name)
				switch {
				case err != nil:
					failed = errors.Join(failed, err)
				case wasRunning:
					stopped = append(stopped, name)
					a.Say("stopped %s", name)
				default:
					a.Say("%s is not running", name)
				}
			}
			return errors.Join(failed, a.Report(stopReport{stopped}))
		},
	}
}

// stopRoom ends the room of a name, and reports whether it was running.
func (a *app) stopRoom(ctx context.Context, name string) (bool, error) {
	place, err := a.place()
	if err != nil {
		return false, err
	}
	r, err := place.Room(name)
	if err != nil {
		return false, err
	}
	return r.Stop(ctx)
}

type stopReport struct {
	Stopped []string `json:"stopped"`
}
