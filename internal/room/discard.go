package room

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/workspace"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/discard"
	"github.com/agent-room/room/internal/workspace/scan"
)

// homePrefix starts a path in the room's home folder, in reports.
const homePrefix = "~/"

// Discard drops the room's changes at some paths of the project, and deletes what it has at paths outside, if confirm agrees.
// It works on a full disk.
func (r *Room) Discard(ctx context.Context, paths []string, confirm func(*discard.Plan) bool) (plan *discard.Plan, done bool, err error) {
	inProject, outside, err := r.splitPaths(paths)
	if err != nil {
		return nil, false, err
	}
	r.diskMayBeFull = true
	err = r.withWorkspace(ctx, func(w *workspace.Workspace) error {
		for _, path := range inProject {
			if !w.Knows(path) {
				return unknownPath(r.Room, path)
			}
		}
		if plan, err = w.PlanDiscard(ctx, inProject); err != nil {
			return err
		}
		return inDir(r.Folder, func(dir *safefs.Dir) error {
			doomed, described, err := r.findOutside(dir, outside)
			if err != nil {
				return err
			}
			defer func() { plan.Files = append(plan.Files, described...) }()
			shown := *plan
			shown.Files = slices.Concat(plan.Files, described)
			if len(shown.Files)+len(plan.Dropped) > 0 && !confirm(&shown) {
				return nil
			}
			for _, name := range doomed {
				if err := dir.RemoveAll(name); err != nil {
					return err
				}
			}
			done = true
			return w.Discard(ctx, plan)
		})
	})
	return plan, done, err
}

// splitPaths sorts paths as the user typed them into those from the project's top, and names in the room's folder for
// what is in its home or beside the project. The room has all three where the user does, so a shell's ~ is right.
func (r *Room) splitPaths(paths []string) (inProject, outside []string, _ error) {
	for _, path := range paths {
		inside, err := r.InProject([]string{path})
		full := r.Absolute(path)
		if home := filepath.Clean(r.host.getenv("HOME")); hostpath.Within(full, home) { // which may go through a link
			full = r.Home + full[len(home):]
		}
		spelledOut := filepath.IsAbs(path) || path == "~" || strings.HasPrefix(path, homePrefix)
		switch beside := r.besidePath(); {
		case err == nil:
			inProject = append(inProject, inside...)
		case spelledOut && hostpath.Within(full, r.Home): // a stray .. must not empty the home
			outside = append(outside, state.HomeDir+full[len(r.Home):])
		case spelledOut && hostpath.Within(filepath.Dir(full), beside):
			outside = append(outside, besideDir+full[len(beside):])
		default:
			return nil, nil, fmt.Errorf("%w, or ~/PATH for the room's home folder", err)
		}
	}
	return inProject, outside, nil
}

// shownAs gives the path that the user knows for a name of splitPaths'.
func (r *Room) shownAs(name string) string {
	if inHome, ok := strings.CutPrefix(name, state.HomeDir+"/"); ok {
		return homePrefix + inHome
	}
	return r.besidePath() + strings.TrimPrefix(name, besideDir)
}

// namesIn lists what the room has in its home, or beside the project, by names in its folder.
func namesIn(dir *safefs.Dir, folder string) (names []string) {
	entries, _ := dir.Glance(folder) // it may have none
	for _, e := range entries {
		names = append(names, folder+"/"+e.Name)
	}
	return names
}

// findOutside describes what splitPaths has named. The home folder itself stands for all in it but git's settings.
func (r *Room) findOutside(dir *safefs.Dir, names []string) (found []string, described []discard.Difference, _ error) {
	if slices.Contains(names, state.HomeDir) {
		names = slices.DeleteFunc(append(names, namesIn(dir, state.HomeDir)...), func(name string) bool {
			return name == state.HomeDir || name == state.HomeDir+"/.gitconfig"
		})
	}
	slices.Sort(names)
	names = slices.Compact(names)
	for _, name := range names {
		if _, err := dir.Stat(name); safefs.Absent(err) {
			return nil, nil, fmt.Errorf("the room has no %q; %s shows what it has", r.shownAs(name), r.Command("run"))
		}
		described = append(described, discard.Difference{Path: r.shownAs(name), Status: changes.Added, Size: scan.Weigh(dir, name).Total})
	}
	return names, described, nil
}
