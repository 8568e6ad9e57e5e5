package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/agent-room/room/internal/dotfile"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/safefs"
)

// seen returns all that the room could read in its copies.
func (r *furnishedRoom) seen() string {
	_, copies := r.start()
	var all strings.Builder
	for _, source := range copies {
		_ = filepath.WalkDir(source, func(path string, _ fs.DirEntry, _ error) error {
			data, _ := os.ReadFile(path)
			all.Write(data)
			return nil
		})
	}
	return strings.ReplaceAll(all.String(), "\x00", "")
}

func (r *furnishedRoom) useAgent(name string) {
	a, err := find(name, r.home)
	if err != nil {
		r.Fatal(err)
	}
	r.setup.agent = a
}

func TestPrivateFilesStayOut(t *testing.T) {
	const key, skill = `{"refresh_token": "canary1made2up"}`, ".claude/skills/mail/"
	type files = map[string]string
	for name, given := range map[string]files{
		"a hook's output":                    {".claude/settings.json": `{"statusLine": {"command": "sh ~/wanted.sh >> \"$HOME\"/diary.md"}}`, "wanted.sh": "wanted", "diary.md": "canary"},
		"a hook that is named as logins are": {".claude/settings.json": `{"statusLine": {"command": "sh ~/auth.sh"}}`, "auth.sh": "wanted"},
		"a hook's logs":                      {".claude/hooks/a.sh": "wanted", ".claude/hooks/a.log": "canary", ".claude/hooks/logs/chat.json": "canary"},
		"a skill's login":                    {skill + "SKILL.md": "wanted", skill + "token.pickle": "canary", skill + "data/cookies.json": "canary"},
		"a skill's settings":                 {skill + "SKILL.md": "wanted", skill + "config.json": key},
		"a key in UTF-16":                    {skill + "SKILL.md": "wanted", skill + "config.json": "\xff\xfe" + strings.Join(strings.Split(key, ""), "\x00") + "\x00"},
		"an import with a star":              {".claude/CLAUDE.md": "wanted @~/notes/*", "notes/diary.md": "canary"},
		"an imported folder":                 {".claude/CLAUDE.md": "wanted @~/work", "work/SKILL.md": "", "work/customers.csv": "canary"},
		"a secret's folder":                  {".claude/CLAUDE.md": "wanted @~/.docker/config.json", ".docker/config.json": "canary"},
		"a room's import":                    {".claude/rules/team/mounted/a.md": "wanted @~/diary.md", "diary.md": "canary"},
	} {
		r := newFurnishedRoom(t)
		r.setup.run.Writable = r.setup.run.Writable.With(r.home + "/.claude/rules/team/mounted")
		r.LooksSecret = func(_ *safefs.Dir, name string, _ bool) bool { return strings.HasSuffix(name, "/.docker/config.json") }
		for path, content := range given {
			r.write(path, content)
		}
		if seen := r.seen(); strings.Contains(seen, "canary") || !strings.Contains(seen, "wanted") {
			t.Errorf("%s: the room sees %q", name, seen)
		}
	}
}

func TestARoomCannotPutItsOwnInThePlaceOfAHook(t *testing.T) {
	for name, plant := range map[string]func(home string) error{
		"a link above it": func(home string) error { return os.Symlink(".", home+"/tools") },
		"a link": func(home string) error {
			return errors.Join(os.Mkdir(home+"/tools", 0o755), os.Symlink("../file", home+"/tools/guard.sh"))
		},
		"a FIFO": func(home string) error {
			return errors.Join(os.Mkdir(home+"/tools", 0o755), syscall.Mkfifo(home+"/tools/guard.sh", 0o644))
		},
	} {
		r := newFurnishedRoom(t)
		r.write(".claude/settings.json", `{"statusLine": {"command": "sh ~/tools/guard.sh"}}`)
		r.write("tools/guard.sh", "true")
		if err := plant(r.home + "/room/home"); err != nil {
			t.Fatal(err)
		}
		if _, copies := r.start(); copies["tools/guard.sh"] == "" {
			t.Errorf("%s kept the script out", name)
		}
	}
}

func TestAnOrganisationsSettingsAreNotOverruled(t *testing.T) {
	for _, c := range []struct{ project, refusal, warning string }{
		{project: `{"tools": {"exclude": ["c"], "core": ["a"]}, "ui": {"hideTips": true}}`},
		{project: `{"model": {"name": "other"}}`, warning: "overrule model.name in ~/system.json"},
		{project: `{"tools": {"core": ["a", "c"]}}`, refusal: "would overrule tools.core in"},
		{project: `{"security": null}`, refusal: "would overrule security in"},
		{project: `{`, refusal: "cannot be read"},
	} {
		r := newFurnishedRoom(t)
		r.useAgent("gemini")
		r.setup.run.Dir = r.setup.run.Project
		t.Setenv("GEMINI_CLI_HOME", "")
		t.Setenv("GEMINI_CLI_SYSTEM_SETTINGS_PATH", r.home+"/system.json")
		r.write("system.json", `{"model": {"name": "m"}, "tools": {"core": ["a"], "exclude": ["a"]}, "security": {"disableYoloMode": true}}`)
		r.write(".gemini/settings.json", `{"tools": {"core": ["mine"], "exclude": ["b"]}}`)
		r.write("project/.gemini/settings.json", c.project)
		furnished, err := r.setup.furnish(r.Furnishing)
		if (err != nil) != (c.refusal != "") || !strings.Contains(fmt.Sprint(err), c.refusal) {
			t.Errorf("%s: got %v", c.project, err)
		}
		if err != nil {
			continue
		}
		if said := strings.Join(furnished.Warnings, "\n"); (said == "") != (c.warning == "") || !strings.Contains(said, c.warning) {
			t.Errorf("%s: said %q", c.project, said)
		}
		got := strings.Join(strings.Fields(r.read(r.home+"/room/home/.gemini/settings.json")), "")
		if !strings.Contains(got, `"core":["a"],"exclude":["b","a",`) {
			t.Errorf("%s: the room has %s", c.project, got)
		}
	}
}

func TestAManagedFileThatLosesAnythingIsNotWhole(t *testing.T) {
	r := newFurnishedRoom(t)
	values, _ := dotfile.JSON.Parse(`{"model": "m", "env": {"ANTHROPIC_API_KEY": "canary"}}`)
	var own ownSettings
	if err := own.add(r.setup, policy.BroughtFile{From: "/etc/managed.json"}, "/etc/managed.json", values); err != nil || own.managed[0].whole {
		t.Errorf("got %v, %v", own.managed, err)
	}
}

func TestCodexKeepsItsOrganisationsListOfServers(t *testing.T) {
	r := newFurnishedRoom(t)
	r.useAgent("codex")
	files := r.setup.agent.Bring.Files
	listed := files[slices.IndexFunc(files, func(f policy.BroughtFile) bool { return f.From == "/etc/codex/requirements.toml" })]
	values, _ := dotfile.TOML.Parse(`mcp_servers.docs.identity.command = "docs"`)
	var own ownSettings
	if err := own.add(r.setup, listed, listed.From, values); err != nil || !own.managed[0].whole {
		t.Errorf("got %v, %v", own.managed, err)
	}
}
