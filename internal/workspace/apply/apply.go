// Package apply writes a room's reviewed work into the project, and takes it back out.
//
// [Run] plans one [merge.Step] for each changed file, and one landing for each repository in which the room has
// commits: the rebase of those commits onto what the project has checked out. [Preview] stops after the plan, and
// [Undo] reverses the last apply.
//
// Every write goes through a [Writer], which holds the project's lock. Two records make a kill at any moment safe. The
// [IntentRecord] lists the temporary files and git locks that may be left behind. The [store.ApplyRecord] lists the
// planned steps before the first is taken, and is then cut down to those that happened, which become the room's base.
package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/merge"
	"github.com/agent-room/room/internal/workspace/review"
	"github.com/agent-room/room/internal/workspace/store"
)

// Options change what Apply does. With the zero value it applies only what a diff has shown, and nothing at all
// if the work has a conflict or one of the report's Risks.
type Options struct {
	// DryRun fills in the report and writes nothing to the project.
	DryRun bool
	// KeepMine settles each conflict for the project. The room's version goes at its next start.
	KeepMine bool
	// WithoutReview lets the work of a room that has never had a diff count as reviewed.
	WithoutReview bool
	// AcceptRisks applies the work whatever its Risks are.
	AcceptRisks bool
	// Confirm, if set, is asked whether to apply work whose Risks have not been accepted. What it is told of is what
	// is written, even if the room changes meanwhile.
	Confirm func(Risks) bool
	// Pick, if set, chooses what is taken of the work, or in what shape. Package pick has the ways to.
	Pick Picker
}

// A Picker edits a review and its steps before they are planned, so every check of an apply holds for what it chooses.
// The steps have the room's files as they were stored, out of its reach.
type Picker interface {
	Pick(ctx context.Context, w *store.Workspace, r *review.Review, steps []*merge.Step) (Picked, error)
}

// Picked is what a Picker has chosen.
type Picked struct {
	Steps  []*merge.Step
	Doubts []string        // as in Outlook
	Shown  map[string]bool // the paths whose steps the user has just read, so that they count as reviewed

	inRoom map[string]content.Digest // the room's version of each file, of which a step may write only a part
}

// pick runs the options' Picker. With none, it chooses all.
func (o Options) pick(ctx context.Context, w *store.Workspace, r *review.Review, steps []*merge.Step) (Picked, error) {
	if o.Pick == nil {
		return Picked{Steps: steps}, nil
	}
	inRoom := map[string]content.Digest{}
	for _, s := range steps {
		inRoom[s.Path] = s.To
	}
	picked, err := o.Pick.Pick(ctx, w, r, steps)
	picked.inRoom = inRoom
	return picked, err
}

// Risks are the reasons why an apply takes a confirmation.
type Risks struct {
	CallOuts   []review.CallOut // the files that the user's machine would run unasked
	Doubts     []string         // as in Outlook
	Unreviewed []string         // what is not as the last diff showed it
}

// Grave reports whether there is a call-out or a doubt, which only the user can accept.
func (r Risks) Grave() bool { return len(r.CallOuts)+len(r.Doubts) > 0 }

func (r Risks) any() bool { return len(r.CallOuts)+len(r.Doubts)+len(r.Unreviewed) > 0 }

// A Report says what Run did, or in a dry run would do.
type Report struct {
	Outlook
	Done       bool
	Applied    []changes.Change
	CallOuts   []review.CallOut
	Unreviewed []string // what is not as the last diff showed it
	Saved      string   // where the user's uncommitted versions of replaced files are, if there were any
	Follows    bool     // the room was pinned to a commit, and from now on follows the project
}

// Risks gives the reasons why the apply takes a confirmation.
func (r Report) Risks() Risks {
	return Risks{CallOuts: r.CallOuts, Doubts: r.Doubts, Unreviewed: r.Unreviewed}
}

func (r Report) blockedByConflicts(options Options) bool {
	return len(r.Conflicts) > 0 && !options.KeepMine
}

// An Accepter is a Mode whose changes are in the project already, so that an apply writes no file.
type Accepter interface {
	// PlanAccept fills in the steps with what undo needs to take them back.
	PlanAccept(ctx context.Context, r *review.Review, steps []*merge.Step) error
	// NoteAccepted is called when an apply has succeeded, before the manifest is written.
	NoteAccepted()
}

// Run brings the changes and commits under review into the project, and makes them the room's base. If there is a
// conflict or a risk that is not accepted, it changes nothing and the report is not Done. Run first copies the room's
// files out of the room's reach, so that what it checks and asks about is what it writes.
func Run(ctx context.Context, w *store.Workspace, r *review.Review, options Options) (report Report, err error) {
	errorPrefix := "nothing was applied: "
	retry := "apply"
	if options.Pick != nil { // a plain apply would take more
		retry = ""
	}
	defer func() {
		if err != nil {
			err = store.WithRetryAdvice(w, retry, fmt.Errorf("%s%w", errorPrefix, err))
		}
	}()
	// Damaged apply records must stop Run before it writes anything that only those records could close.
	if _, err := w.ReadApplies(); err != nil {
		return report, err
	}
	if err := refuseRebasing(w); err != nil {
		return report, err
	}
	steps, err := review.StoreChanges(ctx, w, r)
	if err != nil {
		return report, err
	}
	picked, err := options.pick(ctx, w, r, steps)
	if err != nil {
		return report, err
	}
	writer, err := LockProject(w)
	if err != nil {
		return report, err
	}
	defer func() { err = errors.Join(err, writer.Finish(ctx)) }()

	steps, landings, err := planApply(ctx, w, r, picked, options, &report)
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		return report, err
	}
	if options.DryRun || report.blockedByConflicts(options) {
		return report, nil
	}
	hasWork := len(report.Applied)+len(landings) > 0
	if hasWork && report.Risks().any() && !options.AcceptRisks {
		if confirmed, err := writer.confirm(options.Confirm, report.Risks()); err != nil || !confirmed {
			return report, err
		}
	}
	moves, err := finishLandings(ctx, w, r, landings, options, &report)
	if err != nil {
		return report, err
	}
	writes, err := writer.prepare(ctx, r, steps, moves, &report)
	if err != nil {
		return report, err
	}

	// The project changes from here on. The rest is quick, so an interrupt does not stop it.
	ctx = context.WithoutCancel(ctx)
	errorPrefix = ""
	if err := writer.commit(ctx, writes, moves); err != nil {
		return report, err
	}
	report.Done = true
	report.Follows = w.From != "" && r.IsWhole()
	return report, noteDone(w, r)
}

