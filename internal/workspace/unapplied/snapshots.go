package unapplied

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/export"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/snapshot"
	"github.com/agent-room/room/internal/workspace/store"
)

// Snapshots returns the labels of the snapshots whose work has not been taken, that is, applied or exported, and is not
// the same as work that has. It is for a room that has no unapplied work of its own.
func Snapshots(ctx context.Context, w *store.Workspace) ([]string, error) {
	list, err := snapshot.List(w)
	if err != nil || len(list) == 0 || w.Traits.EditsProject {
		return nil, err
	}
	n, notesErr := w.ReadNotes()
	held, heldErr := export.FindHeldWork(ctx, w)
	applies, appliesErr := w.ReadApplies()
	if err := errors.Join(notesErr, heldErr, appliesErr); err != nil {
		return nil, err
	}
	taken := held.Files
	for _, a := range applies {
		for _, s := range a.Steps {
			taken[s.Path] = append(taken[s.Path], s.New.File())
		}
	}
	var labels []string
	for _, about := range list {
		if about.Changes == 0 && !about.Committed || n.Taken[about.ID()] || held.Snapshots[about.ID()] {
			continue
		}
		s, err := snapshot.Read(w, about.Label)
		if err != nil {
			return nil, err
		}
		if !filesTaken(w, s, taken) || s.Committed && !commitsTaken(ctx, w, s, held.Commits) {
			labels = append(labels, s.Label)
		}
	}
	return labels, context.Cause(ctx)
}

// filesTaken reports whether each change in a snapshot is one of the taken versions, or is in the project.
func filesTaken(w *store.Workspace, s *snapshot.Listing, taken map[string][]content.Digest) bool {
	for name, c := range s.Changed {
		if slices.Contains(taken[name], c.To) {
			continue
		}
		if now, _, err := content.ReadFile(w.Host, name); err != nil || now != c.To {
			return false
		}
	}
	return true
}

// commitsTaken reports whether all that a snapshot's HEAD and refs lead to is exported, in the project, or where
// the room's own refs are now.
func commitsTaken(ctx context.Context, w *store.Workspace, s *snapshot.Listing, exported map[string]bool) bool {
	for _, r := range w.Repos() {
		tips, ok := savedTips(ctx, w, s, w.GitDirOf(r))
		if !ok {
			return false
		}
		head, refs, _ := history.RoomRefs(ctx, w, r) // with none, fewer commits count as taken
		current := append(slices.Collect(maps.Values(refs)), head)
		for _, tip := range tips {
			if r.IsNew(tip) && !exported[tip] && !slices.Contains(current, tip) && !r.Reaches(ctx, tip) {
				return false
			}
		}
	}
	return true
}

// savedTips lists the commits that a snapshot's HEAD, local refs and stash name. ok is false if they cannot all be
// read.
func savedTips(ctx context.Context, w *store.Workspace, s *snapshot.Listing, gitDir string) (tips []string, ok bool) {
	for name, it := range s.Items {
		file, inGit := strings.CutPrefix(name, gitDir+"/")
		isLocalRef := hostpath.Within(file, "refs") && !hostpath.Within(file, "refs/remotes")
		isRef := isLocalRef || file == "HEAD" || file == "packed-refs" || file == "logs/refs/stash"
		if !inGit || !isRef || !it.Content.Kind.IsFile() {
			continue
		}
		if w.Contents().Fetch(ctx, it.Content) != nil {
			return nil, false
		}
		data, err := w.State.ReadFile(store.ContentPath(it.Content), git.MaxRefs)
		if err != nil {
			return nil, false
		}
		for line := range strings.Lines(string(data)) {
			words := strings.Fields(line)
			if file == "logs/refs/stash" && len(words) > 0 { // a reflog line begins with the ref's earlier value
				words = words[1:]
			}
			if len(words) > 0 && git.IsObjectName(words[0]) && !strings.Contains(line, " refs/remotes/") {
				tips = append(tips, words[0])
			}
		}
	}
	_, ok = s.Items[gitDir+"/HEAD"]
	return tips, ok
}
