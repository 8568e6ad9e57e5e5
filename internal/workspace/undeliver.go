package workspace

import (
	"context"
	"slices"
)

// A moveBack undoes the move that went to a commit.
type moveBack struct {
	move
	of move
}

// planMovesBack reverses an apply's moves, except those that the user has built on.
func (w *Workspace) planMovesBack(ctx context.Context, moves []move, report *UndoReport) (backs []moveBack, err error) {
	values := map[string]string{} // as the earlier ones of them leave each ref
	for _, m := range slices.Backward(moves) {
		r, ok := w.repoAt(m.At)
		if !ok {
			continue
		} else if r.midOperation() {
			return nil, Findingf("%s; finish or abort it first", r.about("the project is in the middle of a merge or rebase"))
		}
		host, err := r.readRefs(ctx)
		if err != nil {
			return nil, err
		}
		value, planned := values[m.At+m.Ref]
		if !planned {
			value = r.valueOf(ctx, m.Ref)
		}
		here := m.Ref == branchOf(host.head) || m.Ref == "HEAD" && isObjectName(host.head)
		back := move{At: m.At, Ref: m.Ref, Old: value, New: m.Old, Current: m.Current && here}
		builtOn := value != m.New && value != m.Old || m.Current && !here && r.merged(ctx, m.New)
		if builtOn || !back.Current && (m.Ref == "HEAD" || r.checkedOut(ctx)[m.Ref]) {
			report.Remarks = append(report.Remarks, r.about(shortRef(m.Ref)+" keeps the room's commits, because you have built on them or checked it out since; to take them back, commit the files as they are now"))
			continue
		}
		for _, e := range m.Index {
			back.Index = append(back.Index, indexEdit{e.Path, e.New, e.Old})
		}
		if name := r.at + shortRef(m.Ref); m.Old != m.New && !slices.Contains(report.Branches, name) {
			report.Branches = append(report.Branches, name)
		}
		if err := w.checkMoves([]move{back}); err != nil {
			return nil, err
		}
		backs, values[m.At+m.Ref] = append(backs, moveBack{back, m}), m.Old
	}
	return backs, nil
}

// undeliver makes commits the room's own again, also if a sync has seen them in the project.
func (w *Workspace) undeliver(back moveBack) {
	m := back.of
	r, _ := w.repoAt(m.At)
	for _, commit := range commitsOf(m.Room, m.New) {
		if commit != m.Old {
			delete(r.Delivered, commit)
			mark(&r.Offered, commit)
		}
	}
	if r.Last == m.New {
		r.Last, r.Agreed = m.LastBefore, m.AgreedBefore
	}
	if r.Refs[m.Ref] == m.New {
		if r.Refs[m.Ref] = m.Old; m.Old == "" {
			delete(r.Refs, m.Ref)
		}
	}
	if m.Ref == "HEAD" && r.Head == m.New {
		r.Head = m.Old
	}
}
