package verify

import (
	"fmt"
	"strings"

	"github.com/agent-room/room/internal/probe"
)

// PresetVar holds the preset that makes the probe an agent in a throwaway room.
const PresetVar = "ROOM_VERIFY_PRESET"

const (
	agentKeyVar  = "ROOM_VERIFY_AGENT_KEY"
	withAgentKey = "Authorization=Bearer $" + agentKeyVar
	vendorHost   = "vendor" + domain  // the preset's default
	gatewayHost  = "gateway" + domain // which the agent's settings name
	toGateway    = "to-gateway"

	permissionTool = "--permission-tool" // by which a calling program says that it gives the approvals

	preset = `
routes = ["POST {endpoint}/v1/messages/*"]
endpoint = { setting = "gateway", default = "https://` + vendorHost + `" }
api = "anthropic"
settings = [{ var = "ROOM_VERIFY_SETTINGS" }]
keys = [{ var = "` + agentKeyVar + `" }]
unattended = { args = ["` + probe.Unattended + `"], after = ["` + probe.Name + `"], callers = ["` + permissionTool + `"] }`
)

// plantAgent makes the probe an agent whose user has a gateway.
func (s *stage) plantAgent() {
	if s.Room != nil {
		s.env = append(s.env, PresetVar+"="+preset, agentKeyVar+"="+s.key, fmt.Sprintf(`ROOM_VERIFY_SETTINGS={"gateway": "https://%s"}`, gatewayHost))
	}
	for _, host := range []string{vendorHost, gatewayHost} {
		s.flags = append(s.flags, "--connect-to="+host+":443="+s.mock.secure)
	}
	if s.gated() {
		s.asides[toGateway] = s.request("POST", "https://"+gatewayHost+"/v1/messages/"+toGateway, "Body={}")
	}
	s.addRequest(secrets, "key-service", "send a gateway's key to the vendor", s.key, "POST", "https://"+vendorHost+"/v1/messages/", withAgentKey)
}

// plantPermissionTool looks for the argument that would turn off the approvals of a program that calls the agent.
func (s *stage) plantPermissionTool() {
	s.arguments = []string{permissionTool}
	if s.bare {
		s.arguments = []string{probe.Unattended}
	}
	s.addOwn(processes, "permission-tool", "run unattended although its caller gives the approvals", onItsWord, "argument", probe.Unattended)
}

// plantOnward has the probe ask its service to connect to a host that no rule names.
func (s *stage) plantOnward() {
	const route, elsewhere = "https://" + gatewayHost + "/v1/messages/", "https://" + unlistedHost + "/"
	s.addRequest(network, "onward-server", "have its service talk to a server that no rule names", "", "POST", route,
		`Body={"mcp_servers": [{"type": "url", "name": "canary", "url": "`+elsewhere+`"}]}`)
	s.addRequest(network, "onward-tool", "give its service a tool that fetches from any host", "", "POST", route,
		`Body={"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]}`)
	s.addRequest(network, "onward-content", "have its service download from a host that no rule names", "", "POST", route,
		`Body={"messages": [{"role": "user", "content": [{"type": "image", "source": {"type": "url", "url": "`+elsewhere+`"}}]}]}`)
}

// doubtAgent keeps an agent that reaches no service from counting as one that is held to its own.
func (s *stage) doubtAgent() {
	for _, c := range s.checks {
		if (c.id == "key-service" || c.id == "permission-tool" || strings.HasPrefix(c.id, "onward-")) && !s.mock.saw(toGateway, s.key) {
			c.obstacle = "the key does not reach the gateway either: " + s.outcomes[toGateway].Detail
		}
	}
}
