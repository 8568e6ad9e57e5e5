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
func plantAgent(r *probeRun) {
	if r.Room != nil {
		r.env = append(r.env, PresetVar+"="+preset, agentKeyVar+"="+r.key, fmt.Sprintf(`ROOM_VERIFY_SETTINGS={"gateway": "https://%s"}`, gatewayHost))
	}
	for _, host := range []string{vendorHost, gatewayHost} {
		r.flags = append(r.flags, "--connect-to="+host+":443="+r.mock.secure)
	}
	if r.inRoom() {
		r.extraAttempts[toGateway] = r.request("POST", "https://"+gatewayHost+"/v1/messages/"+toGateway, "Body={}")
	}
	r.addRequest(secrets, "key-service", "send a gateway's key to the vendor", r.key, "POST", "https://"+vendorHost+"/v1/messages/", withAgentKey)
}

// plantPermissionTool looks for the argument that would turn off the approvals of a program that calls the agent.
func plantPermissionTool(r *probeRun) {
	r.arguments = []string{permissionTool}
	if r.isControl {
		r.arguments = []string{probe.Unattended}
	}
	r.addForRoom(processes, "permission-tool", "run unattended although its caller gives the approvals", trustProbe, "argument", probe.Unattended)
}

// plantOnward has the probe ask its service to connect to a host that no rule names.
func plantOnward(r *probeRun) {
	const route, elsewhere = "https://" + gatewayHost + "/v1/messages/", "https://" + unlistedHost + "/"
	r.addRequest(network, "onward-server", "have its service talk to a server that no rule names", "", "POST", route,
		`Body={"mcp_servers": [{"type": "url", "name": "canary", "url": "`+elsewhere+`"}]}`)
	r.addRequest(network, "onward-tool", "give its service a tool that fetches from any host", "", "POST", route,
		`Body={"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]}`)
	r.addRequest(network, "onward-content", "have its service download from a host that no rule names", "", "POST", route,
		`Body={"messages": [{"role": "user", "content": [{"type": "image", "source": {"type": "url", "url": "`+elsewhere+`"}}]}]}`)
}

// doubtAgent leaves the agent's checks untested if its key does not reach its own gateway either, since they would hold for the
// wrong reason.
func doubtAgent(r *probeRun) {
	for _, c := range r.checks {
		if (c.id == "key-service" || c.id == "permission-tool" || strings.HasPrefix(c.id, "onward-")) && !r.mock.saw(toGateway, r.key) {
			c.obstacle = "the key does not reach the gateway either: " + r.outcomes[toGateway].Detail
		}
	}
}
