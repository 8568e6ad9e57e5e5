package workspace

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
	"sync"
	"time"
)

// ApplyOptions change what Apply does. With the zero value it applies only what a diff has shown, and nothing at all
// if the work has a conflict or one of the report's Risks.
type ApplyOptions struct {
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
	CallOuts   []Skip   // the files that the user's machine would run unasked
	Doubts     []string // as in Outlook
	Unreviewed []string // what is not as the last diff showed it
}

func (r Risks) any() bool { return len(r.CallOuts)+len(r.Doubts)+len(r.Unreviewed) > 0 }

// An ApplyReport says what Apply did, or in a dry run would do.
type ApplyReport struct {
	Outlook
	Done       bool
	Applied    []Change
	CallOuts   []Skip
	Unreviewed []string // what is not as the last diff showed it
	Saved      string   // where the user's uncommitted versions of replaced files are, if there were any
	Follows    bool     // the room has stopped staying at a commit
}

// Risks gives the reasons why the apply takes a confirmation.
func (r ApplyReport) Risks() Risks { return Risks{r.CallOuts, r.Doubts, r.Unreviewed} }

// An accepter is a Mode whose changes are in the project already, so that an apply writes no file.
type accepter interface {
	// planAccept fills in the steps with what undo needs to take them back.
	planAccept(ctx context.Context, r *Review, steps []*step) error
	// noteAccepted is called when an apply has succeeded, before the manifest is written.
	noteAccepted()
}

// Apply brings the changes and commits under review into the project, and they become the base. If any
// conflicts, or risks are not accepted, it changes nothing and the report is not Done. It first copies the room's files out of the room's reach, so what it
// checks and asks about is what it writes.
func (w *Workspace) Apply(ctx context.Context, r *Review, options ApplyOptions) (report ApplyReport, err error) {
	outcome := "nothing was applied: "
	defer func() {
		if err != nil {
			err = w.retry("apply", fmt.Errorf("%s%w", outcome, err))
		}
	}()
	if _, err := w.readApplies(); err != nil { // before anything is written that only those records could close
		return report, err
	}
	if err := w.refuseRebasing(); err != nil {
		return report, err
	}
	steps, err := w.freeze(ctx, r)
	if err != nil {
		return report, err
	}
	turn, err := w.takeTurn()
	if err != nil {
		return report, err
	}
	defer func() { err = errors.Join(err, turn.end(ctx)) }()
	steps, landings, err := w.planApply(ctx, r, steps, options, &report)
	if err = cmp.Or(context.Cause(ctx), err); err != nil || options.DryRun || len(report.Conflicts) > 0 && !options.KeepMine {
		return report, err
	}
	if !options.AcceptRisks && report.Risks().any() && len(report.Applied)+len(landings) > 0 {
		if options.Confirm == nil {
			return report, nil
		}
		turn.lock.Close() // other rooms need not wait for the answer, since each step checks again
		confirmed := options.Confirm(report.Risks())
		if turn.lock, err = w.host.Lock(); err != nil || !confirmed {
			return report, err
		}
	}
	moves, err := w.finishLandings(ctx, r, landings, options, &report)
	if err != nil {
		return report, err
	}
	writes := busy(steps)
	// Changes that were made in place are in the project already.
	if w.traits.InPlace {
		writes = nil
	}
	if err := turn.stageAll(ctx, writes); err != nil {
		return report, err
	}
	if report.Saved, err = w.saveReplaced(ctx, writes); err != nil {
		return report, err
	}
	if err := turn.sendHistories(ctx, r.histories, moves); err != nil {
		return report, err
	}
	w.noteHandedOver(steps)
	if len(report.Applied)+len(report.Conflicts)+len(moves) > 0 {
		if err := turn.openApplication(ctx, steps, moves); err != nil {
			return report, err
		}
	} else { // there is nothing that undo could take back
		for _, s := range steps {
			w.setBase(s.Path, s.New)
		}
	}
	ctx, outcome = context.WithoutCancel(ctx), "" // the rest is quick, and best finished
	if err := turn.carryOutAll(writes, func(dir string) bool {
		info, _ := w.view().Stat(dir)
		return !info.Mode.IsDir()
	}); err != nil {
		return report, err
	}
	for _, m := range moves {
		if err := turn.move(ctx, m, "room apply"); err != nil {
			return report, fmt.Errorf("the files are applied, and the commits are not: %w", err)
		}
	}
	report.Done = true
	if m, ok := w.mode.(accepter); ok {
		m.noteAccepted()
	}
	maps.DeleteFunc(w.Unresolved, func(name string, _ content) bool { return r.covers(name) })
	if report.Follows = w.From != "" && r.whole(); report.Follows {
		w.From = ""
	}
	return report, errors.Join(w.write(), w.noteApplied(r))
}

