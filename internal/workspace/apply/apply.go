package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/agent-room/room/internal/parallel"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/merge"
	"github.com/agent-room/room/internal/workspace/review"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// Options change what Apply does. With the zero value it applies only what a diff has shown, and nothing at all
// if the work has a conflict or one of the report's Risks.
type Options struct {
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
}

// Risks are the reasons why an apply takes a confirmation.
type Risks struct {
	CallOuts   []review.CallOut // the files that the user's machine would run unasked
	Doubts     []string         // as in Outlook
	Unreviewed []string         // what is not as the last diff showed it
}

func (r Risks) any() bool { return len(r.CallOuts)+len(r.Doubts)+len(r.Unreviewed) > 0 }

// An Report says what Apply did, or in a dry run would do.
type Report struct {
	Outlook
	Done       bool
	Applied    []changes.Change
	CallOuts   []review.CallOut
	Unreviewed []string // what is not as the last diff showed it
	Saved      string   // where the user's uncommitted versions of replaced files are, if there were any
	Follows    bool     // the room has stopped staying at a commit
}

// Risks gives the reasons why the apply takes a confirmation.
func (r Report) Risks() Risks { return Risks{r.CallOuts, r.Doubts, r.Unreviewed} }

// An Accepter is a Mode whose changes are in the project already, so that an apply writes no file.
type Accepter interface {
	// PlanAccept fills in the steps with what undo needs to take them back.
	PlanAccept(ctx context.Context, r *review.Review, steps []*merge.Step) error
	// NoteAccepted is called when an apply has succeeded, before the manifest is written.
	NoteAccepted()
}

// Run brings the changes and commits under review into the project, and they become the base. If any
// conflicts, or risks are not accepted, it changes nothing and the report is not Done. It first copies the room's files out of the room's reach, so what it
// checks and asks about is what it writes.
func Run(ctx context.Context, w *store.Workspace, r *review.Review, options Options) (report Report, err error) {
	outcome := "nothing was applied: "
	defer func() {
		if err != nil {
			err = store.WithRetryAdvice(w, "apply", fmt.Errorf("%s%w", outcome, err))
		}
	}()
	if _, err := w.ReadApplies(); err != nil { // before anything is written that only those records could close
		return report, err
	}
	if err := refuseRebasing(w); err != nil {
		return report, err
	}
	steps, err := review.StoreChanges(ctx, w, r)
	if err != nil {
		return report, err
	}
	turn, err := LockProject(w)
	if err != nil {
		return report, err
	}
	defer func() { err = errors.Join(err, turn.Finish(ctx)) }()
	steps, landings, err := planApply(ctx, w, r, steps, options, &report)
	if err = cmp.Or(context.Cause(ctx), err); err != nil || options.DryRun || len(report.Conflicts) > 0 && !options.KeepMine {
		return report, err
	}
	if !options.AcceptRisks && report.Risks().any() && len(report.Applied)+len(landings) > 0 {
		if options.Confirm == nil {
			return report, nil
		}
		turn.lock.Close() // other rooms need not wait for the answer, since each step checks again
		confirmed := options.Confirm(report.Risks())
		if turn.lock, err = w.Host.Lock(); err != nil || !confirmed {
			return report, err
		}
	}
	moves, err := finishLandings(ctx, w, r, landings, options, &report)
	if err != nil {
		return report, err
	}
	writes := store.WithoutIdle(steps)
	// Changes that were made in place are in the project already.
	if w.Traits.InPlace {
		writes = nil
	}
	if err := turn.StageAll(ctx, writes); err != nil {
		return report, err
	}
	if report.Saved, err = saveReplaced(ctx, w, writes); err != nil {
		return report, err
	}
	if err := turn.SendHistories(ctx, r.Histories, moves); err != nil {
		return report, err
	}
	noteHandedOver(w, steps)
	if len(report.Applied)+len(report.Conflicts)+len(moves) > 0 {
		if err := turn.openApplication(ctx, steps, moves); err != nil {
			return report, err
		}
	} else { // there is nothing that undo could take back
		for _, s := range steps {
			w.SetBase(s.Path, s.New)
		}
	}
	ctx, outcome = context.WithoutCancel(ctx), "" // the rest is quick, and best finished
	if err := turn.writeAll(writes, func(dir string) bool {
		info, _ := w.View().Stat(dir)
		return !info.Mode.IsDir()
	}); err != nil {
		return report, err
	}
	for _, m := range moves {
		if err := turn.MoveRef(ctx, m, "room apply"); err != nil {
			return report, fmt.Errorf("the files are applied, and the commits are not: %w", err)
		}
	}
	report.Done = true
	if m, ok := w.Mode.(Accepter); ok {
		m.NoteAccepted()
	}
	maps.DeleteFunc(w.Unresolved, func(name string, _ content.Digest) bool { return r.Covers(name) })
	if report.Follows = w.From != "" && r.IsWhole(); report.Follows {
		w.From = ""
	}
	return report, errors.Join(w.Checkpoint(), review.NoteApplied(w, r))
}

