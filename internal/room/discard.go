package room

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace"
)

// homePrefix starts a path in the room's home folder, in reports.
const homePrefix = "~/"

// Discard drops the room's changes at some paths of the project, and deletes paths of its home folder, if confirm agrees.
// It works on a full disk.
func (r *Room) Discard(ctx context.Context, paths []string, confirm func(*workspace.Discard) bool) (plan *workspace.Discard, done bool, err error) {
	inProject, inHome, err := r.splitPaths(paths)
	if err != nil {
		return nil, false, err
	}
	r.diskMayBeFull = true
	err = r.Review(ctx, func(w *workspace.Workspace) error {
		for _, path := range inProject {
			if !w.Knows(path) {
				return fmt.Errorf("%q is in neither the room nor the project; %s lists the changes", path, r.Command("diff", "--name-status"))
			}
		}
		if plan, err = w.PlanDiscard(ctx, inProject); err != nil {
			return err
		}
		return inDir(filepath.Join(r.dir, homeDir), func(home *safefs.Dir) error {
			doomed, err := r.findInHome(home, inHome)
			if err != nil {
				return err
			}
			shown := *plan
			shown.Files = slices.Concat(plan.Files, doomed)
			if done = len(shown.Files)+len(plan.Dropped) == 0 || confirm(&shown); !done {
				plan = &shown
				return nil
			}
			for _, d := range doomed {
				if err := home.RemoveAll(strings.TrimPrefix(d.Path, homePrefix)); err != nil {
					return err
				}
			}
			err = w.Discard(ctx, plan)
			plan.Files = append(plan.Files, doomed...)
			return err
		})
	})
	return plan, done, err
}

// splitPaths sorts paths as the user typed them into those from the project's top and those from the home folder.
// The room has both where the user does, so a shell's ~ names the room's home too.
func (r *Room) splitPaths(paths []string) (inProject, inHome []string, _ error) {
	for _, path := range paths {
		inside, err := r.InProject([]string{path})
		if err == nil {
			inProject = append(inProject, inside...)
			continue
		}
		spelledOut := filepath.IsAbs(path) || path == "~" || strings.HasPrefix(path, homePrefix) // a stray .. must not empty the home
		full := r.absolute(path)
		if given := filepath.Clean(os.Getenv("HOME")); workspace.Within(full, given) {
			full = r.home + full[len(given):]
		}
		if !spelledOut || !workspace.Within(full, r.home) {
			return nil, nil, fmt.Errorf("%w, or ~/PATH for the room's home folder", err)
		}
		inHome = append(inHome, filepath.Clean("."+full[len(r.home):]))
	}
	return inProject, inHome, nil
}

// findInHome describes paths of the room's home folder. The folder itself stands for all in it but git's settings.
func (r *Room) findInHome(home *safefs.Dir, paths []string) (found []workspace.Difference, err error) {
	if slices.Contains(paths, ".") {
		if paths, err = home.Names(); err != nil {
			return nil, err
		}
		paths = slices.DeleteFunc(paths, func(name string) bool { return name == ".gitconfig" })
	}
	slices.Sort(paths)
	for _, name := range slices.Compact(paths) {
		if _, err := home.Stat(name); safefs.Absent(err) {
			return nil, fmt.Errorf("the room's home folder has no %q; %s shows what it has", homePrefix+name, r.Command("run")+" sh -c 'ls -A ~'")
		}
		found = append(found, workspace.Difference{Path: homePrefix + name, Status: workspace.Added, Size: workspace.Weigh(home, name).Total})
	}
	return found, nil
}
