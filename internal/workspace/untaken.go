package workspace

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/hostpath"
)

// UntakenSnapshots lists the snapshots with work that has not gone on to be applied or exported, and that
// is not the same as work which has. It is for a room that has no unapplied work of its own.
func (w *Workspace) UntakenSnapshots(ctx context.Context) ([]string, error) {
	list, err := w.Snapshots()
	if err != nil || len(list) == 0 || w.traits.InPlace {
		return nil, err
	}
	n, notesErr := w.readNotes()
	held, heldErr := w.findHeldWork(ctx)
	applies, appliesErr := w.readApplies()
	if err := errors.Join(notesErr, heldErr, appliesErr); err != nil {
		return nil, err
	}
	taken := held.files
	for _, a := range applies {
		for _, s := range a.Steps {
			taken[s.Path] = append(taken[s.Path], s.New.file())
		}
	}
	var labels []string
	for _, about := range list {
		if about.Changes == 0 && !about.Committed || n.Taken[about.id()] || held.snapshots[about.id()] {
			continue
		}
		s, err := w.readSnapshot(about.Label)
		if err != nil {
			return nil, err
		}
		if !w.filesTaken(s, taken) || s.Committed && !w.commitsTaken(ctx, s, held.commits) {
			labels = append(labels, s.Label)
		}
	}
	return labels, context.Cause(ctx)
}

// filesTaken reports whether each change in a snapshot is one of the taken versions, or is in the project.
func (w *Workspace) filesTaken(s *snapshot, taken map[string][]content) bool {
	for name, c := range s.Changed {
		if slices.Contains(taken[name], c.To) {
			continue
		}
		if now, _, err := readFile(w.host, name); err != nil || now != c.To {
			return false
		}
	}
	return true
}

// commitsTaken reports whether all that a snapshot's HEAD and refs lead to is exported, in the project, or where
// the room's own refs are now.
func (w *Workspace) commitsTaken(ctx context.Context, s *snapshot, exported map[string]bool) bool {
	for _, r := range w.repos() {
		tips, ok := w.savedTips(ctx, s, w.gitOf(r))
		if !ok {
			return false
		}
		head, refs, _ := w.roomRefs(ctx, r) // with none, fewer commits count as taken
		current := append(slices.Collect(maps.Values(refs)), head)
		for _, tip := range tips {
			if r.isNew(tip) && !exported[tip] && !slices.Contains(current, tip) && !r.keeps(ctx, tip) {
				return false
			}
		}
	}
	return true
}

// savedTips lists the commits that are named in a snapshot's HEAD, refs and stash.
func (w *Workspace) savedTips(ctx context.Context, s *snapshot, git string) (tips []string, ok bool) {
	for name, it := range s.Items {
		file, inGit := strings.CutPrefix(name, git+"/")
		isRef := file == "HEAD" || file == "packed-refs" || file == "logs/refs/stash" || hostpath.Within(file, "refs") && !hostpath.Within(file, "refs/remotes")
		if !inGit || !isRef || !it.Content.Kind.isFile() {
			continue
		}
		if w.fetch(ctx, it.Content) != nil {
			return nil, false
		}
		data, err := w.state.ReadFile(it.Content.stored(), maxRefs)
		if err != nil {
			return nil, false
		}
		for line := range strings.Lines(string(data)) {
			words := strings.Fields(line)
			if file == "logs/refs/stash" && len(words) > 0 { // the value before comes first
				words = words[1:]
			}
			if len(words) > 0 && isObjectName(words[0]) && !strings.Contains(line, " refs/remotes/") {
				tips = append(tips, words[0])
			}
		}
	}
	_, ok = s.Items[git+"/HEAD"]
	return tips, ok
}