// planApply fills in the steps and the report, and works out the commits.
func planApply(ctx context.Context, w *store.Workspace, r *review.Review, steps []*merge.Step, options Options, report *Report) (_ []*merge.Step, landings []*landing, err error) {
	var conflicts []merge.Conflict
	if m, ok := w.Mode.(Accepter); ok {
		err = m.PlanAccept(ctx, r, steps)
	} else {
		steps, conflicts, err = merge.PlanChanges(ctx, w, steps, false)
	}
	if err == nil {
		landings, err = planLandings(ctx, w, r, landingOptions{keepMine: options.KeepMine, filter: !options.DryRun})
	}
	if err == nil {
		report.Outlook, err = outlook(ctx, w, r, steps, conflicts, landings)
	}
	if err != nil || len(report.Conflicts) > 0 && !options.KeepMine {
		return nil, nil, err
	}
	links, frozen := map[string]string{}, map[string]content.Digest{}
	for _, s := range steps {
		if frozen[s.Path] = s.New.Base; s.Idle() {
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
	report.Unreviewed, err = review.Unreviewed(w, r, frozen, options.WithoutReview)
	return steps, landings, cmp.Or(err, checkMoves(w, movesOf(landings)))
}

func movesOf(landings []*landing) (moves []store.RefMove) {
	for _, l := range landings {
		moves = append(moves, l.move)
	}
	return moves
}

// finishLandings signs the commits that are now sure to be applied, and gives the moves to them.
func finishLandings(ctx context.Context, w *store.Workspace, r *review.Review, planned []*landing, options Options, report *Report) (_ []store.RefMove, err error) {
	landings := planned
	if slices.ContainsFunc(planned, func(l *landing) bool { return l.host.Signs() }) {
		if landings, err = planLandings(ctx, w, r, landingOptions{keepMine: options.KeepMine, filter: true, sign: true}); err != nil {
			return nil, err
		}
	}
	for i, l := range landings {
		if m := planned[i].move; l.move.Ref != m.Ref || l.CommitAt(ctx, "HEAD") != m.Old { // a question or a passphrase takes a while
			return nil, fmt.Errorf("%s moved just now", git.ShortRef(m.Ref))
		}
		report.Deliveries[i] = l.delivery
	}
	return movesOf(landings), nil
}

const replacedLayout = "20060102-150405.000"

// saveReplaced stores the files that the steps replace, for undo. Those that git does not have also
// get a copy under their own names: an agent's git clean or git checkout is a change like any other, and
// would otherwise take the user's only copy with it.
func saveReplaced(ctx context.Context, w *store.Workspace, steps []*merge.Step) (dir string, err error) {
	if err := parallel.Each(ctx, steps, func(s *merge.Step) error { return w.Contents().AddIfUnchanged(w.Host, s.Path, s.Before) }); err != nil {
		return "", err
	}
	var paths []string
	for _, s := range steps {
		if s.Before.Kind != content.Absent {
			paths = append(paths, s.Path)
		}
	}
	staged, err := history.StagedAt(ctx, w, paths)
	if err != nil {
		return "", err
	}
	for _, s := range steps {
		if s.Before.Kind == content.Absent || staged[s.Path] == s.Before.ID() {
			continue
		}
		if dir == "" {
			dir = path.Join(store.ReplacedDir, time.Now().UTC().Format(replacedLayout))
		}
		if err := w.State.MkdirAll(path.Dir(path.Join(dir, s.Path))); err != nil {
			return "", err
		}
		if _, err := content.Copy(w.Host, s.Path, w.State, path.Join(dir, s.Path)); err != nil {
			return "", err
		}
	}
	if dir == "" {
		return "", nil
	}
	earlier, err := os.ReadDir(w.Path(store.ReplacedDir))
	for _, e := range earlier[:max(0, len(earlier)-store.KeptApplies)] {
		err = errors.Join(err, w.State.RemoveAll(path.Join(store.ReplacedDir, e.Name())))
	}
	return w.Path(dir), err
}

// noteHandedOver records the applied files whose whole content is the room's own, among those that could be kept from it later.
func noteHandedOver(w *store.Workspace, steps []*merge.Step) {
	for _, s := range steps {
		ownBase := s.From.Kind == content.Absent || s.From == w.HandedOver[s.Path] || s.From == w.Git.Committed[s.Path].File
		if !ownBase || !s.To.Kind.IsFile() || !s.After.Kind.IsFile() {
			continue
		}
		if _, again := w.HandedOver[s.Path]; again || s.Change.Forced || w.Git.Filters || scan.HasSecretName(s.Path, false) || store.IgnoredInRoom(w, s.Path) {
			xmaps.Ensure(&w.HandedOver)
			w.HandedOver[s.Path] = s.To
		}
	}
}
