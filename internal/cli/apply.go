package cli

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/agent-room/room/internal/cli/console"
	"github.com/agent-room/room/internal/room"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace"
)

func (a *app) apply() *cobra.Command {
	options := workspace.ApplyOptions{WithoutReview: true}
	cmd := &cobra.Command{
		Use:   "apply [flags] [PATH...]",
		Short: "Take the room's changes into the project",
		Long: `Take the room's changes into the project. Its commits arrive on your branch, rebased if
that has moved, and filtered and signed as your git would. Edits of yours to other parts
of a file are kept. With paths, it takes only those files, uncommitted.

On a conflict nothing is applied, and the exit status is 1. So it is, unless you confirm
or give --yes, if your machine would run one of the files unasked, if conflict markers
are left, or if the work was made for another branch.`,
		Example: `  room apply
  room apply src/ README.md
  room apply --dry-run`,
		RunE: func(cmd *cobra.Command, paths []string) error {
			ctx, warned := cmd.Context(), false
			options.Confirm = func(risks workspace.Risks) bool {
				warned = true
				return a.confirm(ctx, risks)
			}
			var result workspace.ApplyReport
			r, review, err := a.review(ctx, paths, func(w *workspace.Workspace, review *workspace.Review) (err error) {
				result, err = w.Apply(ctx, review, options)
				return err
			})
			if err != nil {
				return err
			}
			if err := a.Report(applyReport{
				diffReport{r.Name, review, orEmpty(result.CallOuts)}, result.Done, result.Outlook, orEmpty(result.Unreviewed), result.Saved,
			}); err != nil {
				return err
			}
			switch {
			case len(result.Conflicts) > 0 && !options.KeepMine:
				sayConflicts(r, result.Conflicts)
				return console.ExitFinding
			case !result.Done && !options.DryRun:
				return workspace.Findingf("nothing was applied; read %s, then confirm with %s, or name the paths that you want", r.Command("diff"), r.Command("apply", "--yes"))
			case !warned:
				a.sayRisks(result.Risks())
			}
			a.sayApplied(r, options, review, result)
			if len(paths) > 0 && review.Committed && len(review.Commits)+len(review.Problems) == 0 {
				a.Say("the room's commits stay in it; %s with no paths takes them", r.Command("apply"))
			}
			if a.sayLeftOut(r, review); len(review.Problems) > 0 {
				return console.ExitFinding
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "say what would happen, and change nothing")
	cmd.Flags().BoolVar(&options.KeepMine, "keep-mine", false, "in a conflict, keep the project's file and drop the room's")
	cmd.Flags().BoolVarP(&options.AcceptRisks, "yes", "y", false, "confirm without a question, also files that your machine would run unasked")
	return cmd
}

type applyReport struct {
	diffReport
	Applied bool `json:"applied"`
	workspace.Outlook
	Unreviewed []string `json:"unreviewed"`
	Saved      string   `json:"saved,omitempty"`
}

func (a *app) sayRisks(risks workspace.Risks) {
	if len(risks.Unreviewed) > 0 {
		a.Stress("the room changed after your last diff, or that left these out: %s", text.List(risks.Unreviewed))
	}
	for _, doubt := range risks.Doubts {
		a.Stress("%s", doubt)
	}
	a.sayCallOuts(risks.CallOuts)
}

// confirm asks on a terminal. Without one, only call-outs and doubts stop an apply.
func (a *app) confirm(ctx context.Context, risks workspace.Risks) bool {
	a.sayRisks(risks)
	if a.JSON || !console.IsTerminal(os.Stdin) || !console.IsTerminal(os.Stderr) {
		return len(risks.CallOuts)+len(risks.Doubts) == 0
	}
	return console.Agrees(ctx, "apply all the same?")
}

func sayConflicts(r *room.Room, conflicts []workspace.Skip) {
	for _, c := range conflicts {
		console.Warn("conflict: %s: %s", c.Path, c.Reason)
	}
	console.Warn("nothing was applied; the ways on:")
	if !r.Mode().Traits().InPlace {
		console.Warn("  resolve it in the room:              %s", r.Command("sync"))
	}
	console.Warn("  take some files:                     %s PATH...", r.Command("apply"))
	console.Warn("  take the rest, and keep your side:   %s", r.Command("apply", "--keep-mine"))
	console.Warn("  merge with git, from a branch:       %s", r.Command("export", "--branch", "NAME"))
	console.Warn("  compare by hand, in another folder:  %s", r.Command("export", "--worktree", "DIR"))
}

// sayDeliveries says where commits have gone, or with are as "would be", where they would.
func (a *app) sayDeliveries(deliveries []workspace.Delivery, are string) {
	for _, d := range deliveries {
		where := d.Branch
		if d.Submodule != "" {
			where += " of " + d.Submodule
		}
		switch {
		case d.Count == 0:
			a.Say("the room's commits add nothing to %s", where)
		case d.Rebased:
			a.Say("%s %s on %s, rebased because that has moved", text.Count(d.Count, "commit"), are, where)
		default:
			a.Say("%s %s on %s", text.Count(d.Count, "commit"), are, where)
		}
		a.sayUnsigned(d.Unsigned)
	}
}

func (a *app) sayUnsigned(reason string) {
	if reason != "" {
		a.Stress("your git signs commits, and these could not be signed: %s; git rebase --gpg-sign --force-rebase signs them", reason)
	}
}

func (a *app) sayTakenIn(review *workspace.Review) {
	if len(review.TakenIn) > 0 {
		a.Stress("the room's commits take in uncommitted files of yours: %s", text.List(review.TakenIn))
	}
}

func (a *app) sayApplied(r *room.Room, options workspace.ApplyOptions, review *workspace.Review, result workspace.ApplyReport) {
	merged, kept, are := "merged", "kept yours", "now"
	if options.DryRun {
		merged, kept, are = "would merge", "would keep yours", "would be"
	}
	if len(result.Applied) > 0 {
		a.sayFiles(r, result.Applied, options.DryRun)
	} else if len(result.Deliveries) == 0 {
		a.Say("nothing to apply")
	}
	if len(result.Merged) > 0 {
		a.Say("%s with your edits: %s", merged, text.List(result.Merged))
	}
	a.saySkipped(kept, result.Conflicts)
	a.sayDeliveries(result.Deliveries, are)
	a.sayTakenIn(review)
	if len(result.Deliveries) > 0 && len(review.Unseen) > 0 {
		a.Stress("the commits hold other versions of %s than the room's files and its diff; git log -p shows them", text.List(review.Unseen))
	}
	if result.Saved != "" {
		a.Say("the uncommitted versions that this replaced are in %s", result.Saved)
	}
	if result.Follows {
		a.Say("from its next start, the room follows the project again")
	}
}
