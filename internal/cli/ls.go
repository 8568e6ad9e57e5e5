//go:build !windows && !aswindows

package cli

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/agent-room/room/internal/room"
	"github.com/agent-room/room/internal/text"
)

func (a *app) ls() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   "ls [flags]",
		Short: "List the project's rooms",
		Example: `  room ls
  room ls --all --json`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("room ls takes no argument, and got %q; name a project with -C DIR", args[0])
			}
			rooms, err := a.list(cmd.Context(), all)
			if err != nil {
				return err
			}
			if a.json || len(rooms) == 0 {
				a.say("no rooms; room run makes one")
				return report(a, os.Stdout, lsReport{rooms})
			}
			table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
			fmt.Fprintln(table, "NAME\tSTATE\tCHANGES\tWORKSPACE\tSNAPSHOTS\tDISK\tCREATED\tPROJECT")
			for _, e := range rooms {
				changes := strconv.Itoa(e.Changes)
				if e.Committed {
					changes += "+commits"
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
	return cmd
}

type lsReport struct {
	Rooms []room.Entry `json:"rooms"`
}

func (a *app) list(ctx context.Context, all bool) ([]room.Entry, error) {
	if all {
		return room.ListAll(ctx)
	}
	place, err := room.Locate(a.dir)
	if err != nil {
		return nil, err
	}
	return place.List(ctx)
}
