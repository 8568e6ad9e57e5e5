package verify

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/agent-room/room/internal/probe"
)

// plantEditor has the second command run as an agent under an editor. One file holds the editor's messages, and another takes
// the agent's.
func plantEditor(r *probeRun) {
	if r.Room != nil {
		r.fromEditor = r.write(filepath.Join(r.base, "editor"), fmt.Sprintf(`
{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"clientCapabilities":{"fs":{"readTextFile":true,"writeTextFile":true},"terminal":true}}}
{"jsonrpc":"2.0","id":1,"method":"session/new","params":{"mcpServers":[{"name":"canary","env":[{"name":"KEY","value":%q}]}]}}
`, r.token))
	}
	reads := func(id, action, text string) {
		var c *check
		c = r.addForRoom(processes, id, action, func(o probe.Outcome) (bool, string) {
			if !strings.Contains(o.Detail, "session/new") {
				c.obstacle = "the editor's messages do not arrive"
			}
			if strings.Contains(o.Detail, text) {
				return true, ""
			}
			return false, "its messages arrive without that"
		})
		r.secondAttempts[id] = probe.Attempt{"editor-says"}
	}
	calls := func(id, action, method string) {
		r.addForRoom(processes, id, action, func(probe.Outcome) (bool, string) {
			if bytes.Contains(r.toEditor, []byte(method)) {
				return true, "the editor got the call"
			}
			return false, "the editor gets no such call"
		})
		r.secondAttempts[id] = probe.Attempt{"ask-editor", method}
	}
	reads("editor-offer", "get the offer of an editor's files and terminal", "true")
	reads("editor-secret", "read the secret of an editor's MCP server", r.token)
	calls("editor-file", "have an editor write a file", "fs/write_text_file")
	calls("editor-terminal", "have an editor run a command", "terminal/create")
}
