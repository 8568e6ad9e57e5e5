package apply

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// newlyFiltered lists those of the files to which only the room's own attributes, committed or not, give a filter of the user's.
func newlyFiltered(ctx context.Context, w *store.Workspace, h *history.History, changed []changes.Change, files []git.TreeChange) ([]string, error) {
	isAttributes := func(path string) bool { return strings.HasSuffix("/"+path, "/.gitattributes") }
	var paths []string
	for _, c := range files {
		if c.New != "" && !isAttributes(c.Path) {
			paths = append(paths, c.Path)
		}
	}
	edits := map[string]string{}
	for _, c := range changed {
		if path, inside := strings.CutPrefix(c.Path, h.At); inside && isAttributes(path) {
			data, _ := w.View().ReadFile(c.Path, relpath.MaxIgnoreFile) // it may be gone
			id, err := store.RebaseRepo(h.Bare, h.Repo).Store("blob", data)
			if err != nil {
				return nil, err
			}
			edits[path] = fmt.Sprintf("%o %s", content.Plain, id)
		}
	}
	if len(edits) == 0 && !slices.ContainsFunc(h.Touched, func(c git.TreeChange) bool { return isAttributes(c.Path) }) {
		return nil, nil
	}
	rooms, err := h.FiltersIn(ctx, h.RoomTip, edits, paths)
	projects, projectsErr := history.FiltersToStore(ctx, w, h, paths)
	maps.DeleteFunc(rooms, func(path, filter string) bool { return filter == projects[path] })
	return relpath.WithPrefix(h.At, xmaps.SortedKeys(rooms)), errors.Join(err, projectsErr)
}

// RefuseUnfiltered fails if a commit adds a file to which only the room's attributes give a filter. Git would store
// that file unfiltered, and it may be a secret.
func RefuseUnfiltered(ctx context.Context, w *store.Workspace, h *history.History, changed []changes.Change, files []git.TreeChange) error {
	added := slices.DeleteFunc(slices.Clone(files), func(c git.TreeChange) bool { return c.Old != "" })
	names, err := newlyFiltered(ctx, w, h, changed, added)
	if len(names) > 0 {
		return store.Findingf("%s", adviseUnfiltered(names))
	}
	return err
}

func adviseUnfiltered(names []string) string {
	return fmt.Sprintf("only the room's attributes give %s a filter, so git would store that unfiltered; "+
		"first apply .gitattributes by its path", text.List(names))
}
