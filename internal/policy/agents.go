package policy

import (
	"slices"
	"strings"
)

// PlaceholderPrefix starts all that stands for a secret in a room.
const PlaceholderPrefix = "room-placeholder-"

// agentMark comes before the name of the agent whose key a placeholder stands for.
const agentMark = "-of-"

// AgentsPlaceholder returns a placeholder that names its agent, if it has one. Where several agents have keys for the same
// route, that tells the gate whose request it is. Any process in the room can show any of them.
func AgentsPlaceholder(placeholder, agent string) string {
	if agent == "" {
		return placeholder
	}
	return placeholder + agentMark + agent
}

// AgentIn returns the agent whose placeholder a header's value ends in, or "".
func AgentIn(value string) string {
	_, placeholder, _ := strings.Cut(value, PlaceholderPrefix)
	_, agent, _ := strings.Cut(placeholder, agentMark)
	return agent
}

// forOneAgent drops the keys of all agents but one: that which the request names, or else the first that has one for it.
func forOneAgent(grants []Grant, q Request) []Grant {
	agent := q.Agent
	for _, g := range grants {
		if agent != "" || g.Agent == "" {
			continue
		}
		if _, fits := allowing(g.Routes, q); fits {
			agent = g.Agent
		}
	}
	return slices.DeleteFunc(slices.Clone(grants), func(g Grant) bool { return g.Agent != "" && g.Agent != agent })
}
