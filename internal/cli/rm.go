//go:build !windows && !aswindows

package cli

import (
	"errors"
	"os"

	"github.com/spf13/cobra"
)

func (a *app) rm() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "rm [flags] [NAME...]",
		Short: "Remove a room, with its copy and its home folder",
		Long:  "Remove a room. One that is running or has unapplied work is refused, with exit status 1.",
		Example: `  room rm
  room rm --force experiment`,
		RunE: func(cmd *cobra.Command, names []string) error {
			if len(names) == 0 || cmd.Flags().Changed("name") {
				names = append(names, a.name)
			}
			removed := []string{}
			var failed error
			for _, a.name = range names {
				r, err := a.room()
				if err == nil {
					err = r.Remove(cmd.Context(), force)
				}
				if failed = errors.Join(failed, err); err == nil {
					removed = append(removed, a.name)
					a.say("removed %s", a.name)
				}
			}
			return errors.Join(failed, report(a, os.Stdout, rmReport{removed}))
		},
	}
	cmd.Flags().BoolVarP(&force, "force", "f", false, "remove it even with unapplied work")
	return cmd
}

type rmReport struct {
	Removed []string `json:"removed"`
}