// confirm asks whether to go on despite the risks; with nobody to ask, the answer is no. The project is unlocked
// meanwhile so that other rooms need not wait, which is safe because each step checks its file again.
func (w *Writer) confirm(ask func(Risks) bool, risks Risks) (confirmed bool, err error) {
	if ask == nil {
		return false, nil
	}
	w.lock.Close()
	confirmed = ask(risks)
	w.lock, err = w.Host.Lock()
	return confirmed, err
}

// prepare does all of an apply that leaves the project's files and refs as they are: it stages the new files, saves
// the old ones, sends the git objects and begins the apply record. It returns the steps that write a file.
func (w *Writer) prepare(ctx context.Context, r *review.Review, steps []*merge.Step, moves []store.RefMove, report *Report) (writes []*merge.Step, err error) {
	if !w.Traits.EditsProject { // changes that were made in place are in the project already
		writes = store.WithoutIdle(steps)
	}
	if err := w.StageAll(ctx, writes); err != nil {
		return nil, err
	}
	if report.Saved, err = saveReplaced(ctx, w.Workspace, writes); err != nil {
		return nil, err
	}
	if err := w.SendHistories(ctx, r.Histories, moves); err != nil {
		return nil, err
	}
	noteHandedOver(w.Workspace, steps)
	if len(report.Applied)+len(report.Conflicts)+len(moves) > 0 {
		return writes, w.beginRecord(ctx, steps, moves)
	}
	// Undo would have nothing to take back, so the base advances without a record.
	for _, s := range steps {
		w.SetBase(s.Path, s.New)
	}
	return writes, nil
}

// commit puts the staged files in place, and then moves the refs.
func (w *Writer) commit(ctx context.Context, writes []*merge.Step, moves []store.RefMove) error {
	goneFromRoom := func(dir string) bool {
		info, _ := w.View().Stat(dir)
		return !info.Mode.IsDir()
	}
	if err := w.writeAll(writes, goneFromRoom); err != nil {
		return err
	}
	for _, m := range moves {
		if err := w.MoveRef(ctx, m, "room apply"); err != nil {
			return fmt.Errorf("the files are applied, and the commits are not: %w", err)
		}
	}
	return nil
}

// noteDone updates the manifest and the review notes after an apply has succeeded.
func noteDone(w *store.Workspace, r *review.Review) error {
	if m, ok := w.Mode.(Accepter); ok {
		m.NoteAccepted()
	}
	maps.DeleteFunc(w.Unresolved, func(name string, _ content.Digest) bool { return r.Covers(name) })
	if r.IsWhole() {
		w.From = ""
	}
	return errors.Join(w.Checkpoint(), review.NoteApplied(w, r)) // the work is applied, so each record is worth having
}

// planApply plans the steps and the landings, and describes them in the report. It changes nothing in the project.
func planApply(ctx context.Context, w *store.Workspace, r *review.Review, picked Picked, options Options, report *Report) (_ []*merge.Step, landings []*landing, err error) {
	steps := picked.Steps
	var conflicts []merge.Conflict
	if m, ok := w.Mode.(Accepter); ok {
		err = m.PlanAccept(ctx, r, steps)
	} else {
		steps, conflicts, err = merge.PlanChanges(ctx, w, steps, false)
	}
	if err != nil {
		return nil, nil, err
	}
	landings, err = planLandings(ctx, w, r, landingOptions{keepMine: options.KeepMine, filter: !options.DryRun})
	if err != nil {
		return nil, nil, err
	}
	report.Outlook, err = newOutlook(ctx, w, r, steps, conflicts, landings)
	report.Doubts = append(report.Doubts, picked.Doubts...)
	if err != nil || report.blockedByConflicts(options) {
		return nil, nil, err
	}
	links := map[string]string{}
	stored := map[string]content.Digest{}
	for _, s := range steps {
		stored[s.Path] = s.New.Base
		if s.Idle() {
			continue
		}
		report.Applied = append(report.Applied, s.Change)
		if s.After.Kind == content.Link {
			target, err := w.State.ReadFile(store.ContentPath(s.After), content.MaxChangeSize)
			if err != nil {
				return nil, nil, err
			}
			links[s.Path] = string(target)
		}
	}
	slices.SortFunc(report.Applied, func(a, b changes.Change) int { return strings.Compare(a.Path, b.Path) })
	if report.CallOuts, err = review.CallOutsOf(ctx, w, report.Applied, links, steps, r.Histories); err != nil {
		return nil, nil, err
	}
	maps.Copy(stored, picked.inRoom)
	if report.Unreviewed, err = review.Unreviewed(w, r, stored, options.WithoutReview); err != nil {
		return nil, nil, err
	}
	report.Unreviewed = slices.DeleteFunc(report.Unreviewed, func(name string) bool { return picked.Shown[name] })
	return steps, landings, refuseLockedRefs(w, refMovesOf(landings))
}
