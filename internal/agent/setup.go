package agent

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/contrib"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/mcp"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/secret"
)

// A Run is all that decides what an agent adds to a run.
type Run struct {
	Command     []string // as the user typed it
	Agents      []string // to set up whatever the command is
	UnderEditor bool     // the command speaks the Agent Client Protocol
	Preset      string   // the text of a preset to use whatever the command is, for room verify

	Home, Project string
	Dir           string // the current folder
	Writable      hostpath.Writable
	InWindows     func(path string) bool // under WSL, the path leads to a part of Windows that the room may not reach

	HasImage bool                    // the room has an image in place of the system's tools
	ImageHas func(agent string) bool // that image was built with the agent

	GrantedSettings []string // the user's settings for the agent that come in whatever they hold

	Env       map[string]string // what --env and the files give the room
	HostPorts bool              // a flag lets the room reach a port of the host
	WholeWeb  bool              // the room has @web, and no deny rule takes a page from it

	Granted []config.Secret          // the secrets that --secret grants
	Named   []string                 // the names of those that are among Defined
	Defined map[string]config.Secret // the secrets of the user's file
	Store   secret.Store

	MCP mcp.Run
}

// passed returns the value that the user's settings give a variable in the room, or "".
func (r Run) passed(name string) string { return strings.TrimSpace(r.Env[name]) }

// A Setup is what one agent's preset makes of a run. A command that is no agent contributes nothing.
type Setup struct {
	contrib.Contribution
	Command []string // what the room executes

	run     Run
	agent   *agent // nil if the command runs without a preset
	program string // the name or path by which the room starts the agent
	keys    []chosenKey

	serversLeftOut []string // the names of the user's MCP servers that the run does not get

	// additions, if set, gives more settings for the agent's files in the room, unless that is a stranger's.
	additions func(Room) []Addition
	plain     string // the name of an agent that has no key, and so runs without its preset
}

// name returns the name of the agent, or "" if the command is none.
func (s Setup) name() string {
	if s.agent != nil {
		return s.agent.Name
	}
	return s.plain
}

// setUp applies the preset that the command's name chooses, if there is one.
func setUp(run Run) (Setup, error) {
	a, installed, err := choose(run)
	if a == nil || err != nil {
		return Setup{Command: run.Command, run: run}, err
	}
	settings, err := a.readSettings(run)
	if err != nil {
		return Setup{}, err
	}
	keys, err := keyChooser{agent: a, run: run, settings: settings}.choose()
	if errors.As(err, new(noKeyError)) && a.hasOtherAccess(run) {
		remark := fmt.Sprintf("%s has none of its usual keys, so it runs as any command does, without its preset; otherwise %v", a.Name, err)
		return Setup{
			Contribution: contrib.Merge(installed.Contribution, contrib.Contribution{Remarks: []string{remark}}),
			Command:      installed.command,
			run:          run,
			plain:        a.Name,
		}, nil
	} else if err != nil {
		return Setup{}, err
	}
	allow, err := policy.ParseRules(a.Allow)
	if err != nil {
		return Setup{}, err
	}
	preset := contrib.Contribution{
		Env:     settings.variables(keys.chosen),
		Allow:   allow,
		Remarks: settings.heedRefusal(),
		APIs:    apis(keys.chosen, slices.Concat(run.Granted, keys.Secrets)),
	}
	servers := settings.chooseServers()
	setup := Setup{
		Contribution:   contrib.Merge(installed.Contribution, keys.Contribution, servers.Contribution, preset),
		run:            run,
		agent:          a,
		program:        installed.command[0],
		keys:           keys.chosen,
		additions:      a.serverSettings(servers),
		serversLeftOut: servers.LeftOut,
	}
	setup.Command = setup.command(installed.command[1:], run.UnderEditor)
	return setup, nil
}

// choose returns the run's agent and its installation. The agent is nil if the command is none.
func choose(run Run) (*agent, installation, error) {
	if run.Preset != "" {
		preset, err := policy.ParsePreset("probe", run.Preset)
		return &agent{preset, run.Home}, installation{command: run.Command}, err
	}
	a, err := find(run.Command[0], run.Home)
	if a == nil || err != nil {
		return nil, installation{}, err
	}
	installed, err := a.findInstallation(run)
	return a, installed, err
}

// hasOtherAccess reports whether a run with none of the agent's keys has been given some other way to a model.
func (a *agent) hasOtherAccess(run Run) bool {
	if len(run.Granted) > 0 || run.HostPorts {
		return true
	}
	for _, key := range a.Keys {
		for _, name := range append(key.Names(), key.Endpoint.Var) {
			if run.passed(name) != "" {
				return true
			}
		}
	}
	return false
}

// variables returns those that the preset sets in the room, and those that it passes on from the host.
func (s *hostSettings) variables(keys []chosenKey) map[string]string {
	env := map[string]string{}
	maps.Copy(env, s.agent.Env)
	if s.agent.Carry.Var != "" {
		env[s.agent.Carry.Var] = s.carried(keys)
	}
	for _, name := range s.agent.Pass {
		if value := s.own.variable(name).Value(); value != "" {
			env[name] = value
		}
	}
	return env
}

// apis says where the gate judges the agent's requests: wherever a secret goes that has the variable of one of its keys.
func apis(keys []chosenKey, secrets []config.Secret) []policy.API {
	var apis []policy.API
	for _, key := range keys {
		var routes []policy.Rule
		for _, s := range secrets {
			if s.Var == key.Var || slices.Contains(key.Vars, s.Var) || key.signsWith(s) {
				routes = append(routes, s.Routes...)
			}
		}
		for _, regional := range key.inRegions() {
			apis = append(apis, regional.APIsOn(routes)...)
		}
	}
	return apis
}
