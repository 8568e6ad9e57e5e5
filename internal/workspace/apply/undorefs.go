package apply

import (
	"context"
	"slices"

	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// A moveBack is the ref move that reverses one of an apply's.
type moveBack struct {
	store.RefMove
	original store.RefMove
}

// planMovesBack reverses an apply's moves, except those that the user has built on.
func planMovesBack(ctx context.Context, w *store.Workspace, moves []store.RefMove, report *UndoReport) (backs []moveBack, err error) {
	values := map[string]string{} // where the moves back that are planned so far leave each ref
	for _, m := range slices.Backward(moves) {
		r, ok := w.RepoAt(m.At)
		if !ok {
			continue
		} else if r.MidOperation() {
			return nil, store.Findingf("%s; finish or abort it first", r.MessagePrefix("the project is in the middle of a merge or rebase"))
		}
		host, err := r.ReadRefs(ctx)
		if err != nil {
			return nil, err
		}
		value, planned := values[m.At+m.Ref]
		if !planned {
			value = r.CommitAt(ctx, m.Ref)
		}
		here := m.Ref == git.BranchOf(host.Head) || m.Ref == "HEAD" && git.IsObjectName(host.Head)
		back := store.RefMove{At: m.At, Ref: m.Ref, Old: value, New: m.Old, Current: m.Current && here}
		builtOn := value != m.New && value != m.Old || m.Current && !here && r.IsMerged(ctx, m.New)
		if builtOn || !back.Current && (m.Ref == "HEAD" || r.CheckedOutBranches(ctx)[m.Ref]) {
			remark := git.ShortRef(m.Ref) + " keeps the room's commits, because you have built on them or checked it out since; " +
				"to take them back, commit the files as they are now"
			report.Remarks = append(report.Remarks, r.MessagePrefix(remark))
			continue
		}
		for _, e := range m.Index {
			back.Index = append(back.Index, store.IndexEdit{Path: e.Path, Old: e.New, New: e.Old})
		}
		if name := r.At + git.ShortRef(m.Ref); m.Old != m.New && !slices.Contains(report.Branches, name) {
			report.Branches = append(report.Branches, name)
		}
		if err := refuseLockedRefs(w, []store.RefMove{back}); err != nil {
			return nil, err
		}
		backs = append(backs, moveBack{RefMove: back, original: m})
		values[m.At+m.Ref] = m.Old
	}
	return backs, nil
}

// markUndelivered makes a move's commits count as unapplied again, even if a sync has seen them in the project.
func markUndelivered(w *store.Workspace, back moveBack) {
	m := back.original
	r, _ := w.RepoAt(m.At)
	for _, commit := range git.CommitsOf(m.Room, m.New) {
		if commit != m.Old && commit != m.RoomBefore {
			delete(r.Delivered, commit)
			xmaps.Mark(&r.Offered, commit)
		}
	}
	if r.Last == m.New {
		r.Last, r.Agreed = m.LastBefore, m.AgreedBefore
	}
	if r.Refs[m.Ref] == m.New {
		r.Refs[m.Ref] = m.Old
		if m.Old == "" {
			delete(r.Refs, m.Ref)
		}
	}
	if m.Ref == "HEAD" && r.Head == m.New {
		r.Head = m.Old
	}
}
