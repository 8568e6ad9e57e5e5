package merge

import (
	"context"

	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
)

// planRespelled is planStep for a path that the project has under another spelling, on a filesystem that ignores case.
func planRespelled(ctx context.Context, w *store.Workspace, s *Step, other string, deleted map[string]bool) (string, error) {
	if s.To.Kind == content.Absent {
		return "", nil // it is gone already
	}
	if reason := gitFolderReason(w, s, relpath.Parent(other)); reason != "" {
		return reason, nil
	}
	leaves := deleted[other]
	if info, _ := w.Host.Stat(other); info.Mode.IsDir() {
		_, leaves = scan.OnlyFolders(ctx, w.Host, other, deleted)
	}
	if !leaves || s.From.Kind != content.Absent {
		return sameNameReason("project", other), nil
	}
	s.After = s.To
	s.Vacated = other
	return "", w.Host.Writable(relpath.Parent(other))
}

func sameNameReason(where, other string) string {
	return "the " + where + " has " + other + ", which the project's filesystem takes for the same name; rename one of the two"
}

// claimSpelling notes a path that is to be written, and the folders above it. It returns the reason for a conflict if
// an earlier path spells one of them differently.
func claimSpelling(claimed map[string]string, name string) string {
	for ; name != "."; name = relpath.Parent(name) {
		if earlier, taken := claimed[scan.FoldName(name)]; taken && earlier != name {
			return sameNameReason("room", earlier)
		}
		claimed[scan.FoldName(name)] = name
	}
	return ""
}
