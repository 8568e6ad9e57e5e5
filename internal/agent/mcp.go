package agent

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/mcp"
)

// Servers returns the MCP servers that the user has set up for an agent, which need be neither installed nor logged in.
func Servers(name string, host mcp.Host) ([]mcp.Server, error) {
	a, err := find(name, host.Home)
	if err != nil {
		return nil, err
	}
	if a == nil || a.Name != name {
		return nil, fmt.Errorf("no agent is named %.80q; %s", name, askForAgent(host.Home))
	}
	settings, err := a.readSettings(Run{Command: []string{name}, Home: host.Home, Project: host.Project, Dir: host.Dir, Writable: host.Writable})
	if err != nil {
		return nil, err
	}
	return settings.servers(host), nil
}

// servers leaves out those of flags and of the project's files, which the agent in the room reads by itself.
func (s *hostSettings) servers(host mcp.Host) []mcp.Server {
	var files []mcp.Layer
	for _, l := range s.own {
		if l.file != "" || l.Var != "" {
			files = append(files, mcp.Layer{File: l.file, Values: l.values})
		}
	}
	return mcp.Read(host, s.agent.Preset, files)
}

// chooseServers returns the MCP servers that the run gets.
func (s *hostSettings) chooseServers() mcp.Choice {
	if s.run.Preset != "" {
		return mcp.Choice{}
	}
	return mcp.Choose(s.run.MCP, s.servers(s.run.MCP.Host))
}

// serversLeftOut names the MCP servers that the room goes without.
func (n *notices) serversLeftOut(names []string) {
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !n.isNew("server " + name) })
	if len(names) > 0 {
		n.say("%s goes without these MCP servers: %s; to see what they need and grant it: room import %[1]s", n.agent.Name, strings.Join(names, ", "))
	}
}

// serverSettings returns the function that gives a room's agent the chosen servers.
func (a *agent) serverSettings(chosen mcp.Choice) func(Room) []Addition {
	return func(room Room) []Addition {
		definitions := chosen.Definitions(room.Seed)
		if len(definitions) == 0 {
			return nil
		}
		return []Addition{{Path: a.MCP.Path, Values: table{a.MCP.Tables[len(a.MCP.Tables)-1]: definitions}}}
	}
}
