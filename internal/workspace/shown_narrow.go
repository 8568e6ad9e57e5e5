package workspace

import (
	"context"
	"errors"
	"maps"
	"os"
	"strings"
)

// narrowMark is there only while the room has seen nothing but the narrow view since it was made.
const narrowMark = narrowDir + "/" + filledFile

// narrowRefs drops each branch and tag that is not in the history of what is checked out.
func (r repo) narrowRefs(ctx context.Context, host *repository) (err error) {
	merged := ""
	if tip := host.tip(); isObjectName(tip) {
		merged, err = r.git(ctx, "for-each-ref", "--format=%(refname)", "--merged="+tip)
	}
	kept := map[string]bool{}
	for name := range strings.SplitSeq(merged, "\n") {
		kept[name] = true
	}
	maps.DeleteFunc(host.refs, func(name, _ string) bool { return !kept[name] })
	return err
}

// givenTips lists the ends of the room's refs as it was last given them, and the commits that its base is moving to.
func (r repo) givenTips() []string {
	return append((&repository{head: r.Head, refs: r.Refs}).tips(), commitsOf(r.Onto, r.Last)...)
}

// enterNarrowView readies the narrow view for a run.
func (s *syncer) enterNarrowView(ctx context.Context) error {
	if err := s.showRecorded(ctx, narrowDir, repo.givenTips); err != nil {
		return err
	}
	if _, err := s.state.Stat(narrowMark); err == nil {
		return nil
	}
	if !s.fresh {
		if err := s.keepWork(ctx, s.path(shownDir+"/"+objectsDir), narrowDir, repo.givenTips); err != nil {
			return err
		}
	}
	return s.state.WriteFile(narrowMark, nil)
}

// leaveNarrowView notes that the room's work may now rest on other objects.
func (w *Workspace) leaveNarrowView() {
	_ = w.state.Remove(narrowMark) // which few rooms have
}

// linkCheckedOutLFS gives the narrow view the large files of what is checked out.
func (w *Workspace) linkCheckedOutLFS(ctx context.Context, r repo) error {
	if _, err := w.state.Stat(lfsDir); err != nil || r.gitDir == "" || !isObjectName(r.tip()) {
		return nil // there are none
	}
	const prefix = "oid sha256:"
	pointers, _ := r.git(ctx, "grep", "-h", "-I", "-E", "--no-color", "--no-line-number", "--no-column", "--no-textconv", "^"+prefix+"[0-9a-f]{64}$", r.tip()) // it fails if it finds none
	for line := range strings.SplitSeq(pointers, "\n") {
		if oid, ok := strings.CutPrefix(line, prefix); ok && isObjectName(oid) {
			name := lfsDir + "/objects/" + oid[:2] + "/" + oid[2:4] + "/" + oid
			if err := w.state.MkdirAll(parent(narrowDir + "/" + name)); err != nil {
				return err
			}
			if err := w.state.Link(name, w.state, narrowDir+"/"+name); err != nil && !errors.Is(err, os.ErrExist) && !errors.Is(err, os.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}
