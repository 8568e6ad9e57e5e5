package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/agent-room/room/internal/cli/portable"
	"github.com/agent-room/room/internal/room"
)

func adoptCommand(a *app) *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "adopt [flags] OLD-PATH",
		Short: "Take over the rooms of a project that was moved",
		Long: `Take over the rooms, and the removed rooms, that this project had at OLD-PATH. A room whose
name is in use here gets another. Trust in the project's room.toml does not come along.`,
		Example: `  mv ~/src/app ~/src/shop; cd ~/src/shop
  room adopt ~/src/app`,
		Args: portable.Arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			place, err := a.place()
			if err != nil {
				return err
			}
			adopted, err := place.Adopt(cmd.Context(), args[0], force)
			if len(adopted.Rooms)+len(adopted.Removed) == 0 && err != nil {
				return err
			}
			for _, r := range adopted.Rooms {
				if r.Name == r.Was {
					a.Say("adopted %s", r.Name)
				} else {
					a.Stress("adopted %s as %s, since this project has a room of that name", r.Was, r.Name)
				}
			}
			for _, r := range adopted.Removed {
				a.Say("adopted the removed room %s", r.Name)
			}
			return errors.Join(err, a.Report(adopted))
		},
	}
	cmd.Flags().BoolVarP(&force, "force", "f", false, "take rooms that do not look like this project's")
	return cmd
}

// sayEarlierPaths names the vanished projects whose rooms this one could adopt.
func (a *app) sayEarlierPaths(place room.Place, roots []string) {
	for _, root := range roots {
		a.Say("%s", room.AdoptionAdvice(place.Place, root))
	}
}

func (a *app) earlierPaths(*cobra.Command) []string {
	place, err := a.quietHost().Locate()
	if err != nil {
		return nil
	}
	return place.EarlierPaths(context.Background())
}
