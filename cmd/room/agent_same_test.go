//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// A powerUser has a rich configuration for one agent, and a turn that uses it and each built-in tool that reaches the network.
type powerUser struct {
	files      map[string]string // in the home folder; HOME stands for its path, and a script is made executable
	flags      []string          // for both
	unattended []string          // the flags that make the agent outside as unattended as the one in a room
	calls      []toolCall
	shown      []string // in the requests of both, since two agents that ignore a setting would agree too
	// differs has all that may differ between the two, besides what is new in every run. It is the list in docs/agents.md.
	differs []difference
}

// A difference is text that is taken out of both sides' requests before they are compared.
type difference struct{ what, pattern string }

var newInEveryRun = []difference{
	{"identifiers", `[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\b[0-9a-f]{64}\b|ses_\w+`},
	{"times", `\d{4}-\d\d-\d\d[T \d:.Z]*|\d{13}|\b\d{10}(\.\d+)?\b|Wall time:? [\d.]+|"wall_time_seconds\\*":[\d.e-]+|"chunk_id\\*":\\*"\w+`},
	{"process numbers", `PGID: \d+`},
}

const (
	page       = "https://docs.example.com/page"
	skillFile  = "---\nname: %s\ndescription: Comes from a plugin.\n---\nDo it.\n"
	echoesJSON = "#!/bin/sh\ncat >/dev/null\necho '{\"hookSpecificOutput\": {\"hookEventName\": \"%s\", \"additionalContext\": \"said by the hook\"}}'\n"
)

