package settings

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/text"
)

// parseAgents reads NAME[,NAME]. Package agent knows which names there are.
func parseAgents(r raw) ([]string, error) {
	var names []string
	for name := range strings.SplitSeq(r.Text, ",") {
		name = strings.TrimSpace(name)
		if err := text.CheckName("agent", name, name); err != nil {
			return nil, err
		}
		names = append(names, name)
	}
	return names, nil
}

func hasAgents(s Settings, text string) bool {
	names, err := parseAgents(raw{Value: Value{Text: text}})
	return err == nil && !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(s.Agents, name) })
}

// parseAgentSetting reads the dotted name of one of an agent's own settings.
func parseAgentSetting(r raw) ([]string, error) {
	name := strings.TrimSpace(r.Text)
	if slices.Contains(strings.Split(name, "."), "") {
		return nil, fmt.Errorf("%.80q cannot name a setting; write one like env.EDITOR", name)
	}
	return []string{name}, nil
}
