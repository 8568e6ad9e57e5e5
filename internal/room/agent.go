package room

import (
	"errors"
	"fmt"
	"maps"
	"slices"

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
func (p *plan) joinCommand(r *Room, argv []string, underEditor bool) ([]string, error) {
	a, err := agent.For(argv[0], config.AgentsDir(r.Home), r.Home)
	switch {
	case a == nil || a.Name == p.plain:
		return argv, err
	case p.agent == nil || p.agent.Name != a.Name:
		return nil, fmt.Errorf("the room was not started with %s's key and routes, and joining adds none; stop it first, or use another room with -n NAME", a.Name)
	}
	return p.agent.Command(append([]string{p.argv[0]}, argv[1:]...), underEditor), nil
}

// findAgent sets the agent that the command is, if any, and gives the room its program.
func (p *plan) findAgent(r *Room, o Options) (err error) {
	if o.Rehearsal && o.RehearsalPreset != "" {
		p.agent, err = agent.Parse("probe", o.RehearsalPreset, r.Home)
		return err
	}
	if p.agent, err = agent.For(p.argv[0], config.AgentsDir(r.Home), r.Home); p.agent == nil {
		return err
	}
	return p.showInstall(r)
}

// readPreset applies the preset that the command's name chooses, if any.
func (p *plan) readPreset(r *Room, o Options) error {
	if err := p.findAgent(r, o); p.agent == nil || err != nil {
		return err
	}
	settings, err := p.agent.ReadSettings(agent.Start{
		Dir: r.Dir, Root: r.Project.Root, Args: p.argv[1:],
		Changeable: func(path string) bool { return p.changeable(r, path) },
		Passed:     func(name string) string { return p.passedValue(name) },
	})
	if err != nil {
		return err
	}
	if err := p.chooseKeys(r, settings); errors.As(err, new(noKeyError)) && p.bringsItsOwn() {
		p.remarks = append(p.remarks, fmt.Sprintf("%s has none of its usual keys, so it runs as any command does, without its preset; otherwise %v", p.agent.Name, err))
		p.agent, p.plain = nil, p.agent.Name
		return nil
	} else if err != nil {
		return err
	}
	p.argv = p.agent.Command(p.argv, o.ACP)
	maps.Copy(p.env, p.agent.Env)
	if carried := settings.Carried(p.ways()); carried != "" {
		p.env[p.agent.Carry.Var] = carried
	}
	for _, name := range p.agent.Pass {
		if value := settings.Variable(name).Value(); value != "" {
			p.env[name] = value
		}
	}
	p.policy.APIs = p.apis()
	allow, err := policy.ParseRules(p.agent.Allow)
	if err != nil {
		return err
	}
	p.policy.Allow = append(p.policy.Allow, allow...)
	return nil
}

// apis says where the agent's requests are judged: wherever a secret under the name of one of its keys goes.
func (p *plan) apis() (apis []policy.API) {
	for _, key := range p.keys {
		var routes []policy.Rule
		for _, s := range p.wanted {
			if s.Var == key.Var || slices.Contains(key.Vars, s.Var) {
				routes = append(routes, s.Routes...)
			}
		}
		apis = append(apis, key.APIOn(routes))
	}
	return apis
}
