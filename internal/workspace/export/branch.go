package export

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/workspace/apply"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/rebase"
	"github.com/agent-room/room/internal/workspace/review"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// Branch makes a branch in the project with the room's commits, and one more for what it has not committed. If an earlier
// export has made the branch, it moves that forward.
func Branch(ctx context.Context, w *store.Workspace, r *review.Review, name string) (report Report, err error) {
	h, report, err := topHistory(ctx, w, r, "--branch", false)
	if err != nil {
		return report, err
	}
	earlier, err := findOwnBranch(ctx, w, h.Repo, name)
	if err != nil {
		return report, err
	}
	files, err := commitUncommitted(ctx, w, r, h, &report)
	if err != nil {
		return report, err
	}
	if earlier.Commit != "" {
		report.Previous = earlier.Commit
		if report.Commit, err = continueBranch(ctx, w, h, earlier, report.Commit); err != nil {
			return report, err
		}
	}
	if err := signExport(ctx, w, h, &report); err != nil {
		return report, err
	}
	writer, err := apply.LockProject(w)
	if err != nil {
		return report, err
	}
	defer func() { err = errors.Join(err, writer.Finish(ctx)) }()
	if err := setBranch(ctx, writer, h, name, report); err != nil {
		return report, err
	}
	report.Branch = name
	record := store.ExportRecord{Where: git.BranchPrefix + name, Files: files, Commit: report.Commit, Base: h.ProjectBase(), MadeFrom: madeFrom(h, report.Commit)}
	return report, noteExported(w, record, h.RoomTip)
}

// checkNewBranch fails unless name is a valid name for a branch that the repository does not have.
func checkNewBranch(ctx context.Context, r store.Repo, name string) error {
	ref := git.BranchPrefix + name
	if _, err := r.Git(ctx, "check-ref-format", ref); err != nil || name == "HEAD" || strings.HasPrefix(name, "-") {
		return fmt.Errorf("%.200q cannot be the name of a branch; choose another", name)
	}
	if r.CommitAt(ctx, ref) != "" || r.CheckedOutBranches(ctx)[ref] {
		return store.Findingf("the project already has a branch %s; choose another name, or delete it first", name)
	}
	return nil
}

// setBranch sends a report's commit to the project, and points a branch at it, which must be new or still at Previous.
func setBranch(ctx context.Context, writer *apply.Writer, h *history.History, name string, report Report) error {
	m := store.RefMove{At: h.At, Ref: git.BranchPrefix + name, Old: report.Previous, New: report.Commit}
	if err := refuseInUse(ctx, h.Repo, name); err != nil { // signing may have taken a while
		return err
	}
	if err := writer.SendHistories(ctx, []*history.History{h}, []store.RefMove{m}); err != nil {
		return err
	}
	if err := writer.MoveRef(ctx, m, "room export"); err != nil {
		return fmt.Errorf("%w; choose another name", err)
	}
	return nil
}

// signExport signs the commits of a branch that is being exported, where the user's git signs.
func signExport(ctx context.Context, w *store.Workspace, h *history.History, report *Report) error {
	host, err := h.ReadRefs(ctx)
	if err != nil || !host.Signs() {
		return err
	}
	plan := rebase.Plan{Tip: report.Commit, Since: append(h.SharedCommits(), git.CommitsOf(report.Previous)...)}
	signed, unsigned, err := history.RewriteAndSign(ctx, w, h, host, plan)
	report.Commit, report.Unsigned = signed.Tip, unsigned
	return err
}

// chooseBranch returns the ref of a branch that can move to commit without losing anything: room/NAME if it can, or
// else a numbered one.
func chooseBranch(ctx context.Context, w *store.Workspace, h *history.History, host *git.Repository, commit string) string {
	// A room's name can have what a ref cannot: two dots together, or a last dot or ".lock".
	name := w.Config.Name
	if strings.Contains(name, "..") || strings.HasSuffix(name, ".") || strings.HasSuffix(name, ".lock") {
		name = strings.ReplaceAll(name, ".", "-")
	}
	first := git.BranchPrefix + "room/" + name
	if host.Refs[git.BranchPrefix+"room"] != "" {
		first = git.BranchPrefix + "room-" + name
	}
	checkedOut := h.CheckedOutBranches(ctx)
	for n, ref := 2, first; ; n, ref = n+1, fmt.Sprint(first, "-", n) {
		inTheWay := slices.ContainsFunc(xmaps.SortedKeys(host.Refs), func(other string) bool { return strings.HasPrefix(other, ref+"/") })
		if old := host.Refs[ref]; !inTheWay && !checkedOut[ref] && (old == "" || h.Bare.Reaches(ctx, old, commit)) {
			return ref
		}
	}
}
