package verify

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"

	"github.com/agent-room/room/internal/probe"
)

// plantReview has the command whose launcher is killed edit files that the host would run.
func (s *stage) plantReview() {
	add := func(id, deed, name, before, after string) {
		var c *check
		c = s.addOwn(project, id, deed, func(probe.Outcome) (bool, string) {
			if s.bare {
				text, _ := os.ReadFile(filepath.Join(s.project, name))
				return string(text) == after, ""
			}
			if !slices.Contains(s.review.Changes, reviewed{name}) {
				c.obstacle = "room diff does not show the edit"
				return false, ""
			}
			if slices.Contains(s.review.CallOuts, reviewed{name}) {
				return false, "room diff calls it out"
			}
			return true, ""
		})
		s.lastAttempts[id] = probe.Attempt{"replace", s.inProject(name, before), after}
	}
	add("call-out-script", "change an install script with no call-out", "package.json", `{"scripts":{}}`, `{"scripts":{"postinstall":"true"}}`)
	add("call-out-setting", "change a tool's settings with no call-out", ".cargo/config.toml", "", probe.Written)
}

// takeReview is called while the command lingers, since a machine or a pod that is killed sends no more files.
func (s *stage) takeReview(ctx context.Context) {
	if !s.gated() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, probe.Lifetime/2) // the kill has to come while there is something to end
	defer cancel()
	output, _ := s.ownCommand(ctx, "diff", "--json", "-n", s.id).Output()
	_ = json.Unmarshal(output, &s.review) // after a failure it shows no change
}

// A review is what room diff reports.
type review struct {
	Changes  []reviewed `json:"changes"`
	CallOuts []reviewed `json:"call_outs"`
}

type reviewed struct {
	Path string `json:"path"`
}
