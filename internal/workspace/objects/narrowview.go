package objects

import (
	"context"
	"errors"
	"maps"
	"os"
	"strings"

	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/store"
)

// NarrowMark is there only while the room has seen nothing but the narrow view since it was made.
const NarrowMark = NarrowDir + "/" + filledFile

// NarrowRefs drops each branch and tag that is not in the history of what is checked out.
func NarrowRefs(ctx context.Context, r store.Repo, host *git.Repository) (err error) {
	merged := ""
	if tip := host.Tip(); git.IsObjectName(tip) {
		merged, err = r.Git(ctx, "for-each-ref", "--format=%(refname)", "--merged="+tip)
	}
	kept := map[string]bool{}
	for name := range strings.SplitSeq(merged, "\n") {
		kept[name] = true
	}
	maps.DeleteFunc(host.Refs, func(name, _ string) bool { return !kept[name] })
	return err
}

// GivenTips lists the ends of the room's refs as it was last given them, and the commits that its base is moving to.
func GivenTips(r store.Repo) []string {
	return append((&git.Repository{Head: r.Head, Refs: r.Refs}).Tips(), git.CommitsOf(r.Onto, r.Last)...)
}

// LeaveNarrowView notes that the room's work may now rest on other objects.
func LeaveNarrowView(w *store.Workspace) {
	_ = w.State.Remove(NarrowMark) // which few rooms have
}

// linkCheckedOutLFS gives the narrow view the large files of what is checked out.
func linkCheckedOutLFS(ctx context.Context, w *store.Workspace, r store.Repo) error {
	if _, err := w.State.Stat(store.LFSDir); err != nil || r.GitDir == "" || !git.IsObjectName(r.Tip()) {
		return nil // there are none
	}
	const prefix = "oid sha256:"
	pointers, _ := r.Git(ctx, // it fails if it finds none
		"grep", "-h", "-I", "-E", "--no-color", "--no-line-number", "--no-column", "--no-textconv",
		"^"+prefix+"[0-9a-f]{64}$", r.Tip())
	for line := range strings.SplitSeq(pointers, "\n") {
		if oid, ok := strings.CutPrefix(line, prefix); ok && git.IsObjectName(oid) {
			name := store.LFSDir + "/objects/" + oid[:2] + "/" + oid[2:4] + "/" + oid
			if err := w.State.MkdirAll(relpath.Parent(NarrowDir + "/" + name)); err != nil {
				return err
			}
			err := w.State.Link(name, w.State, NarrowDir+"/"+name)
			if err != nil && !errors.Is(err, os.ErrExist) && !errors.Is(err, os.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}