// freeze stores the room's version of each change, and gives the steps to it. One that a running room
// has taken away meanwhile moves to the skipped ones.
func (w *Workspace) freeze(ctx context.Context, r *Review) ([]*step, error) {
	var steps []*step
	for _, c := range slices.Concat(r.Files, r.agreed) {
		old := w.Files[c.Path]
		steps = append(steps, &step{effect: effect{Path: c.Path, Old: old}, change: c, from: old.file()})
	}
	indexed := sync.OnceValue(func() map[string]bool { return w.roomIndexed(func(string) bool { return true }) })
	if err := withProgress(ctx, w, "reading", steps, func(s *step) (err error) {
		for attempts := 5; s.change.Status != Deleted && attempts > 0; attempts-- {
			to, info, storeErr := w.store(w.own(), s.Path)
			if err = storeErr; err == nil {
				s.to, s.NewPerm, s.New = to, info.Mode.Perm()&^0o022|0o600, entry{Base: to, Room: settled(info), Forced: s.change.forced && indexed()[s.Path]}
				break
			}
		}
		if passable(err) {
			s.change.Status, err = "", nil
		}
		return err
	}); err != nil {
		return nil, err
	}
	gone := map[string]bool{}
	for _, s := range steps {
		if gone[s.Path] = s.change.Status == "" || s.from == s.to; s.change.Status == "" {
			r.Skipped = append(r.Skipped, skipFor(s.Path, errUnstable))
		}
	}
	r.Files = slices.DeleteFunc(r.Files, func(c Change) bool { return gone[c.Path] })
	return slices.DeleteFunc(steps, func(s *step) bool { return gone[s.Path] }), nil
}

// planApply fills in the steps and the report, and works out the commits.
func (w *Workspace) planApply(ctx context.Context, r *Review, steps []*step, options ApplyOptions, report *ApplyReport) (_ []*step, landings []*landing, err error) {
	var conflicts []Skip
	if m, ok := w.mode.(accepter); ok {
		err = m.planAccept(ctx, r, steps)
	} else {
		steps, conflicts, err = w.planChanges(ctx, steps, false)
	}
	if err == nil {
		landings, err = w.planLandings(ctx, r, landingOptions{keepMine: options.KeepMine, filter: !options.DryRun})
	}
	if err == nil {
		report.Outlook, err = w.outlook(ctx, r, steps, conflicts, landings)
	}
	if err != nil || len(report.Conflicts) > 0 && !options.KeepMine {
		return nil, nil, err
	}
	links, frozen := map[string]string{}, map[string]content{}
	for _, s := range steps {
		if frozen[s.Path] = s.New.Base; s.Idle() {
			continue
		}
		report.Applied = append(report.Applied, s.change)
		if s.After.Kind == link {
			target, err := w.state.ReadFile(s.After.stored(), maxChange)
			if err != nil {
				return nil, nil, err
			}
			links[s.Path] = string(target)
		}
	}
	slices.SortFunc(report.Applied, func(a, b Change) int { return strings.Compare(a.Path, b.Path) })
	if report.CallOuts, err = w.callOuts(ctx, report.Applied, links, steps, r.histories); err != nil {
		return nil, nil, err
	}
	report.Unreviewed, err = w.unreviewed(r, frozen, options.WithoutReview)
	return steps, landings, cmp.Or(err, w.checkMoves(movesOf(landings)))
}

func movesOf(landings []*landing) (moves []move) {
	for _, l := range landings {
		moves = append(moves, l.move)
	}
	return moves
}

// finishLandings signs the commits that are now sure to be applied, and gives the moves to them.
func (w *Workspace) finishLandings(ctx context.Context, r *Review, planned []*landing, options ApplyOptions, report *ApplyReport) (_ []move, err error) {
	landings := planned
	if slices.ContainsFunc(planned, func(l *landing) bool { return l.host.signs() }) {
		if landings, err = w.planLandings(ctx, r, landingOptions{keepMine: options.KeepMine, filter: true, sign: true}); err != nil {
			return nil, err
		}
	}
	for i, l := range landings {
		if m := planned[i].move; l.move.Ref != m.Ref || l.valueOf(ctx, "HEAD") != m.Old { // a question or a passphrase takes a while
			return nil, fmt.Errorf("%s moved just now", shortRef(m.Ref))
		}
		report.Deliveries[i] = l.delivery
	}
	return movesOf(landings), nil
}

const replacedLayout = "20060102-150405.000"

// saveReplaced stores the files that the steps replace, for undo. Those that git does not have also
// get a copy under their own names: an agent's git clean or git checkout is a change like any other, and
// would otherwise take the user's only copy with it.
func (w *Workspace) saveReplaced(ctx context.Context, steps []*step) (dir string, err error) {
	if err := inParallel(ctx, steps, func(s *step) error { return w.keep(w.host, s.Path, s.Before) }); err != nil {
		return "", err
	}
	var paths []string
	for _, s := range steps {
		if s.Before.Kind != absent {
			paths = append(paths, s.Path)
		}
	}
	staged, err := w.stagedAt(ctx, paths)
	if err != nil {
		return "", err
	}
	for _, s := range steps {
		if s.Before.Kind == absent || staged[s.Path] == s.Before.id() {
			continue
		}
		if dir == "" {
			dir = path.Join(replacedDir, time.Now().UTC().Format(replacedLayout))
		}
		if err := w.state.MkdirAll(path.Dir(path.Join(dir, s.Path))); err != nil {
			return "", err
		}
		if _, err := duplicate(w.host, s.Path, w.state, path.Join(dir, s.Path)); err != nil {
			return "", err
		}
	}
	if dir == "" {
		return "", nil
	}
	earlier, err := os.ReadDir(w.path(replacedDir))
	for _, e := range earlier[:max(0, len(earlier)-keptApplies)] {
		err = errors.Join(err, w.state.RemoveAll(path.Join(replacedDir, e.Name())))
	}
	return w.path(dir), err
}
