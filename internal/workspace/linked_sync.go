package workspace

import (
	"context"
	"fmt"
	"maps"
)

// A sync moves the room's branches to follow the project's, and leaves the files of its linked work trees alone. Under
// one of those a branch must not move: its next commit would take back all that the branch had gained.

// A footing is the branch that a work tree is on, and that branch's commit.
type footing struct {
	linkedTree
	branch, tip string
}

// footings gives those of the work trees that have a branch to themselves.
func (w *Workspace) footings(ctx context.Context) []footing {
	var found []footing
	for _, t := range w.linkedTrees() {
		head, refs, _ := w.roomRefs(ctx, t.repo) // if they cannot be read, no sync moves them
		branch := branchOf(readLine(w.tree, t.admin+"/HEAD"))
		if isObjectName(refs[branch]) && branch != branchOf(head) {
			found = append(found, footing{t, branch, refs[branch]})
		}
	}
	return found
}

// keepFootings comes after a sync, and puts each work tree's branch back where it was before. Where the room
// has followed the project onto that branch, the work tree leaves it and stays at its commit.
func (s *syncer) keepFootings(ctx context.Context, before []footing) error {
	for _, f := range before {
		r, _ := s.repoAt(f.at)
		head, refs, err := s.roomRefs(ctx, f.repo)
		switch {
		case err != nil || r.gitState == nil:
		case branchOf(head) == f.branch:
			if err := s.tree.WriteFile(f.admin+"/HEAD", []byte(f.tip+"\n")); err != nil {
				return err
			}
			s.remark(r, fmt.Sprintf("the room is now on %.100s, so its work tree %.300s has left that branch and stays at its commit", shortRef(f.branch), f.path))
		case refs[f.branch] != f.tip && refs[f.branch] == r.Refs[f.branch]: // and not where a running room has moved it
			if err := s.setRef(r, refs, f.branch, f.tip); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *Workspace) setRef(r repo, refs map[string]string, name, value string) error {
	git, err := w.tree.Sub(w.gitOf(r))
	if err != nil {
		return err
	}
	defer git.Close()
	next := maps.Clone(refs)
	next[name] = value
	return writeRefs(git, refs, next)
}
