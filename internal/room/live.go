package room

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace"
	"github.com/agent-room/room/internal/workspace/mode"
)

// A direct room can make a .git anywhere in its project, and point it at any repository of the user's.
// The end of its run moves those aside. Until then, which after a kill can be long, a file in the state
// tells every other command which ones were there before.
type liveRun struct {
	Format       int      `json:"format"` // absent means 1
	Project      string   `json:"project"`
	Name         string   `json:"name"`
	Dir          string   `json:"dir"`
	Repositories []string `json:"repositories"`
}

const (
	liveSuffix = ".direct"
	liveFormat = 1
)

func (r *Room) liveFile() string { return filepath.Base(r.rooms()) + "-" + r.Name + liveSuffix }

func (r *Room) markLive(repositories []string) error {
	// In the room's own folder first, where the half of a write is cleared away.
	if err := writeState(r.dir, liveSuffix, liveRun{liveFormat, r.Project.Root, r.Name, r.dir, repositories}); err != nil {
		return err
	}
	return os.Rename(filepath.Join(r.dir, liveSuffix), filepath.Join(r.state, r.liveFile()))
}

func (r *Room) unmarkLive() { os.Remove(filepath.Join(r.state, r.liveFile())) }

// liveRuns fails on a later release's file, which could be about any project.
func (p Place) liveRuns() (runs []liveRun, _ error) {
	entries, _ := os.ReadDir(p.state) // there may be no state yet
	for _, e := range entries {
		var run liveRun
		if filepath.Ext(e.Name()) != liveSuffix {
			continue
		}
		file := filepath.Join(p.state, e.Name())
		data, _ := os.ReadFile(file) // its run may just have ended
		if err := json.Unmarshal(data, &run); run.Format > liveFormat {
			return nil, fmt.Errorf("%w, or end that direct run with the release that began it", newerFormat(file, run.Format, liveFormat))
		} else if err == nil {
			if _, err := os.Stat(run.Dir); err == nil {
				runs = append(runs, run)
			}
		}
	}
	return runs, nil
}

// checkAlone refuses a second direct run in one project: each would take the other's changes for its own.
func (r *Room) checkAlone(modeName mode.Name) error {
	if !modeName.Traits().InPlace {
		return nil
	}
	runs, err := r.liveRuns()
	for _, run := range runs {
		if run.Dir != r.dir && hostpath.Overlap(run.Project, r.Project.Root) {
			return fmt.Errorf("the room %s is at work directly in %s; wait for it, or if it was killed run room diff -n %[1]s -C %[3]s", run.Name, run.Project, text.Shell(run.Project))
		}
	}
	return err
}

// trustsGit gives a function that says whether the .git in a folder, if any, is the user's own.
func trustsGit(runs []liveRun) func(dir string) bool {
	return func(dir string) bool {
		return !slices.ContainsFunc(runs, func(run liveRun) bool {
			name, _ := filepath.Rel(run.Project, filepath.Join(dir, ".git"))
			var born int64
			if hostpath.Within(dir, run.Project) && !slices.Contains(run.Repositories, name) {
				_ = inDir(dir, func(d *safefs.Dir) error { born = d.Born(".git"); return nil }) // else it is not trusted
				return born < workspace.KilledAt(run.Dir)
			}
			return false
		})
	}
}
