//go:build !windows && !aswindows

package cli

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/agent-room/room/internal/room"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace"
)

func (a *app) apply() *cobra.Command {
	var options workspace.ApplyOptions
	var yes bool
	cmd := &cobra.Command{
		Use:   "apply [flags] [PATH...]",
		Short: "Take the room's changes into the project",
		Long: `Take the room's changes into the project. Its commits arrive as the same commits, on
your branch if that has not moved and otherwise on room/NAME. Edits of yours to other
parts of a file are kept. With paths, it takes only those files, uncommitted.

On a conflict nothing is applied, and the exit status is 1. So it is if your machine
would run one of the files unasked, unless you confirm or give --yes.`,
		Example: `  room apply
  room apply src/ README.md
  room apply --dry-run`,
		RunE: func(cmd *cobra.Command, paths []string) error {
			ctx, warned := cmd.Context(), false
			if !yes {
				options.Confirm = func(plan workspace.ApplyReport) bool {
					warned = true
					return a.confirm(ctx, plan)
				}
			}
			var result workspace.ApplyReport
			r, review, err := a.review(ctx, paths, func(w *workspace.Workspace, review *workspace.Review) (err error) {
				result, err = w.Apply(ctx, review, options)
				return err
			})
			if err != nil {
				return err
			}
			if err := report(a, os.Stdout, applyReport{
				diffReport{r.Name, review, orEmpty(result.CallOuts)}, result.Done, orEmpty(result.Conflicts),
				orEmpty(result.Merged), orEmpty(result.Unreviewed), orEmpty(result.Deliveries), result.Saved,
			}); err != nil {
				return err
			}
			switch {
			case len(result.Conflicts) > 0 && !options.KeepMine:
				sayConflicts(r, result.Conflicts)
				return exit(statusFinding)
			case !result.Done && !options.DryRun:
				return workspace.Findingf("nothing was applied; read %s, then confirm with %s, or name the paths that you want", r.Command("diff"), r.Command("apply", "--yes"))
			case !warned:
				a.sayRisks(result)
			}
			a.sayApplied(r, options, review, result)
			if len(paths) > 0 && review.Committed && len(review.Commits)+len(review.Problems) == 0 {
				a.say("the room's commits stay in it; %s with no paths takes them", r.Command("apply"))
			}
			if a.sayLeftOut(r, review); len(review.Problems) > 0 {
				return exit(statusFinding)
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "say what would happen, and change nothing")
	cmd.Flags().BoolVar(&options.KeepMine, "keep-mine", false, "in a conflict, keep the project's file and drop the room's")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "take files that your machine would run unasked, without a question")
	return cmd
}

type applyReport struct {
	diffReport
	Applied    bool                 `json:"applied"`
	Conflicts  []workspace.Skip     `json:"conflicts"`
	Merged     []string             `json:"merged"`
	Unreviewed []string             `json:"unreviewed"`
	Deliveries []workspace.Delivery `json:"branches"`
	Saved      string               `json:"saved,omitempty"`
}

func (a *app) sayRisks(plan workspace.ApplyReport) {
	if len(plan.Unreviewed) > 0 {
		a.stress("the room changed after your last diff, or that left these out: %s", text.List(plan.Unreviewed))
	}
	a.sayCallOuts(plan.CallOuts)
}

// confirm asks on a terminal. Without one, only call-outs stop an apply.
func (a *app) confirm(ctx context.Context, plan workspace.ApplyReport) bool {
	a.sayRisks(plan)
	if a.json || !isTerminal(os.Stdin) || !isTerminal(os.Stderr) {
		return len(plan.CallOuts) == 0
	}
	return agrees(ctx, "apply all the same?")
}

func sayConflicts(r *room.Room, conflicts []workspace.Skip) {
	for _, c := range conflicts {
		warn("conflict: %s: %s", c.Path, c.Reason)
	}
	warn("nothing was applied; the ways on:")
	warn("  take some files:                     %s PATH...", r.Command("apply"))
	warn("  take the rest, and keep your side:   %s", r.Command("apply", "--keep-mine"))
	warn("  merge with git, from a branch:       %s", r.Command("export", "--branch", "NAME"))
	warn("  compare by hand, in another folder:  %s", r.Command("export", "--worktree", "DIR"))
}

func (a *app) sayApplied(r *room.Room, options workspace.ApplyOptions, review *workspace.Review, result workspace.ApplyReport) {
	merged, kept, are := "merged", "kept yours", "now"
	if options.DryRun {
		merged, kept, are = "would merge", "would keep yours", "would be"
	}
	if len(result.Applied) > 0 {
		a.sayFiles(r, result.Applied, options.DryRun)
	} else if len(result.Deliveries) == 0 {
		a.say("nothing to apply")
	}
	if len(result.Merged) > 0 {
		a.say("%s with your edits: %s", merged, text.List(result.Merged))
	}
	a.saySkipped(kept, result.Conflicts)
	for _, d := range result.Deliveries {
		where := d.Branch
		if d.Submodule != "" {
			where += " of " + d.Submodule
		}
		if d.Reason == "" {
			a.say("%s %s on %s", text.Count(d.Count, "commit"), are, where)
		} else {
			a.stress("%s %s on %s, because %s; in your own files, the room's changes are uncommitted", text.Count(d.Count, "commit"), are, where, d.Reason)
		}
	}
	if len(result.Deliveries) > 0 && len(review.Unseen) > 0 {
		a.stress("the commits hold other versions of %s than the room's files and its diff; git log -p shows them", text.List(review.Unseen))
	}
	if result.Saved != "" {
		a.say("the uncommitted versions that this replaced are in %s", result.Saved)
	}
	if result.Follows {
		a.say("from its next start, the room follows the project again")
	}
}
