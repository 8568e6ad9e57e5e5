package cli

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace"
)

func (a *app) apply() *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "apply [flags] [PATH...]",
		Short: "Take the room's changes into the project",
		Long: `Take the room's changes into the project, as uncommitted edits. If you have changed
one of the same files meanwhile, nothing is applied and the exit status is 1.`,
		Example: `  room apply
  room apply src/ README.md
  room apply --dry-run`,
		RunE: func(cmd *cobra.Command, paths []string) error {
			ctx := cmd.Context()
			var conflicts []workspace.Skip
			r, changes, err := a.review(ctx, paths, func(w *workspace.Workspace, changes []workspace.Change) (err error) {
				if dryRun {
					conflicts = w.Conflicts(ctx, changes)
				} else {
					conflicts, err = w.Apply(ctx, changes)
				}
				return err
			})
			if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
				err = fmt.Errorf("%w; free some space, and run room apply again", err)
			}
			if err != nil {
				return err
			}
			if err := report(a, os.Stdout, applyReport{r.Name, !dryRun && len(conflicts) == 0, changes, orEmpty(conflicts)}); err != nil {
				return err
			}
			if len(conflicts) > 0 {
				for _, c := range conflicts {
					warn("conflict: %s: %s", c.Path, c.Reason)
				}
				warn("nothing was applied; take the other files with %s PATH..., and merge these by hand from %s", r.Command("apply"), r.Tree())
				return exit(statusFinding)
			}
			var names []string
			for _, c := range changes.Files {
				names = append(names, c.Path)
			}
			switch {
			case len(names) == 0:
				a.say("nothing to apply")
			case dryRun:
				a.say("would apply %s: %s", text.Count(len(names), "file"), text.List(names))
			default:
				a.say("applied %s: %s", text.Count(len(names), "file"), text.List(names))
			}
			a.sayLeftOut(r, changes)
			return nil
		},
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "check for conflicts, and change nothing")
	return cmd
}

type applyReport struct {
	Room    string `json:"room"`
	Applied bool   `json:"applied"`
	workspace.Changes
	Conflicts []workspace.Skip `json:"conflicts"`
}
