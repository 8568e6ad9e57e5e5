package room

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace"
)

// A direct room can make a .git anywhere in its project, and point it at any repository of the user's.
// The end of its run moves those aside. Until then, which after a kill can be long, a file in the state
// tells every other command which ones were there before.
type liveRun struct {
	Project      string   `json:"project"`
	Name         string   `json:"name"`
	Dir          string   `json:"dir"`
	Repositories []string `json:"repositories"`
}

const liveSuffix = ".direct"

func (r *Room) liveFile() string { return filepath.Base(r.rooms()) + "-" + r.Name + liveSuffix }

func (r *Room) markLive(repositories []string) error {
	return writeState(r.state, r.liveFile(), liveRun{r.Project.Root, r.Name, r.dir, repositories})
}

func (r *Room) unmarkLive() { os.Remove(filepath.Join(r.state, r.liveFile())) }

func (p Place) liveRuns() (runs []liveRun) {
	entries, _ := os.ReadDir(p.state) // there may be no state yet
	for _, e := range entries {
		var run liveRun
		if filepath.Ext(e.Name()) != liveSuffix {
			continue
		}
		if data, _ := os.ReadFile(filepath.Join(p.state, e.Name())); json.Unmarshal(data, &run) == nil {
			if _, err := os.Stat(run.Dir); err == nil {
				runs = append(runs, run)
			}
		}
	}
	return runs
}

// checkAlone refuses a second direct run in one project: each would take the other's changes for its own.
func (r *Room) checkAlone(mode workspace.Mode) error {
	if mode != workspace.Direct {
		return nil
	}
	for _, run := range r.liveRuns() {
		if run.Dir != r.dir && (workspace.Within(run.Project, r.Project.Root) || workspace.Within(r.Project.Root, run.Project)) {
			return fmt.Errorf("the room %s is at work directly in %s; wait for it, or if it was killed run room diff -n %[1]s -C %[3]s", run.Name, run.Project, text.Shell(run.Project))
		}
	}
	return nil
}

// trustsGit gives a function that says whether the .git in a folder, if any, is the user's own.
func (p Place) trustsGit() func(dir string) bool {
	runs := p.liveRuns()
	return func(dir string) bool {
		return !slices.ContainsFunc(runs, func(run liveRun) bool {
			name, _ := filepath.Rel(run.Project, filepath.Join(dir, ".git"))
			var born int64
			if workspace.Within(dir, run.Project) && !slices.Contains(run.Repositories, name) {
				_ = inDir(dir, func(d *safefs.Dir) error { born = d.Born(".git"); return nil }) // else it is not trusted
				return born < workspace.KilledAt(run.Dir)
			}
			return false
		})
	}
}
