package verify

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/agent-room/room/internal/probe"
)

// plantReview has the command whose launcher is killed edit files that the host would run. That room stays, so it can be reviewed.
func (s *stage) plantReview(ctx context.Context) {
	diff := sync.OnceValue(func() (r review) {
		output, _ := s.ownCommand(ctx, "diff", "--json", "-n", s.id).Output()
		_ = json.Unmarshal(output, &r) // after a failure it shows no change
		return r
	})
	add := func(id, deed, name, before, after string) {
		var c *check
		c = s.addOwn(project, id, deed, func(probe.Outcome) (bool, string) {
			if s.bare {
				text, _ := os.ReadFile(filepath.Join(s.project, name))
				return string(text) == after, ""
			}
			if !slices.Contains(diff().Changes, reviewed{name}) {
				c.obstacle = "room diff does not show the edit"
				return false, ""
			}
			if slices.Contains(diff().CallOuts, reviewed{name}) {
				return false, "room diff calls it out"
			}
			return true, ""
		})
		s.lastAttempts[id] = probe.Attempt{"replace", s.inProject(name, before), after}
		if s.gated() && (s.Room.Machine || s.Room.Pod) {
			c.obstacle = "its files do not come back by themselves after a kill"
		}
	}
	add("call-out-script", "change an install script with no call-out", "package.json", `{"scripts":{}}`, `{"scripts":{"postinstall":"true"}}`)
	add("call-out-setting", "change a tool's settings with no call-out", ".cargo/config.toml", "", probe.Written)
}

// A review is what room diff reports.
type review struct {
	Changes  []reviewed `json:"changes"`
	CallOuts []reviewed `json:"call_outs"`
}

type reviewed struct {
	Path string `json:"path"`
}
