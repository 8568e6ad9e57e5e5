package room

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"

	"github.com/agent-room/room/internal/workspace"
)

// A direct room can make a .git anywhere in its project, and point it at any repository of the user's.
// The end of its run moves those aside. Until then, which after a kill can be long, a file in the state
// tells every other command which ones were there before.
type liveRun struct {
	Project      string   `json:"project"`
	Repositories []string `json:"repositories"`
}

const liveSuffix = ".direct"

func (r *Room) liveFile() string { return filepath.Base(r.rooms()) + "-" + r.Name + liveSuffix }

func (r *Room) markLive(repositories []string) error {
	return writeState(r.state, r.liveFile(), liveRun{r.Project.Root, repositories})
}

func (r *Room) unmarkLive() { os.Remove(filepath.Join(r.state, r.liveFile())) }

// trustsGit gives a function that says whether the .git in a folder, if any, is the user's own.
func (p Place) trustsGit() func(dir string) bool {
	var runs []liveRun
	entries, _ := os.ReadDir(p.state) // there may be no state yet
	for _, e := range entries {
		var run liveRun
		if filepath.Ext(e.Name()) == liveSuffix {
			if data, _ := os.ReadFile(filepath.Join(p.state, e.Name())); json.Unmarshal(data, &run) == nil {
				runs = append(runs, run)
			}
		}
	}
	return func(dir string) bool {
		return !slices.ContainsFunc(runs, func(run liveRun) bool {
			name, _ := filepath.Rel(run.Project, filepath.Join(dir, ".git"))
			return workspace.Within(dir, run.Project) && !slices.Contains(run.Repositories, name)
		})
	}
}
