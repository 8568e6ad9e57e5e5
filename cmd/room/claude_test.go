package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/agent-room/room/internal/lab"
)

const (
	claudeVersion = "2.1.358"
	claudeVar     = "ROOM_TEST_CLAUDE"
)

// installClaude downloads the real package once, into a cache of the tests' own. An agent that is
// already on the machine is never used.
func installClaude(string) ([]string, error) {
	cache, err := os.UserCacheDir()
	dir := cmp.Or(os.Getenv(claudeVar), filepath.Join(cache, "room-tests", "claude-"+claudeVersion))
	if err != nil || testing.Short() {
		return nil, nil //nolint:nilerr // the tests that need it say that it is missing
	}
	if _, err := os.Stat(dir); err != nil {
		partial := dir + ".partial"
		if out, err := exec.Command("npm", "install", "--no-audit", "--no-fund", "--prefix", partial, "@anthropic-ai/claude-code@"+claudeVersion).CombinedOutput(); err != nil {
			fmt.Fprintf(os.Stderr, "npm install: %v\n%s", err, out)
			return nil, nil
		}
		if err := os.Rename(partial, dir); err != nil {
			return nil, err
		}
	}
	return []string{claudeVar + "=" + dir}, nil
}

// anthropic plays one turn: it has the agent run a command, and then ends.
type anthropic struct {
	command string

	mu      sync.Mutex
	results string // every request that held a tool's result
}

func (a *anthropic) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != "/v1/messages" {
		http.NotFound(w, r)
		return
	}
	body, _ := io.ReadAll(r.Body)
	block, delta, stop := `{"type":"text","text":""}`, `{"type":"text_delta","text":"The bug is fixed."}`, "end_turn"
	if strings.Contains(string(body), `"tool_result"`) {
		a.mu.Lock()
		a.results += string(body)
		a.mu.Unlock()
	} else if strings.Contains(string(body), `"name":"Bash"`) {
		input, _ := json.Marshal(map[string]string{"command": a.command})
		partial, _ := json.Marshal(string(input))
		block, delta, stop = `{"type":"tool_use","id":"toolu_1","name":"Bash","input":{}}`, `{"type":"input_json_delta","partial_json":`+string(partial)+`}`, "tool_use"
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range [][2]string{
		{"message_start", `,"message":{"id":"msg_1","type":"message","role":"assistant","model":"mock","content":[],"usage":{"input_tokens":1,"output_tokens":1}}`},
		{"content_block_start", `,"index":0,"content_block":` + block},
		{"content_block_delta", `,"index":0,"delta":` + delta},
		{"content_block_stop", `,"index":0`},
		{"message_delta", `,"delta":{"stop_reason":"` + stop + `"},"usage":{"output_tokens":1}`},
		{"message_stop", ""},
	} {
		fmt.Fprintf(w, "event: %s\ndata: {\"type\":%[1]q%s}\n\n", event[0], event[1])
		_ = http.NewResponseController(w).Flush()
	}
}

const madeUpKey = "sk-ant-made-up-0d61f3b7c2a94e58"

type claudeTrial struct {
	*lab.User
	api  *anthropic
	mock *lab.Mock
	run  []string
}

func newClaudeTrial(t *testing.T, host, keyVar string) claudeTrial {
	t.Helper()
	if os.Getenv(claudeVar) == "" {
		lab.Missing(t, "Claude Code is not installed for the tests: that needs npm, and no -short")
	}
	c := claudeTrial{User: lab.NewUser(t), api: &anthropic{
		command: `sed -i 's/a - b/a + b/' add.py; env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline ~/.claude.json | tr '\0' ' '`,
	}}
	c.mock = c.Mock(c.api)
	c.Env = append(c.Env, keyVar+"="+madeUpKey, "PATH="+os.Getenv(claudeVar)+"/node_modules/.bin:"+os.Getenv("PATH"))
	c.Write("add.py", "def add(a, b):\n    return a - b\n")
	c.Must("sh", "-ec", "git init -q; git add -A; git commit -qm one")
	c.run = []string{"room", "run", "--connect-to", host + ":443=" + c.mock.Addr, "claude"}
	return c
}

// check holds the outcome of a turn against the promises, and takes the change.
func (c claudeTrial) check(t *testing.T, header string) {
	t.Helper()
	if seen := c.mock.Seen(); !strings.Contains(seen, header+madeUpKey+"\n") || strings.Contains(seen, "room-placeholder") {
		t.Errorf("the API should see the key and no placeholder, and saw\n%s", seen)
	}
	c.api.mu.Lock()
	defer c.api.mu.Unlock()
	if !strings.Contains(c.api.results, "room-placeholder-") || strings.Contains(c.api.results, madeUpKey) {
		t.Errorf("the room should see a placeholder and no key, and saw\n%s", c.api.results)
	}
	_ = filepath.WalkDir(c.Home, func(path string, _ fs.DirEntry, _ error) error {
		if data, _ := os.ReadFile(path); strings.Contains(string(data), madeUpKey) {
			t.Errorf("%s holds the key", path)
		}
		return nil
	})
	if status := c.Must("git", "status", "--short"); status != "" {
		t.Errorf("the project changed before apply: %s", status)
	}
	if patch := c.Must("room", "diff"); !strings.Contains(patch, "-    return a - b\n+    return a + b\n") {
		t.Errorf("the diff is\n%s", patch)
	}
	c.Must("room", "apply")
	if got := c.Must("sh", "-c", "git status --short; tail -1 add.py"); got != " M add.py\n    return a + b\n" {
		t.Errorf("after apply: %q", got)
	}
}

func TestClaudeFixesABugUnattended(t *testing.T) {
	for _, c := range []struct{ name, host, keyVar, header, endpoint string }{
		{"key", "api.anthropic.com", "ANTHROPIC_API_KEY", "X-Api-Key: ", ""},
		{"token", "api.anthropic.com", "CLAUDE_CODE_OAUTH_TOKEN", "Authorization: Bearer ", ""},
		{"gateway", "llm.example.com", "ANTHROPIC_API_KEY", "X-Api-Key: ", "https://llm.example.com"},
	} {
		t.Run(c.name, func(t *testing.T) {
			trial := newClaudeTrial(t, c.host, c.keyVar)
			trial.Env = append(trial.Env, "ANTHROPIC_BASE_URL="+c.endpoint)
			got := trial.Try(append(trial.run, "-p", "fix the bug")...)
			if got.Status != 0 || got.Stdout != "The bug is fixed.\n" || strings.Contains(got.Stderr, "refused") || !strings.Contains(got.Stderr, "1 file changed") {
				t.Fatalf("got %+v", got)
			}
			trial.check(t, c.header)
		})
	}
}

func TestClaudeStartsOnATerminalWithNoQuestions(t *testing.T) {
	trial := newClaudeTrial(t, "api.anthropic.com", "ANTHROPIC_API_KEY")
	screen := trial.Screen(trial.Command(append(trial.run, "fix the bug")...))
	screen.Expect(`bug(\x1b\[[0-9]*[A-Za-z]| )+is(\x1b\[[0-9]*[A-Za-z]| )+fixed`)
	lab.Eventually(t, "Claude Code to exit", func() bool {
		_, _ = screen.Master.WriteString("\x04")
		return strings.Contains(screen.Output(), "1 file changed")
	})
	trial.check(t, "X-Api-Key: ")
}