var powerUsers = map[string]powerUser{
	"claude": {
		files: map[string]string{
			".claude/settings.json": `{
				"model": "haiku", "outputStyle": "Explanatory", "language": "Welsh", "includeCoAuthoredBy": false,
				"env": {"CLAUDE_CODE_MAX_OUTPUT_TOKENS": "4321", "DATABASE_PASSWORD": "` + madeUpRefresh + `"},
				"permissions": {"deny": ["Bash(rm:*)", "NotebookEdit"]},
				"hooks": {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "~/tools/context.sh"}]}]},
				"statusLine": {"type": "command", "command": "~/tools/context.sh"},
				"enabledPlugins": {"knots@mine": true}}`,
			".claude/CLAUDE.md":      "Always mention pelicans. @~/notes/style.md\n",
			"notes/style.md":         "Imported style.\n",
			"tools/context.sh":       fmt.Sprintf(echoesJSON, "UserPromptSubmit"),
			".claude/agents/tern.md": "---\nname: tern\ndescription: Reviews.\n---\nReview.\n",
			".claude/plugins/installed_plugins.json": `{"version": 2, "plugins": {"knots@mine": [{"scope": "user", "version": "1.0.0",
				"installPath": "HOME/.claude/plugins/cache/mine/knots/1.0.0", "installedAt": "2026-01-01T00:00:00.000Z"}]}}`,
			".claude/plugins/known_marketplaces.json": `{"mine": {"source": {"source": "github", "repo": "example/mine"},
				"installLocation": "HOME/.claude/plugins/marketplaces/mine", "lastUpdated": "2026-01-01T00:00:00.000Z"}}`,
			".claude/plugins/marketplaces/mine/.claude-plugin/marketplace.json": `{"name": "mine", "owner": {"name": "me"}, "plugins": [{"name": "knots", "source": "./knots"}]}`,
			".claude/plugins/cache/mine/knots/1.0.0/.claude-plugin/plugin.json": `{"name": "knots", "version": "1.0.0"}`,
			".claude/plugins/cache/mine/knots/1.0.0/skills/hitch/SKILL.md":      fmt.Sprintf(skillFile, "hitch"),
		},
		unattended: []string{"--dangerously-skip-permissions"},
		calls: []toolCall{
			{"Bash", `{"command": "rm add.py"}`},
			{"WebFetch", `{"url": "` + page + `", "prompt": "Sum it up."}`},
			{"WebSearch", `{"query": "walrus"}`},
		},
		shown: []string{"claude-haiku", "4321", "Welsh", "Explanatory", "has been denied", "said by the hook", "Imported style", "tern", "hitch", "text of the page", "web_search_"},
		differs: []difference{
			{"a checksum of the request", `cch=\w+`},
			{"advice that the vendor's feature flags choose, which it does not fetch in a room", ` - Text inside \\u003cpasted_content.*?\\n|You must treat information you learn.*?\\n\\n`},
		},
	},
	"codex": {
		files: map[string]string{
			".codex/config.toml": `
				model = "gpt-5.4"
				model_reasoning_effort = "high"
				developer_instructions = "Speak Welsh."
				model_instructions_file = "../notes/base.md"
				web_search = "disabled"
				[shell_environment_policy.set]
				DATABASE_PASSWORD = "` + madeUpRefresh + `"
				[plugins."knots@mine"]
				enabled = true`,
			".codex/hooks.json":          `{"hooks": {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "~/tools/context.sh"}]}]}}`,
			"tools/context.sh":           fmt.Sprintf(echoesJSON, "UserPromptSubmit"),
			"notes/base.md":              "Imported style.\n",
			".codex/rules/default.rules": `prefix_rule(pattern = ["rm"], decision = "forbidden", justification = "said by the rule")`,
			".codex/plugins/cache/mine/knots/1.0.0/.codex-plugin/plugin.json": `{"name": "knots", "version": "1.0.0"}`,
			".codex/plugins/cache/mine/knots/1.0.0/skills/hitch/SKILL.md":     fmt.Sprintf(skillFile, "hitch"),
		},
		flags:      []string{"--dangerously-bypass-hook-trust"}, // a hook is otherwise trusted at a prompt
		unattended: []string{"-c", "approval_policy=never", "-c", "sandbox_mode=danger-full-access"},
		calls:      []toolCall{{"exec_command", `{"cmd": "rm add.py"}`}},
		shown:      []string{"gpt-5.4", `"high"`, "Welsh", "Imported style", "said by the rule", "said by the hook", "hitch"},
		differs: []difference{
			{"that analytics are off", `analytics_enabled\\":\w+`},
			{"the login shell, which the lab's user lacks", `shell\\u003e\w+|/bin/(ba)?sh`},
		},
	},
	"gemini": {
		files: map[string]string{
			".gemini/settings.json": `{ // it takes comments
				"security": {"auth": {"selectedType": "gemini-api-key"}},
				"model": {"name": "gemini-2.5-flash"},
				"tools": {"exclude": ["write_todos"]},
				"hooks": {"BeforeAgent": [{"hooks": [{"type": "command", "command": "$HOME/tools/context.sh"}]}]}}`,
			".gemini/GEMINI.md":                              "Always mention pelicans.\n@./notes/style.md\n",
			".gemini/notes/style.md":                         "Imported style.\n",
			".gemini/policies/mine.toml":                     "[[rule]]\ntoolName = 'run_shell_command'\ncommandPrefix = 'rm'\ndecision = 'deny'\npriority = 500\ndenyMessage = 'said by the rule'\n",
			"tools/context.sh":                               fmt.Sprintf(echoesJSON, "BeforeAgent"),
			".gemini/extensions/knots/gemini-extension.json": `{"name": "knots", "version": "1.0.0"}`,
			".gemini/extensions/knots/skills/hitch/SKILL.md": fmt.Sprintf(skillFile, "hitch"),
		},
		unattended: []string{"--yolo", "--skip-trust"},
		calls:      []toolCall{{"run_shell_command", `{"command": "rm add.py"}`}, {"google_web_search", `{"query": "walrus"}`}},
		shown:      []string{"said by the hook", "said by the rule", "Imported style", "hitch", "googleSearch"},
		differs:    []difference{{"the tool web_fetch", `(?s)\{\s+"description": "Processes content from URL.*?\n    \},\s+`}},
	},
	"opencode": {
		files: map[string]string{
			".config/opencode/opencode.jsonc": `{ // the last rule that matches wins
				"model": "anthropic/claude-haiku-4-5",
				"permission": {"bash": {"rm add*": "allow", "rm *": "deny"}},
				"instructions": ["~/notes/*.md"],
				"agent": {"build": {"prompt": "{file:./prompts/build.txt}", "temperature": 0.25}},
			}`,
			".config/opencode/package-lock.json":           `{"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}`,
			".config/opencode/node_modules/words/index.js": `export const words = "said by the hook"`,
			"notes/style.md":                     "Imported style.\n",
			".config/opencode/prompts/build.txt": "Speak Welsh.\n",
			".config/opencode/plugins/say.js": `import {words} from "words"
				export const Say = async () => ({"experimental.chat.system.transform": async (_, out) => { out.system.push(words) }})`,
		},
		unattended: []string{"--auto"},
		calls:      []toolCall{{"bash", `{"command": "rm add.py", "description": "Remove"}`}, {"webfetch", `{"url": "` + page + `", "format": "text"}`}},
		shown:      []string{"claude-haiku-4-5", "Welsh", "0.25", "Imported style", "said by the hook", "prevents you from using", "text of the page"},
	},
}

