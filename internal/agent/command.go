package agent

import (
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/session"
)

// A Command is a command line with the preset that its name chooses, if any. What it says holds even where the command then
// joins a room or runs without the preset.
type Command struct {
	args  []string
	agent *agent
}

// Identify looks a command's preset up. No arguments mean a shell.
func Identify(args []string, home string) (Command, error) {
	if len(args) == 0 {
		return Command{}, nil
	}
	a, err := find(args[0], home)
	return Command{args, a}, err
}

// SpeaksACP reports whether the command speaks the Agent Client Protocol. One that has no preset is judged by the usual flags.
func (c Command) SpeaksACP() bool {
	if c.agent == nil {
		return len(c.args) > 0 && policy.HasACPFlag(c.args)
	}
	return c.agent.SpeaksACP(c.args)
}

// Sessions says where the command keeps its sessions, and reports whether it is an agent.
func (c Command) Sessions() (session.Agent, bool) {
	if c.agent == nil {
		return session.Agent{}, false
	}
	return session.Agent{Sessions: c.agent.Sessions, Env: c.agent.Env, OnHost: c.agent.onHost}, true
}
