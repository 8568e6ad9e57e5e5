package room

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/removed"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace/relocate"
)

// EarlierPaths lists the vanished projects whose rooms look like this project's, and which Adopt could take over.
func (p Place) EarlierPaths(ctx context.Context) []string {
	p.Project.Writable = p.WritableByRooms(p.Rooms())
	return earlierPaths(ctx, p.Place)
}

func earlierPaths(ctx context.Context, p state.Place) []string {
	roots := []string{}
	for _, other := range roomsOfOtherProjects(p) {
		root := other.project
		if root == "" || root == p.Project.Root || slices.Contains(roots, root) || !vanished(p, root) {
			continue
		}
		nearby := filepath.Base(root) == filepath.Base(p.Project.Root) || filepath.Dir(root) == filepath.Dir(p.Project.Root)
		likeness := relocate.CompareProject(ctx, p.Project, other.folder)
		if likeness == relocate.Like || likeness == relocate.Unknown && nearby {
			roots = append(roots, root)
		}
	}
	return roots
}

// A filedRoom is the folder of a room, removed or not, and the path of the project under which it is filed.
type filedRoom struct{ folder, project string }

func roomsOfOtherProjects(p state.Place) (rooms []filedRoom) {
	projects, _ := state.Subfolders(p.State) // what cannot be read cannot be adopted
	for _, project := range projects {
		if project == p.Rooms() {
			continue
		}
		folders, _ := state.Subfolders(project)
		for _, folder := range folders {
			if record, err := state.Read[state.Record](p.InFolder(folder), state.RecordFile); err == nil {
				rooms = append(rooms, filedRoom{folder, record.Project})
			}
		}
	}
	for _, r := range removed.ListAll(p) {
		if filepath.Dir(r.Folder) != p.RemovedRooms() {
			rooms = append(rooms, filedRoom{r.Folder, r.Project})
		}
	}
	return rooms
}

// vanished reports whether a path that a project had now leads to nothing, to an empty folder, or to the project of p.
func vanished(p state.Place, root string) bool {
	dir, err := os.Open(root)
	if err != nil {
		return !errors.Is(err, os.ErrPermission)
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(1)
	return len(names) == 0 || hostpath.Real(root) == p.Project.Root
}

// AdoptionAdvice says how to take over the rooms of one of EarlierPaths.
func AdoptionAdvice(p state.Place, root string) string {
	return fmt.Sprintf("%s is gone and has rooms that look like this project's; to take them over: %s", text.Shell(root), p.ProjectCommand("adopt", root))
}

// adoptionHint completes the message that a room is not there. It is empty if there is nothing to adopt.
func adoptionHint(p state.Place) (hint string) {
	for _, root := range earlierPaths(context.Background(), p) {
		hint += "; " + AdoptionAdvice(p, root)
	}
	return hint
}

// ifMoved completes the message that the project is gone.
func ifMoved(p state.Place) string {
	return fmt.Sprintf("if you moved the project, run room adopt %s in its new place", text.Shell(p.Project.Root))
}