// The agent outside reaches the mock through a proxy, and the lab has no other network.
func TestAgentsSendTheSameRequestsInARoomAsOutside(t *testing.T) {
	for _, l := range logins {
		if l.name != "key" {
			continue
		}
		t.Run(l.agent, func(t *testing.T) {
			user := powerUsers[l.agent]
			c := newAgentTrial(t, l)
			c.api.calls = user.calls
			c.once = slices.Concat(c.once, user.flags)
			for name, content := range user.files {
				path := c.Write("../"+name, strings.ReplaceAll(content, `"HOME/`, `"`+c.Home+"/"))
				if strings.HasPrefix(content, "#!") {
					c.Must("chmod", "+x", path)
				}
			}
			c.run = slices.Insert(c.run, 2, "--allow", "@web")
			for _, host := range []string{"docs.example.com", "github.com", "api.github.com", "chatgpt.com"} {
				c.run = slices.Insert(c.run, 2, "--connect-to", host+":443="+c.mock.Addr)
			}
			c.turn(t, c.once, "fix the walrus bug")
			inside := c.api.heard()
			if refused := c.Must("room", "log", "--denied"); refused != "" {
				t.Errorf("the gate refused\n%s", refused)
			}
			if status := c.Try("grep", "-r", madeUpRefresh, c.Home+"/.local/state/room").Status; status != 1 {
				t.Errorf("a secret among the settings is in the room: status %d", status)
			}

			proxy := tunnelTo(t, c.mock.Addr)
			c.Env = append(c.Env, "CODEX_API_KEY="+madeUpKey, "HTTPS_PROXY="+proxy, "NO_PROXY=localhost,127.0.0.1", "NODE_EXTRA_CA_CERTS="+c.Home+"/mock-ca.pem")
			c.run = []string{"env", l.agent} // which looks on the user's PATH
			args := slices.Concat(user.unattended, c.once)
			if l.agent == "opencode" { // its flags follow the subcommand
				args = slices.Concat(c.once, user.unattended)
			}
			c.turn(t, args, "fix the walrus bug")
			outside := c.api.heard()[len(inside):]
			if _, err := os.Stat(c.Project + "/add.py"); err != nil {
				t.Errorf("the rule against rm does not hold outside: %v", err)
			}

			for _, text := range user.shown {
				if !strings.Contains(inside, text) || !strings.Contains(outside, text) {
					t.Errorf("%q is sent in the room: %v, and outside: %v", text, strings.Contains(inside, text), strings.Contains(outside, text))
				}
			}
			differs := slices.Concat(newInEveryRun, user.differs)
			if diff := cmp.Diff(modelRequests(outside, differs), modelRequests(inside, differs)); diff != "" {
				t.Errorf("the requests differ (-outside +inside):\n%s", diff)
			}
		})
	}
}

func TestCodexWithPluginsIsRefusedNothing(t *testing.T) {
	for _, l := range logins {
		if l.agent != "codex" || l.name != "key" && l.name != "host" {
			continue
		}
		t.Run(l.name, func(t *testing.T) {
			c := newAgentTrial(t, l)
			for name, content := range powerUsers["codex"].files {
				c.Write("../"+name, content)
			}
			c.turn(t, c.once, "fix the walrus bug")
			if !strings.Contains(c.api.heard(), "hitch") {
				t.Error("the plugin's skill was not sent")
			}
			if refused := c.Must("room", "log", "--denied"); refused != "" {
				t.Errorf("the gate refused\n%s", refused)
			}
		})
	}
}

// modelRequests lays out the bodies that go to a model, with sorted fields and one line of text a line.
func modelRequests(heard string, differs []difference) []string {
	var lines []string
	for body := range strings.Lines(heard) {
		var request map[string]any
		if json.Unmarshal([]byte(body), &request) != nil || request["messages"] == nil && request["input"] == nil && request["contents"] == nil {
			continue
		}
		indented, _ := json.MarshalIndent(request, "", " ")
		text := string(indented)
		for _, d := range differs {
			text = regexp.MustCompile(d.pattern).ReplaceAllString(text, "")
		}
		lines = append(lines, strings.Split(strings.ReplaceAll(text, `\n`, "\n"), "\n")...)
	}
	return lines
}

// tunnelTo starts a proxy that leads every CONNECT to one address, and returns its URL.
func tunnelTo(t *testing.T, address string) string {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		upstream, err := net.Dial("tcp", address)
		if err != nil {
			return
		}
		defer upstream.Close()
		client, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer client.Close()
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			_, _ = io.Copy(upstream, buffered)
			upstream.Close()
		}()
		_, _ = io.Copy(client, upstream)
	}))
	t.Cleanup(proxy.Close)
	return proxy.URL
}
