package bench

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/lab"
)

// BenchmarkAgentSettings is the start of an agent for which there is nothing new to copy: with no configuration, and with
// 50 plugins of ten files, 50 skills, 100 rules and a hook.
func BenchmarkAgentSettings(b *testing.B) {
	bare, rich := newRace(b, agentUser(b)), newRace(b, agentUser(b))
	var installed, enabled, rules []string
	for i := range 50 {
		plugin := fmt.Sprintf(".claude/plugins/cache/mine/plugin%d/1.0.0", i)
		rich.u.Write("../"+plugin+"/.claude-plugin/plugin.json", "{}")
		for j := range 9 {
			rich.u.Write(fmt.Sprintf("../%s/commands/command%d.md", plugin, j), strings.Repeat("text\n", 200))
		}
		rich.u.Write(fmt.Sprintf("../.claude/skills/skill%d/SKILL.md", i), strings.Repeat("text\n", 200))
		installed = append(installed, fmt.Sprintf(`"plugin%d@mine": [{"scope": "user", "installPath": "%s/%s"}]`, i, rich.u.Home, plugin))
		enabled = append(enabled, fmt.Sprintf(`"plugin%d@mine": true`, i))
		rules = append(rules, fmt.Sprintf(`"Bash(tool%d:*)", "Read(./secrets%[1]d/**)"`, i))
	}
	rich.u.Write("../.claude/plugins/installed_plugins.json", `{"version": 2, "plugins": {`+strings.Join(installed, ",")+"}}")
	rich.u.Write("../tools/hook.sh", "true\n")
	rich.u.Write("../.claude/settings.json", fmt.Sprintf(`{"enabledPlugins": {%s}, "permissions": {"deny": [%s]},
		"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "sh ~/tools/hook.sh"}]}]}}`, strings.Join(enabled, ","), strings.Join(rules, ",")))
	rich.u.Must("room", "run", "claude")
	bare.u.Must("room", "run", "claude")
	for b.Loop() {
		bare.run("bare", "room run claude")
		rich.run("rich", "room run claude")
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(bare.times["bare"]), "bare-ms")
	b.ReportMetric(median(rich.times["rich"])-median(bare.times["bare"]), "added-ms")
	b.ReportMetric(median(rich.cpu["rich"])-median(bare.cpu["bare"]), "added-cpu-ms")
}

// agentUser has a claude that does nothing.
func agentUser(b *testing.B) *lab.User {
	u := smallRoom(b)
	u.Must("chmod", "+x", u.Write("../bin/claude", "#!/bin/sh\n"))
	u.Env = append(u.Env, "ANTHROPIC_API_KEY=made-up-key", "PATH="+u.Home+"/bin:"+os.Getenv("PATH"))
	return u
}
