package cli

import (
	"github.com/spf13/cobra"

	"github.com/agent-room/room/internal/cli/console"
	"github.com/agent-room/room/internal/cli/portable"
	"github.com/agent-room/room/internal/room"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace/merge"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/syncer"
)

func (a *app) sync() *cobra.Command {
	return &cobra.Command{
		Use:   "sync [flags]",
		Short: "Bring the room up to the project, with its work on top",
		Long: `Bring the project's commits and files into the room, and replay the room's work on
them. A start does the same if it can; sync does it on any branch, and while the room
is running.

A conflict is left in the room as git leaves one, for you or the agent to resolve there,
and the exit status is 1. The project is not touched.`,
		Example: `  room sync
  room run claude -p "resolve the conflicts"`,
		Args: portable.Arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			r, err := a.room()
			if err != nil {
				return err
			}
			result, err := r.Sync(cmd.Context())
			if err != nil {
				return err
			}
			synced := result.Stayed == "" && len(result.Conflicts) == 0
			if err := a.Report(syncReport{r.Name, synced, orEmpty(result.Conflicts), result.Stayed, orEmpty(result.Skipped)}); err != nil {
				return err
			}
			a.saySynced(r, result)
			if !synced {
				return console.ExitFinding
			}
			return nil
		},
	}
}

type syncReport struct {
	Room      string           `json:"room"`
	Synced    bool             `json:"synced"`
	Conflicts []merge.Conflict `json:"conflicts"`
	Stayed    string           `json:"stayed,omitempty"`
	Skipped   []scan.Skip      `json:"skipped"`
}

func (a *app) saySynced(r *room.Room, result syncer.Report) {
	a.saySkipped("not copied into the room", result.Skipped)
	for _, remark := range result.Remarks {
		a.Say("%s", remark)
	}
	for _, c := range result.Conflicts {
		a.Stress("conflict: %s: %s", c.Path, c.Reason)
	}
	switch conflicted := len(result.Conflicts) > 0; {
	case conflicted && r.Mode().Traits().InPlace:
		a.Stress("the room follows the project, whose files it shares; its commits are on a branch there, to cherry-pick in %s", r.Command("run"))
	case conflicted && result.Stayed != "":
		a.Stress("the room is now in the middle of a rebase; in %s, resolve the conflict, git add the files and git rebase --continue", r.Command("run"))
	case conflicted:
		a.Stress("the room is up to date, with conflicts in its files; resolve them in %s, and then %s", r.Command("run"), r.Command("apply"))
	case result.Stayed != "":
		a.Stress("nothing was synced: %s", result.Stayed)
	case len(result.BothChanged) > 0:
		a.Stress("the room is up to date, but keeps its own %s", text.List(result.BothChanged))
	default:
		a.Say("the room is up to date")
	}
}
