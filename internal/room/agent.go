package room

import (
	"errors"
	"fmt"
	"maps"
	"os"

	"github.com/agent-room/room/internal/agent"
	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/policy"
)

// An agentPlan is what a run has from the preset of its command.
type agentPlan struct {
	agent *agent.Agent
	keys  []agentKey
	plain string // the name of an agent that runs without its preset
}

// joinCommand gives what to execute for a command that joins the running room, whose plan p is.
func (p *plan) joinCommand(r *Room, argv []string) ([]string, error) {
	a, err := agent.For(argv[0], config.AgentsDir(r.home), r.home)
	switch {
	case a == nil || a.Name == p.plain:
		return argv, err
	case p.agent == nil || p.agent.Name != a.Name:
		return nil, fmt.Errorf("the room was not started with %s's key and routes, and joining adds none; stop it first, or use another room with -n NAME", a.Name)
	}
	return p.agent.Command(append([]string{p.argv[0]}, argv[1:]...)), nil
}

// readPreset applies the preset that the command's name chooses, if any.
func (p *plan) readPreset(r *Room, o Options) (err error) {
	if p.agent, err = agent.For(p.argv[0], config.AgentsDir(r.home), r.home); p.agent == nil {
		return err
	}
	if err := p.showInstall(r.Place); err != nil {
		return err
	}
	if err := p.chooseKeys(r, o); errors.Is(err, errOwnKey) {
		p.remarks = append(p.remarks, fmt.Sprintf("%s has none of its usual keys, so it runs as any command does, without its preset; otherwise %v", p.agent.Name, p.agent.NoKey()))
		p.agent, p.plain = nil, p.agent.Name
		return nil
	} else if err != nil {
		return err
	}
	p.argv = p.agent.Command(p.argv)
	maps.Copy(p.env, p.agent.Env)
	for _, name := range p.agent.Pass {
		if value := os.Getenv(name); value != "" {
			p.env[name] = value
		}
	}
	allow, err := policy.ParseRules(p.agent.Allow)
	if err != nil {
		return err
	}
	p.policy.Allow = append(p.policy.Allow, allow...)
	return nil
}
