package cli

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/agent-room/room/internal/cli/console"
	"github.com/agent-room/room/internal/room"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace/apply"
	"github.com/agent-room/room/internal/workspace/merge"
	"github.com/agent-room/room/internal/workspace/review"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
)

func (a *app) apply() *cobra.Command {
	options := apply.Options{WithoutReview: true} // a user who trusts the agent need not run diff first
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
		RunE: func(cmd *cobra.Command, paths []string) error { return a.runApply(cmd.Context(), paths, options) },
	}
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "say what would happen, and change nothing")
	cmd.Flags().BoolVar(&options.KeepMine, "keep-mine", false, "in a conflict, keep the project's file and drop the room's")
	cmd.Flags().BoolVarP(&options.AcceptRisks, "yes", "y", false, "confirm without a question, also files that your machine would run unasked")
	return cmd
}

func (a *app) runApply(ctx context.Context, paths []string, options apply.Options) error {
	r, err := a.room()
	if err != nil {
		return err
	}
	risksSaid := false
	options.Confirm = func(risks apply.Risks) bool {
		risksSaid = true
		return a.confirm(ctx, risks)
	}
	result, err := r.Apply(ctx, paths, options)
	if err != nil {
		return err
	}
	work := result.Work
	err = a.Report(applyReport{
		workReport: workReport{r.Name, work, orEmpty(result.CallOuts)},
		Applied:    result.Done,
		Outlook:    result.Outlook,
		Unreviewed: orEmpty(result.Unreviewed),
		Saved:      result.Saved,
	})
	switch {
	case err != nil:
		return err
	case len(result.Conflicts) > 0 && !options.KeepMine:
		sayConflicts(r, result.Conflicts)
		return console.ExitFinding
	case !result.Done && !options.DryRun:
		return store.Findingf("nothing was applied; read %s, then confirm with %s, or name the paths that you want", r.Command("diff"), r.Command("apply", "--yes"))
	case !risksSaid:
		a.sayRisks(result.Risks())
	}
	a.sayApplied(r, result, options.DryRun)
	if len(paths) > 0 && work.Committed && len(work.Commits)+len(work.Problems) == 0 {
		a.Say("the room's commits stay in it; %s with no paths takes them", r.Command("apply"))
	}
	a.sayLeftOut(r, work)
	if len(work.Problems) > 0 {
		return console.ExitFinding
	}
	return nil
}

type applyReport struct {
	workReport
	Applied bool `json:"applied"`
	apply.Outlook
	Unreviewed []string `json:"unreviewed"`
	Saved      string   `json:"saved,omitempty"`
}

func (a *app) sayRisks(risks apply.Risks) {
	if len(risks.Unreviewed) > 0 {
		a.Stress("the room changed after your last diff, or that left these out: %s", text.List(risks.Unreviewed))
	}
	for _, doubt := range risks.Doubts {
		a.Stress("%s", doubt)
	}
	a.sayCallOuts(risks.CallOuts)
}

// confirm names the risks of an apply, and asks whether to go on. With no terminal to ask at, it accepts work that
// has changed since the last diff, and refuses call-outs and doubts.
func (a *app) confirm(ctx context.Context, risks apply.Risks) bool {
	a.sayRisks(risks)
	if a.JSON || !console.IsTerminal(os.Stdin) || !console.IsTerminal(os.Stderr) {
		return len(risks.CallOuts)+len(risks.Doubts) == 0
	}
	return console.Agrees(ctx, "apply all the same?")
}

func sayConflicts(r *room.Room, conflicts []merge.Conflict) {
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

// sayDeliveries says which branches the commits are on. when is "now" after an apply, and "would be" before one.
func (a *app) sayDeliveries(deliveries []apply.Delivery, when string) {
	for _, d := range deliveries {
		where := d.Branch
		if d.Submodule != "" {
			where += " of " + d.Submodule
		}
		switch {
		case d.Count == 0:
			a.Say("the room's commits add nothing to %s", where)
		case d.Rebased:
			a.Say("%s %s on %s, rebased because that has moved", text.Count(d.Count, "commit"), when, where)
		default:
			a.Say("%s %s on %s", text.Count(d.Count, "commit"), when, where)
		}
		a.sayUnsigned(d.Unsigned)
	}
}

func (a *app) sayUnsigned(reason string) {
	if reason != "" {
		a.Stress("your git signs commits, and these could not be signed: %s; git rebase --gpg-sign --force-rebase signs them", reason)
	}
}

func (a *app) sayTakenIn(work review.Review) {
	if len(work.TakenIn) > 0 {
		a.Stress("the room's commits take in uncommitted files of yours: %s", text.List(work.TakenIn))
	}
}

func (a *app) sayApplied(r *room.Room, result room.Applied, dryRun bool) {
	work := result.Work
	merged, kept, when := "merged", "kept yours", "now"
	if dryRun {
		merged, kept, when = "would merge", "would keep yours", "would be"
	}
	if len(result.Applied) > 0 {
		a.sayFiles(r, result.Applied, dryRun)
	} else if len(result.Deliveries) == 0 {
		a.Say("nothing to apply")
	}
	if len(result.Merged) > 0 {
		a.Say("%s with your edits: %s", merged, text.List(result.Merged))
	}
	var skipped []scan.Skip
	for _, conflict := range result.Conflicts {
		skipped = append(skipped, scan.Skip(conflict))
	}
	a.saySkipped(kept, skipped)
	a.sayDeliveries(result.Deliveries, when)
	a.sayTakenIn(work)
	if len(result.Deliveries) > 0 && len(work.Unseen) > 0 {
		a.Stress("the commits hold other versions of %s than the room's files and its diff; git log -p shows them", text.List(work.Unseen))
	}
	if result.Saved != "" {
		a.Say("the uncommitted versions that this replaced are in %s", result.Saved)
	}
	if result.Follows {
		a.Say("from its next start, the room follows the project again")
	}
}
