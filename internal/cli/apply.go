package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace"
)

func (a *app) apply() *cobra.Command {
	var options workspace.ApplyOptions
	cmd := &cobra.Command{
		Use:   "apply [flags] [PATH...]",
		Short: "Take the room's changes into the project",
		Long: `Take the room's changes into the project, as uncommitted edits. If you have changed
one of the same files meanwhile, nothing is applied and the exit status is 1.`,
		Example: `  room apply
  room apply src/ README.md
  room apply --dry-run`,
		RunE: func(cmd *cobra.Command, paths []string) error {
			var result workspace.ApplyReport
			r, changes, err := a.review(cmd.Context(), paths, func(w *workspace.Workspace, changes workspace.Changes) (err error) {
				result, err = w.Apply(cmd.Context(), changes, options)
				return err
			})
			if err != nil {
				return err
			}
			blocked := len(result.Conflicts) > 0 && !options.KeepMine
			if err := report(a, os.Stdout, applyReport{r.Name, !options.DryRun && !blocked, changes, orEmpty(result.Conflicts), result.Saved}); err != nil {
				return err
			}
			if blocked {
				for _, c := range result.Conflicts {
					warn("conflict: %s: %s", c.Path, c.Reason)
				}
				warn("nothing was applied; merge what you want of these by hand from %s, then take the rest with %s", r.Command("diff"), r.Command("apply", "--keep-mine"))
				return exit(statusFinding)
			}
			a.sayApplied(options, result)
			a.sayLeftOut(r, changes)
			return nil
		},
	}
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "check for conflicts, and change nothing")
	cmd.Flags().BoolVar(&options.KeepMine, "keep-mine", false, "in a conflict, keep the project's file and drop the room's")
	return cmd
}

type applyReport struct {
	Room    string `json:"room"`
	Applied bool   `json:"applied"`
	workspace.Changes
	Conflicts []workspace.Skip `json:"conflicts"`
	Saved     string           `json:"saved,omitempty"`
}

func (a *app) sayApplied(options workspace.ApplyOptions, result workspace.ApplyReport) {
	var names []string
	for _, c := range result.Applied {
		names = append(names, c.Path)
	}
	applied, kept := "applied", "kept yours"
	if options.DryRun {
		applied, kept = "would apply", "would keep yours"
	}
	if len(names) == 0 {
		a.say("nothing to apply")
	} else {
		a.say("%s %s: %s", applied, text.Count(len(names), "file"), text.List(names))
	}
	a.saySkipped(kept, result.Conflicts)
	if result.Saved != "" {
		a.say("the uncommitted versions that this replaced are in %s", result.Saved)
	}
}
