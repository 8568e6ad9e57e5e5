package cli

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/agent-room/room/internal/room"
	"github.com/agent-room/room/internal/text"
)

func (a *app) rm() *cobra.Command {
	var force, removed bool
	cmd := &cobra.Command{
		Use:   "rm [flags] [NAME...]",
		Short: "Remove a room",
		Long: `Remove a room. One that is running or has unapplied work is refused, with exit status 1.
What else only the room has is kept for 14 days, and room recover brings it back.`,
		Example: `  room rm
  room rm --force experiment
  room rm --removed main`,
		RunE: func(cmd *cobra.Command, names []string) error {
			if len(names) == 0 || cmd.Flags().Changed("name") {
				names = append(names, a.Name)
			}
			result := roomsRemovedReport{rmReport{[]string{}}, []*room.Kept{}}
			var failed error
			for _, a.Name = range names {
				if removed {
					failed = errors.Join(failed, a.purge(cmd.Context(), &result))
				} else {
					failed = errors.Join(failed, a.remove(cmd.Context(), force, &result))
				}
			}
			return errors.Join(failed, a.Report(result))
		},
	}
	cmd.Flags().BoolVarP(&force, "force", "f", false, "remove it even with unapplied work, and keep nothing")
	cmd.Flags().BoolVar(&removed, "removed", false, "delete for good what is kept of the removed rooms NAME, or of one NAME@NUMBER")
	return cmd
}

type rmReport struct {
	Removed []string `json:"removed"`
}

type roomsRemovedReport struct {
	rmReport
	Kept []*room.Kept `json:"kept"`
}

func (a *app) remove(ctx context.Context, force bool, result *roomsRemovedReport) error {
	r, err := a.room()
	if err != nil {
		return err
	}
	kept, err := r.Remove(ctx, force)
	if err != nil {
		return err
	}
	result.Removed = append(result.Removed, r.Name)
	if kept == nil {
		a.Say("removed %s", r.Name)
	} else {
		result.Kept = append(result.Kept, kept)
		a.sayKept(r, kept)
	}
	return nil
}

func (a *app) sayKept(r *room.Room, kept *room.Kept) {
	limit, until := text.Size(room.KeptBytes), localTime(kept.Expires)
	a.Say("removed %s; kept until %s (%s): %s; to have it back: %s", r.Name, until, text.Size(kept.Disk), strings.Join(kept.Holds, ", "), r.ProjectCommand("recover", r.Name))
	if kept.CutShort() {
		a.Stress("%s is kept only until %s, since removed rooms get %s in all; to free the space now: %s", r.Name, until, limit, r.ProjectCommand("rm", "--removed", kept.ID))
	}
	for _, m := range kept.Displaced {
		fate := "is kept only until " + localTime(m.Expires)
		if m.Expires.Before(time.Now()) {
			fate = "is now deleted"
		}
		a.Stress("removed rooms get %s in all, so %s of %s (%s) %s", limit, m.ID, m.Project, text.Size(m.Disk), fate)
	}
}

func (a *app) purge(ctx context.Context, result *roomsRemovedReport) error {
	place, err := a.place()
	if err != nil {
		return err
	}
	purged, err := place.Purge(ctx, a.Name)
	for _, id := range purged {
		a.Say("deleted %s for good", id)
	}
	result.Removed = append(result.Removed, purged...)
	return err
}
