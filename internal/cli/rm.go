package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/agent-room/room/internal/room"
)

func rmCommand(a *app) *cobra.Command {
	var force, purge bool
	cmd := &cobra.Command{
		Use:   "rm [flags] [NAME...]",
		Short: "Remove a room",
		Long: `Remove a room. One that is running or has unapplied work is refused, with exit status 1.
What else only the room has is kept for 14 days, and room recover brings it back.`,
		Example: `  room rm
  room rm --force experiment
  room rm --removed main`,
		RunE: func(cmd *cobra.Command, args []string) error {
			names := roomArguments(a, cmd, args)
			if purge {
				return a.purgeRooms(cmd.Context(), names)
			}
			return a.removeRooms(cmd.Context(), names, force)
		},
	}
	cmd.Flags().BoolVarP(&force, "force", "f", false, "remove it even with unapplied work, and keep nothing")
	cmd.Flags().BoolVar(&purge, "removed", false, "delete for good what is kept of the removed rooms NAME, or of one NAME@NUMBER")
	return cmd
}

type rmReport struct {
	Removed []string `json:"removed"`
}

type roomsRemovedReport struct {
	rmReport
	Kept []*room.Kept `json:"kept"`
}

// removeRooms goes on after a room that it cannot remove.
func (a *app) removeRooms(ctx context.Context, names []string, force bool) error {
	result := roomsRemovedReport{rmReport{[]string{}}, []*room.Kept{}}
	var failed error
	for _, name := range names {
		kept, err := a.removeRoom(ctx, name, force)
		if err != nil {
			failed = errors.Join(failed, err)
			continue
		}
		result.Removed = append(result.Removed, name)
		if kept != nil {
			result.Kept = append(result.Kept, kept)
		}
	}
	return errors.Join(failed, a.Report(result))
}

func (a *app) removeRoom(ctx context.Context, name string, force bool) (*room.Kept, error) {
	place, err := a.place()
	if err != nil {
		return nil, err
	}
	place.Project.Writable = place.WritableByRooms(place.Rooms()) // one command can remove several
	r, err := place.Room(name)
	if err != nil {
		return nil, err
	}
	kept, err := r.Remove(ctx, force)
	switch {
	case err != nil:
		return nil, err
	case kept == nil:
		a.Say("removed %s", r.Name)
	default:
		a.about(r).Kept(kept)
	}
	return kept, nil
}

// purgeRooms deletes removed rooms for good, and goes on after one that it cannot delete.
func (a *app) purgeRooms(ctx context.Context, ids []string) error {
	result := roomsRemovedReport{rmReport{[]string{}}, []*room.Kept{}}
	place, err := a.place()
	if err != nil {
		return errors.Join(err, a.Report(result))
	}
	var failed error
	for _, id := range ids {
		purged, err := place.Removals().Purge(ctx, id)
		for _, gone := range purged {
			a.Say("deleted %s for good", gone)
		}
		result.Removed = append(result.Removed, purged...)
		failed = errors.Join(failed, err)
	}
	return errors.Join(failed, a.Report(result))
}
