//go:build !windows && !aswindows

package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/agent-room/room/internal/room"
	"github.com/agent-room/room/internal/text"
)

func (a *app) ls() *cobra.Command {
	var all, removed bool
	cmd := &cobra.Command{
		Use:   "ls [flags]",
		Short: "List the project's rooms",
		Example: `  room ls
  room ls --all --json
  room ls --removed`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("room ls takes no argument, and got %q; name a project with -C DIR", args[0])
			}
			if removed {
				return a.listRemoved(cmd.Context(), all)
			}
			found, err := a.list(cmd.Context(), all)
			if err != nil {
				return err
			}
			rooms := found.Rooms
			if a.json || len(rooms) == 0 {
				a.say("no rooms; room run makes one")
				return report(a, os.Stdout, found)
			}
			table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
			fmt.Fprintln(table, "NAME\tSTATE\tCHANGES\tWORKSPACE\tSNAPSHOTS\tDISK\tCREATED\tPROJECT")
			for _, e := range rooms {
				changes := strconv.Itoa(e.Changes)
				if e.Committed {
					changes += "+commits"
				}
				if e.WorkTrees > 0 {
					changes += "+worktrees"
				}
				if e.Problem != "" {
					changes = "?"
					a.say("%s: %s", e.Name, e.Problem)
				}
				fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%d\t%s\t%s\t%s\n", text.Line(e.Name), e.State, changes,
					text.Line(string(e.Workspace)), e.Snapshots, text.Size(e.Disk), e.Created.Local().Format(timeLayout), text.Line(e.Project))
			}
			return table.Flush()
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "list the rooms of every project")
	cmd.Flags().BoolVar(&removed, "removed", false, "list the removed rooms that can be recovered")
	return cmd
}

type lsReport struct {
	Rooms     []room.Entry `json:"rooms"`
	Adoptable []string     `json:"adoptable,omitempty"` // the paths of vanished projects whose rooms look like this one's
}

func (a *app) list(ctx context.Context, all bool) (found lsReport, err error) {
	if all {
		found.Rooms, err = room.ListAll(ctx)
		return found, err
	}
	place, err := room.Locate(a.dir)
	if err != nil {
		return found, err
	}
	place.ExpireRemovals()
	found.Adoptable = place.EarlierPaths(ctx)
	a.sayEarlierPaths(place, found.Adoptable)
	found.Rooms, err = place.List(ctx)
	return found, err
}

func (a *app) removals(ctx context.Context, all bool) ([]room.Removal, error) {
	if all {
		return room.AllRemovals()
	}
	place, err := room.Locate(a.dir)
	if err != nil {
		return nil, err
	}
	place.ExpireRemovals()
	a.sayEarlierPaths(place, place.EarlierPaths(ctx))
	return place.Removals(), nil
}

type removedReport struct {
	Removed []room.Removal `json:"removed"`
}

func (a *app) listRemoved(ctx context.Context, all bool) error {
	removals, err := a.removals(ctx, all)
	if err != nil {
		return err
	}
	if a.json || len(removals) == 0 {
		a.say("no removed rooms are kept")
		return report(a, os.Stdout, removedReport{removals})
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tREMOVED\tKEPT UNTIL\tDISK\tPROJECT\tHOLDS")
	for _, m := range removals {
		holds := cmp.Or(m.Problem, strings.Join(m.Holds, ", "))
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", text.Line(m.ID), m.Removed.Local().Format(timeLayout), m.Expires.Local().Format(timeLayout),
			text.Size(m.Disk), text.Line(m.Project), text.Line(holds))
	}
	return table.Flush()
}
