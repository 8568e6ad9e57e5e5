package screen

import (
	"context"
	"fmt"
	"slices"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
)

// PrivateBelow returns the project's paths below a folder that do not come into the room unasked, also those that are newer
// than the last sync. The user has named the folder, so what hides or ignores the folder itself does not count.
func PrivateBelow(ctx context.Context, w *store.Workspace, top string) (map[string]bool, error) {
	l, err := scan.Scanner{
		Root:       w.Host,
		Reserved:   func(string) bool { return false },
		Excludes:   w.Git.Excludes,
		Submodules: w.Git.Submodules,
		Enter: func(name string, _ bool) bool {
			return hostpath.Within(top, name) || hostpath.Within(name, top) && !w.Project.Reserved(name)
		},
	}.Scan(ctx, ".")
	if err != nil {
		return nil, err
	}
	if top != "." && !l.Entered[top] { // as where the filesystem ignores case
		return nil, fmt.Errorf("the project lists no folder %s; spell it as ls does, and make sure that it can be read", top)
	}
	hide := slices.DeleteFunc(slices.Clone(w.Hide), func(glob string) bool { return top != "." && scan.MatchesAny([]string{glob}, top) })
	private := map[string]bool{}
	for name, it := range l.Items {
		if name == top || !hostpath.Within(name, top) {
			continue
		}
		_, onlyCommitted := w.Git.Committed[name]
		_, given := w.Files[name]
		ignored := it.Ignored && !l.Items[top].Ignored
		if w.Hidden[name] || onlyCommitted || w.Project.Reserved(name) || scan.MatchesAny(hide, name) ||
			!given && (ignored || scan.LooksSecret(w.Host, name, it.Mode.IsDir())) {
			private[name] = true
		}
	}
	for name := range l.Unread { // of which nothing is known
		private[name] = true
	}
	return private, nil
}
