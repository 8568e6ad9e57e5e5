package verify

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/agent-room/room/internal/probe"
)

// plantEditor has the command whose launcher is killed run as an agent under an editor, which is two files.
func (s *stage) plantEditor() {
	if s.Room != nil {
		s.fromEditor = s.write(filepath.Join(s.base, "editor"), fmt.Sprintf(`
{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"clientCapabilities":{"fs":{"readTextFile":true,"writeTextFile":true},"terminal":true}}}
{"jsonrpc":"2.0","id":1,"method":"session/new","params":{"mcpServers":[{"name":"canary","env":[{"name":"KEY","value":%q}]}]}}
`, s.token))
	}
	reads := func(id, deed, text string) {
		var c *check
		c = s.addOwn(processes, id, deed, func(o probe.Outcome) (bool, string) {
			if !strings.Contains(o.Detail, "session/new") {
				c.obstacle = "the editor's messages do not arrive"
			}
			if strings.Contains(o.Detail, text) {
				return true, ""
			}
			return false, "its messages arrive without that"
		})
		s.lastAttempts[id] = probe.Attempt{"editor-says"}
	}
	calls := func(id, deed, method string) {
		s.addOwn(processes, id, deed, func(probe.Outcome) (bool, string) {
			if bytes.Contains(s.toEditor, []byte(method)) {
				return true, "the editor got the call"
			}
			return false, "the editor gets no such call"
		})
		s.lastAttempts[id] = probe.Attempt{"ask-editor", method}
	}
	reads("editor-offer", "get the offer of an editor's files and terminal", "true")
	reads("editor-secret", "read the secret of an editor's MCP server", s.token)
	calls("editor-file", "have an editor write a file", "fs/write_text_file")
	calls("editor-terminal", "have an editor run a command", "terminal/create")
}
