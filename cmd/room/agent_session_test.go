//go:build linux

package main

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/lab"
)

// sessionStores has where in the home folder each agent keeps its sessions, and its arguments around the id of one to resume.
var sessionStores = map[string]struct{ folder, resume string }{
	"claude":   {".claude/projects", "--resume ID -p"},
	"codex":    {".codex/sessions", "exec resume ID"},
	"gemini":   {".gemini/tmp", "--resume ID -p"},
	"opencode": {".local/share/opencode", "run --session ID"},
}

// with returns the trial with arguments of room run before the agent's name.
func (c agentTrial) with(args ...string) agentTrial {
	c.run = slices.Insert(slices.Clone(c.run), len(c.run)-1, args...)
	return c
}

func TestAgentsWorkFromAScriptAndResumeTheHostsSessions(t *testing.T) {
	for _, l := range logins {
		if l.name != "key" || l.isSlow() && !*lab.Every {
			continue
		}
		t.Run(l.agent, func(t *testing.T) {
			c := newAgentTrial(t, l)
			c.with("--agent", l.agent, "sh", "-c", `timeout 600 "$@"`, "sh").turn(t, c.once, "fix the walrus bug")
			c.check(t)

			// The project has the same path in a room, so this is the session that the host would have had.
			store := sessionStores[l.agent]
			if l.agent == "codex" { // a session keeps the latest of these
				c.turn(t, []string{"exec", "-s", "read-only", "-c", "approval_policy=on-request", "resume", "--last"}, "be careful")
			}
			c.Must("sh", "-ec", `room run -q tar -cC ~ "$0" | tar -xC ~`, store.folder)
			remembers := func(room string, args []string) (bool, lab.Result) {
				before := len(c.api.heard())
				got := c.with("-n", room).turn(t, args, "go on")
				return strings.Contains(c.api.heard()[before:], "walrus"), got
			}
			knows, got := remembers("new", c.again)
			id := regexp.MustCompile(`the host's session (\S+),`).FindStringSubmatch(got.Stderr)
			if !knows || id == nil {
				t.Fatalf("a new room does not go on with the host's latest session: %+v", got)
			}
			if l.agent == "codex" && !strings.Contains(got.Stderr, "approval: never\nsandbox: danger-full-access") {
				t.Errorf("the session does not go on unattended: %s", got.Stderr)
			}
			if knows, got := remembers("used", c.once); knows {
				t.Fatalf("a run that resumes nothing has the session: %+v", got)
			}
			if knows, got := remembers("used", strings.Fields(strings.Replace(store.resume, "ID", id[1], 1))); !knows {
				t.Errorf("a room with sessions of its own does not resume the host's: %+v", got)
			}
		})
	}
}

func TestOneAgentJoinsAnothersRoom(t *testing.T) {
	for _, other := range []login{usualLogin("codex"), usualLogin("opencode")} {
		if other.isSlow() && !*lab.Every {
			continue
		}
		t.Run(other.agent, func(t *testing.T) {
			const otherKey = "made-up-other-5b1c9e07"
			c := newAgentTrial(t, logins[slices.IndexFunc(logins, func(l login) bool { return l.String() == "claude/token" })])
			c.Write("../.codex/auth.json", `{"OPENAI_API_KEY": "`+otherKey+`"}`)
			c.Write("../.local/share/opencode/auth.json", `{"anthropic": {"type": "api", "key": "`+otherKey+`"}}`)
			c.Env[len(c.Env)-1] += ":" + needAgent(t, other.agent) // PATH
			c.Must(append(c.run[:len(c.run)-1], "--connect-to", "api.openai.com:443="+c.mock.Addr, "-d", "--agent", other.agent+",claude", "sleep", "600")...)
			defer c.Must("room", "stop")

			c.run = []string{"room", "run", "claude"}
			c.turn(t, c.once, "fix the walrus bug")
			first := c.mock.Seen()
			if !strings.Contains(first, asBearer+madeUpKey) || strings.Contains(first, otherKey) {
				t.Errorf("the API should see only Claude's key, and saw\n%s", first)
			}
			c.api.command = "git diff"
			c.run = []string{"room", "run", other.agent}
			c.turn(t, realAgents[other.agent].once, "review the fix")
			if second := strings.TrimPrefix(c.mock.Seen(), first); !strings.Contains(second, other.header+otherKey) || strings.Contains(second, madeUpKey) {
				t.Errorf("the API should see only the reviewer's key, and saw\n%s", second)
			}
			if !strings.Contains(c.api.heard(), "+    return a + b") {
				t.Error("the reviewer has not seen the fix")
			}
		})
	}
}

func TestLaunchersSessionsAndServersBehindEveryWall(t *testing.T) {
	for _, wall := range []string{"--boundary=bwrap", "--boundary=container", "--boundary=gvisor", "--boundary=microvm", "--stack=stranger"} {
		_, name, _ := strings.Cut(wall, "=")
		t.Run(name, func(t *testing.T) {
			if name == "microvm" || name == "stranger" {
				lab.NeedMachine(t)
			} else {
				lab.NeedBoundary(t, name)
			}
			u := lab.NewUser(t)
			u.Env = append(u.Env, "ANTHROPIC_API_KEY="+madeUpKey, "PATH="+u.Home+"/bin:"+os.Getenv("PATH"))
			u.Write("../bin/claude", "#!/bin/sh\necho \"$@\"; cat ~/.claude/projects/p/one.jsonl ~/.claude.json ~/.claude/settings.json ~/.claude/CLAUDE.md ~/hook.sh ~/style.md; env\n")
			u.Write("../.claude.json", `{"mcpServers": {"pelican": {"command": "cat"},
				"tracker": {"url": "https://mcp.example.com/mcp", "headers": {"Authorization": "Bearer made-up-token"}}}}`)
			u.Write("../.claude/settings.json", `{"model": "heron", "statusLine": {"command": "sh ~/hook.sh"}}`)
			u.Write("../.claude/CLAUDE.md", "ibis @~/style.md")
			u.Write("../hook.sh", "egret")
			u.Write("../style.md", "stork")
			u.Must("room", "import", "claude", "--yes")
			u.Must("sh", "-ec", `chmod +x ~/bin/claude; mkdir -p ~/.claude/projects/p
				echo "{\"sessionId\": \"one\", \"cwd\": \"$(pwd -P)\", \"said\": \"walrus\"}" > ~/.claude/projects/p/one.jsonl`)
			got := u.Must("room", "run", wall, "--agent", "claude", "claude", "--resume", "one")
			if !strings.HasPrefix(got, "--dangerously-skip-permissions --resume one\n") || strings.Contains(got, "made-up-token") {
				t.Errorf("got %q", got)
			}
			for _, theUsers := range []string{"walrus", "pelican", "mcp.example.com", "MCP_CLAUDE_TRACKER=", "heron", "ibis", "egret", "stork"} {
				if strings.Contains(got, theUsers) != (name != "stranger") {
					t.Errorf("only a stranger should go without %s, in %q", theUsers, got)
				}
			}
		})
	}
}
