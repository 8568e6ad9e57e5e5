package mcp

import (
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/secret"
)

// newRun makes a host that has the programs srv, npx and docker.
func newRun(t testing.TB) Run {
	t.Helper()
	home := t.TempDir()
	for _, name := range []string{"srv", "npx", "docker"} {
		if err := os.WriteFile(filepath.Join(home, name), []byte("compiled\x00"), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", home)
	t.Setenv("MY_TOKEN", "canary-in-a-variable")
	t.Setenv("INNOCENT", "canary1in2a3variable")
	npm, _ := policy.ParseRules([]string{"@npm", "open.example.com"})
	host := Host{Home: home, Project: home + "/p", Dir: home + "/p", Writable: hostpath.NewWritable(home + "/p"), InWindows: func(string) bool { return false }}
	return Run{Host: host, Stack: policy.Daily, Allow: npm, Store: secret.Store{Dir: home}}
}

// read returns the servers of an agent whose settings have one definition, written as JSON.
func read(t testing.TB, r Run, agent, definition string) []Server {
	t.Helper()
	preset, err := policy.LoadPreset(agent)
	if err != nil {
		t.Fatal(err)
	}
	var fields any
	if err := json.Unmarshal([]byte(definition), &fields); err != nil {
		t.Skipf("%s: %v", definition, err)
	}
	values := Table{preset.MCP.Tables[len(preset.MCP.Tables)-1]: Table{"s": fields}}
	return Read(r.Host, preset, []Layer{{preset.MCP.Path, values}})
}

// write makes an executable file in the home folder.
func write(t testing.TB, r Run, name, content string) {
	t.Helper()
	file := filepath.Join(r.Home, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, []byte(content), 0o755)); err != nil {
		t.Fatal(err)
	}
}

func TestOnlyWhatCannotBeASecretComesIn(t *testing.T) {
	r := newRun(t)
	write(t, r, "p/canary", "") // a room's guess
	write(t, r, "python3", "compiled\x00")
	for _, definition := range []string{
		`{"command": "npx", "args": ["-y", "@playwright/mcp@latest", "--headless", "--browser", "firefox", "--port=8931"]}`,
		`{"command": "npx", "args": ["-y", "@upstash/context7-mcp@1.0.14"], "env": {"DEBUG": "true", "NODE_ENV": "production"}}`,
		`{"command": "srv", "args": ["mcp", "serve", "${HOME:-/}"], "env": {"MEMORY_FILE_PATH": "~/memory.json", "EMPTY_TOKEN": ""}}`,
		`{"type": "http", "url": "https://open.example.com/v1/mcp", "headers": {"X-Readonly": "true"}}`,
		`{"type": "sse", "url": "http://localhost:3000/sse"}`,
		`{"command": "python3", "args": ["-m", "mcp_server_time", "."]}`,
		`{"command": "python3", "args": ["tools/server.py"]}`,
		`{"command": "npx", "args": ["--package", "@scope/tools", "notes"]}`,
	} {
		if c := Choose(r, read(t, r, "claude", definition)); len(c.Definitions("")) != 1 || len(c.Allow)+len(c.Secrets) > 0 {
			t.Errorf("%s should come in, with no grant", definition)
		}
	}
	for agent, definitions := range map[string][]string{
		"claude": {
			`{"command": "srv", "env": {"API_KEY": "canary"}}`,
			`{"command": "srv", "env": {"DB": "canary"}}`,
			`{"command": "srv", "env": {"PIN": "1234"}}`,
			`{"command": "srv", "env": {"X": "${MY_TOKEN}"}}`,
			`{"command": "srv", "env": {"X": "${INNOCENT}"}}`,
			`{"command": "srv", "env": {"X": "${UNSET:-canary}"}}`,
			`{"command": "srv", "env": {"X": ["canary"]}}`,
			`{"command": "srv", "args": ["canary"]}`,
			`{"command": "srv", "args": ["-p", "canary"]}`,
			`{"command": "srv", "args": ["--db", "canary"]}`,
			`{"command": "srv", "args": ["--db=canary-horse-battery"]}`,
			`{"command": "srv", "args": ["--db", "/canary"]}`,
			`{"command": "srv", "args": ["--door", "4711"]}`,
			`{"command": "srv", "args": ["--notify", "https://push.example.com/canary"]}`,
			`{"command": "npx", "args": ["serve", "canary"]}`,
			`{"command": "npx", "args": ["--db", "canary", "pkg"]}`,
			`{"command": "python3", "args": ["-m", "server", "canary"]}`,
			`{"command": "srv", "args": ["-pcanary"]}`,
			`{"command": "srv", "args": ["--apiKey", "canary"]}`,
			`{"command": "srv", "args": ["--token=canary"]}`,
			`{"command": "srv", "args": ["--id", "canary8f3a"]}`,
			`{"command": "srv", "args": ["--header", "Authorization: Bearer canary"]}`,
			`{"command": "srv", "args": ["--db", "redis://:canary@db"]}`,
			`{"command": "npx", "args": ["-y", "pkg", "canary"]}`,
			`{"command": "TOKEN=canary srv"}`,
			`{"command": "docker", "args": ["run"]}`,
			`{"url": "https://closed.example.com/mcp"}`,
			`{"url": "https://open.example.com/mcp?key=canary"}`,
			`{"url": "https://me:canary@open.example.com/mcp"}`,
			`{"url": "https://open.example.com/s/canary3F9a/mcp"}`,
			`{"url": "https://open.example.com/mcp/canary"}`,
			`{"url": "https://canary3f9a77b2c1d0.example.com/mcp"}`,
			`{"url": "https://open.example.com/mcp", "headers": {"X-Team": "canary"}}`,
			`{"url": "https://open.example.com/mcp", "oauth": {"clientSecret": "canary"}}`,
			`{"url": "https://open.example.com/mcp", "headersHelper": "echo canary"}`,
		},
		"codex": {
			`{"command": "srv", "env_vars": ["MY_TOKEN"]}`,
			`{"url": "https://open.example.com/mcp", "bearer_token": "canary"}`,
			`{"url": "https://open.example.com/mcp", "bearer_token_env_var": "INNOCENT"}`,
			`{"url": "https://open.example.com/mcp", "env_http_headers": {"X-Team": "INNOCENT"}}`,
		},
		"gemini":   {`{"command": "srv", "args": ["--name", "$MY_TOKEN"]}`},
		"opencode": {`{"command": ["srv"], "environment": {"X": "{file:~/srv}"}}`, `{"command": ["srv", "--name", "{env:MY_TOKEN}"]}`},
	} {
		for _, definition := range definitions {
			servers := read(t, r, agent, definition)
			if c := Choose(r, servers); len(c.LeftOut) != 1 {
				t.Errorf("%s should stay out", definition)
			}
			if shown, _ := json.Marshal(Propose(r, servers[0], Answers{})); strings.Contains(string(shown), "canary") {
				t.Errorf("%s is shown as %s", definition, shown)
			}
		}
	}
}

func TestWhereTokensGo(t *testing.T) {
	r := newRun(t)
	t.Setenv("GITLAB_HOST", "git.example.com")
	const two = `{"command": "srv", "env": {"A_TOKEN": "canary-one", "B_TOKEN": "canary-two"}}`
	for _, c := range []struct {
		definition string
		answers    Answers
		want       string
	}{
		{`{"command": "npx", "args": ["pkg"], "env": {"BRAVE_API_KEY": "canary"}}`, Answers{}, "@npm; api.search.brave.com X-Subscription-Token: {}"},
		{`{"command": "srv", "env": {"GITHUB_TOKEN": "canary", "GITHUB_API_URL": "https://git.example.com/api/v3"}}`, Answers{}, "; git.example.com " + bearer},
		{`{"command": "srv", "env": {"OPENAI_API_KEY": "canary", "DOCS_URL": "https://docs.example.com"}}`, Answers{}, "cannot know where"},
		{`{"command": "srv", "env": {"GITLAB_TOKEN": "canary"}}`, Answers{}, "cannot know where"},
		{`{"command": "srv", "env": {"GITHUB_TOKEN": "canary", "GITHUB_HOST": "git.example.com"}}`, Answers{Plain: []string{"GITHUB_HOST"}}, "cannot know where"},
		{`{"command": "srv", "args": ["--key=canary"]}`, Answers{Hosts: []string{"a.example.com", "@pypi"}}, "@pypi; a.example.com " + bearer},
		{`{"command": "srv", "env": {"CREDENTIALS": "/"}}`, Answers{Hosts: []string{"a.example.com"}}, "is a file or an address"},
		{`{"command": "srv", "env": {"KEY": "canary-one", "B": "x canary-one"}}`, Answers{Hosts: []string{"a.example.com"}, Plain: []string{"B"}}, "also in its B"},
		{two, Answers{Hosts: []string{"a.example.com"}}, "cannot know where"},
		{two, Answers{Hosts: []string{"A_TOKEN=a.example.com", "B_TOKEN=a.example.com"}}, "in one header"},
		{two, Answers{Hosts: []string{"A_TOKEN=a.example.com", "B_TOKEN=b.example.com"}, Headers: []string{"B_TOKEN=B: {}"}}, "; a.example.com " + bearer + "; b.example.com B: {}"},
		{`{"type": "sse", "url": "https://a.example.com/events", "headers": {"X-Key": "${MY_TOKEN}"}}`, Answers{}, "; a.example.com X-Key: {}"},
		{`{"url": "http://a.example.com/mcp", "headers": {"X-Key": "canary"}}`, Answers{}, "only over HTTPS"},
		{`{"url": "https://a.example.com/mcp", "headers": {"X-Key": "canary"}}`, Answers{Hosts: []string{"b.example.com"}}, "drop --host"},
	} {
		p := Propose(r, read(t, r, "claude", c.definition)[0], c.answers)
		got := strings.Join(p.Allow, ",")
		for _, token := range p.Tokens {
			got += "; " + strings.Join(token.Routes, ",") + " " + token.Header
		}
		if p.Problem == "" && got != c.want || p.Problem != "" && !strings.Contains(p.Problem, c.want) {
			t.Errorf("%s with %v: got %q and problem %q, want %q", c.definition, c.answers, got, p.Problem, c.want)
		}
	}
}

// imported returns the run after the user's file has been given a proposal.
func imported(t testing.TB, r Run, p Proposal) Run {
	t.Helper()
	schema := config.Schema{{Name: config.SecretsKey, Kind: config.SecretTables}, {Name: config.ImportsKey, Kind: config.ImportTables}}
	file, _ := config.Parse("# no line end", r.Home, schema)
	tables, values, _ := p.Grant()
	data, err := file.WithTables(tables)
	if err != nil {
		t.Fatal(err)
	}
	for name, value := range values {
		if _, err := r.Store.Set(t.Context(), name, value, true); err != nil {
			t.Fatal(err)
		}
	}
	file, _ = config.Parse(string(data), r.Home, schema)
	r.Imports, r.Defined = file.Imports, file.Secrets
	return r
}

func TestATokenIsStoredWithoutTheBlanksAroundIt(t *testing.T) {
	r := newRun(t)
	for _, written := range []string{`Bearer canary`, `Bearer\u00a0canary`, ` Bearer \t\u200bcanary\r\n`, `\ufeffcanary\u00a0`} {
		p := Propose(r, read(t, r, "claude", `{"url": "https://a.example.com", "headers": {"Authorization": "`+written+`"}}`)[0], Answers{})
		_, values, err := p.Grant()
		if err != nil || values["mcp-claude-s"].Reveal() != "canary" || strings.Contains(written, "Bearer") != (p.Tokens[0].Header == bearer) {
			t.Errorf("%s gives %q in %q, and %v", written, values["mcp-claude-s"].Reveal(), p.Tokens[0].Header, err)
		}
	}
}

func TestTheUsersOwnCodeTakesAnImport(t *testing.T) {
	r := newRun(t)
	for _, name := range []string{"wrapper", "mine/package.json", "mine/main.js", "work/.git/HEAD", "work/app/node_modules/s/cli.js", "lib/node_modules/s/cli.js"} {
		write(t, r, name, "login swordfish") // no search could know this for a secret
	}
	for program, code := range map[string]string{
		"wrapper":                        "/wrapper",
		"mine/main.js":                   "/mine",
		"work/app/node_modules/s/cli.js": "/work/app/node_modules",
		"lib/node_modules/s/cli.js":      "",
	} {
		servers := read(t, r, "claude", `{"command": "~/`+program+`"}`)
		p := Propose(r, servers[0], Answers{})
		if isShown := len(Choose(r, servers).Mounts) > 0; isShown != (code == "") || strings.TrimPrefix(p.Code, hostpath.Real(r.Home)) != code {
			t.Errorf("%s: shown unasked is %v, and the proposal has %q", program, isShown, p.Code)
		}
		if len(Choose(imported(t, r, p), servers).Mounts) == 0 {
			t.Errorf("%s stays out after an import", program)
		}
	}
}

func TestAGrantIsForOneDefinition(t *testing.T) {
	const definition = `{"command": "srv", "args": ["--mode", "stdio"], "env": {"KEY": "canary-one", "REGION": "eu-west-1"}}`
	r := newRun(t)
	r = imported(t, r, Propose(r, read(t, r, "claude", definition)[0], Answers{Hosts: []string{"a.example.com"}, Plain: []string{"REGION"}}))
	for change, want := range map[[2]string]State{
		{"canary-one", "canary-two"}:  Imported,
		{"canary-one", "${MY_TOKEN}"}: Changed,
		{"stdio", "http"}:             Changed,
		{"srv", "npx"}:                Changed,
		{"eu-west-1", "canary"}:       Changed,
		{`"KEY"`, `"B": "1", "KEY"`}:  Changed,
	} {
		changed := read(t, r, "claude", strings.Replace(definition, change[0], change[1], 1))
		c := Choose(r, changed)
		if got := Propose(r, changed[0], Answers{}).State; got != want || (len(c.Secrets) == 1) != (want == Imported) {
			t.Errorf("after %v it is %s, with %d secrets", change, got, len(c.Secrets))
		}
	}
	elsewhere := read(t, r, "claude", definition)
	elsewhere[0].Project = "/other"
	if len(Choose(r, elsewhere).Secrets) > 0 {
		t.Error("a project's server of the same name has the grant")
	}
}

func TestNoServerGetsAnothersToken(t *testing.T) {
	for second, want := range map[string]int{"canary-one": 2, "canary-two": 1} {
		r := newRun(t)
		all := Run{Imports: config.Imports{}, Defined: config.Secrets{}}
		var servers []Server
		for name, value := range map[string]string{"work": "canary-one", "play": second} {
			s := read(t, r, "claude", `{"command": "srv", "env": {"GITHUB_TOKEN": "`+value+`"}}`)[0]
			s.Name = name
			one := imported(t, r, Propose(r, s, Answers{}))
			maps.Copy(all.Imports, one.Imports)
			maps.Copy(all.Defined, one.Defined)
			servers = append(servers, s)
		}
		r.Imports, r.Defined = all.Imports, all.Defined
		definitions := Choose(r, servers).Definitions("")
		if len(definitions) != want {
			t.Errorf("with %s, the room gets %v", second, definitions)
		}
		env := definitions[servers[0].Name].(Table)["env"].(Table)
		if policy.AgentIn(env["GITHUB_TOKEN"].(string)) != "claude" {
			t.Errorf("the gate cannot tell %v from the placeholder of another agent's server", env)
		}
	}
}

// Whatever else a definition has, the value of a token's variable is neither shown nor given to a room.
func FuzzNoTokenComesIn(f *testing.F) {
	f.Add(`{"command": "srv", "args": ["--key", "${MY_TOKEN}"]}`)
	f.Add(`{"url": "https://a.example.com/mcp", "headers": {"Authorization": "Bearer $MY_TOKEN"}}`)
	f.Add(`{"command": "$MY_TOKEN", "cwd": "/$MY_TOKEN"}`)
	f.Add(`{"url": "https://$MY_TOKEN/", "command": []}`)
	f.Fuzz(func(t *testing.T, definition string) {
		r := newRun(t)
		for _, s := range read(t, r, "gemini", definition) {
			p := Propose(r, s, Answers{})
			if p.Problem == "" {
				r = imported(t, r, p)
			}
			shown, _ := json.Marshal([]any{p, Choose(r, []Server{s}).Definitions("")})
			if strings.Contains(string(shown), os.Getenv("MY_TOKEN")) && !strings.Contains(definition, os.Getenv("MY_TOKEN")) {
				t.Errorf("%s gives %s", definition, shown)
			}
		}
	})
}

func TestTheStrangerStackGetsNoServer(t *testing.T) {
	r := newRun(t)
	servers := read(t, r, "claude", `{"command": "srv"}`)
	for stack, want := range map[policy.Stack]int{policy.Daily: 1, policy.Stranger: 0} {
		r.Stack = stack
		if c := Choose(r, servers); len(c.Definitions("")) != want || len(c.Mounts) != want {
			t.Errorf("the %s stack gets %v", stack, c.Definitions(""))
		}
	}
}
