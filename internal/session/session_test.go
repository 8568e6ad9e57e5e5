package session

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/agent-room/room/internal/hostpath"
)

// A scene is a folder with the host's home, the room's home and the project p. In its files, @ stands for that folder.
type scene struct {
	t   *testing.T
	top string
}

func newScene(t *testing.T, files map[string]string) scene {
	s := scene{t, hostpath.Real(t.TempDir())}
	s.write("p/file", "")
	s.write("room/file", "")
	for name, content := range files {
		s.write(name, content)
	}
	return s
}

func (s scene) write(name, content string) {
	file := filepath.Join(s.top, name)
	s.must(os.MkdirAll(filepath.Dir(file), 0o755))
	s.must(os.WriteFile(file, []byte(strings.ReplaceAll(content, "@", s.top)), 0o755))
}

func (s scene) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// resume returns the command that a line becomes, followed by the names of the files that come in.
func (s scene) resume(line string, pick func([]Session) (Session, bool)) string {
	s.t.Helper()
	command := strings.Fields(line)
	a := Agent{Sessions: sessionsOf(s.t, command[0]), OnHost: func(name string) string { return s.top + "/host" + name[1:] }}
	r, err := a.Resume(s.t.Context(), Run{Command: command, Project: s.top + "/p", Dir: s.top + "/p", Home: s.top + "/room", Writable: hostpath.NewWritable(s.top + "/p"), Pick: pick})
	if err != nil {
		return "refused"
	}
	s.must(Write(s.top+"/room", r.Files, nil))
	for _, file := range r.Files {
		r.Command = append(r.Command, "+"+file.Name)
	}
	return strings.Join(r.Command, " ")
}

func (s scene) want(line, want string) {
	s.t.Helper()
	if got := s.resume(line, nil); got != want {
		s.t.Errorf("%s: got %q, want %q", line, got, want)
	}
}

func TestOnlyThePickedSessionComesIn(t *testing.T) {
	const day = "host/.codex/sessions/2030/01/02/rollout-"
	s := newScene(t, map[string]string{
		day + "mine.jsonl":   "\ufeff" + `{"payload": {"id": "mine", "cwd": "@/p"}}` + "\r\n{\n" + `{"payload": {"message": "<tag>"}}` + "\n" + `{"payload": {"message": "fix it"}}`,
		day + "helper.jsonl": `{"payload": {"id": "helper", "cwd": "@/p", "source": {"subagent": "review"}}}`,
		day + "other.jsonl":  `{"payload": {"id": "other", "cwd": "@/p2"}}`,
		day + "flag.jsonl":   `{"payload": {"id": "--flag", "cwd": "@/p"}}`,
		day + "gone.jsonl":   `{"payload": {"id": "gone", "cwd": "@/p/clone"}}`,
	})
	got := s.resume("codex resume", func(choices []Session) (Session, bool) {
		if len(choices) != 1 || choices[0].Title != "fix it" {
			t.Fatalf("the choices are %+v", choices)
		}
		return choices[0], true
	})
	if got != "codex resume mine +.codex/sessions/2030/01/02/rollout-mine.jsonl" {
		t.Errorf("got %q", got)
	}
	s.want("codex resume other", "refused")
	s.want("codex resume gone", "refused")
}

func TestASessionGoesToTheFolderThatTheRoomHasMarked(t *testing.T) {
	s := newScene(t, map[string]string{
		"host/.gemini/tmp/p/.project_root":               "@/elsewhere/p",
		"host/.gemini/tmp/p/chats/session-other.jsonl":   `{"sessionId": "other"}`,
		"host/.gemini/tmp/p-1/.project_root":             "@/p",
		"host/.gemini/tmp/p-1/chats/session-mine.jsonl":  `{"sessionId": "mine"}`,
		"room/.gemini/tmp/p/.project_root":               "@/p",
		"room/.gemini/tmp/p/chats/session-damaged.jsonl": "{",
	})
	s.want("gemini -r other", "refused")
	s.want("gemini -r", "gemini -r mine +.gemini/tmp/p/.project_root +.gemini/tmp/p/chats/session-mine.jsonl")
	s.write("host/.gemini/tmp/p-1/chats/session-damaged.jsonl", `{"sessionId": "damaged"}`)
	s.want("gemini -r damaged", "refused")
}

func TestASessionOfADatabaseIsImportedOnce(t *testing.T) {
	s := newScene(t, map[string]string{"bin/opencode": `#!/bin/sh
		echo "$1" >> @/calls
		[ "$1" = export ] && echo {} || echo '[{"id": "mine", "folder": "@/p", "updated": 1}, {"id": "other", "folder": "@/q", "updated": 2}]'`})
	t.Setenv("PATH", s.top+"/bin")
	s.want("opencode -c", "opencode -c")
	s.write("host/.local/share/opencode/opencode.db", "")
	s.want("opencode run go", "opencode run go")
	if _, err := os.Stat(s.top + "/calls"); err == nil {
		t.Error("the agent has run on the host, with nothing to resume")
	}
	s.want("opencode -s other", "refused")
	s.want("opencode -c", "opencode --session mine +"+importsDir+"/mine.json")
	s.write("room/.local/share/opencode/opencode.db", "")
	s.want("opencode -s mine", "opencode -s mine +"+importsDir+"/mine.json") // the import has failed
	s.write("room/"+importsDir+"/mine.json", "")
	s.want("opencode -s mine", "opencode -s mine")
	s.want("opencode -c", "opencode -c")
}

func TestTheAgentRunsOnACopyOfItsDatabase(t *testing.T) {
	const database = ".local/share/opencode/opencode.db"
	s := newScene(t, map[string]string{
		"host/" + database:          `[{"id": "mine", `,
		"host/" + database + "-wal": `"folder": "@/p"}]`,
		"tmp/file":                  "",
		"bin/opencode": `#!/bin/sh
			cd "${XDG_DATA_HOME:-$HOME/.local/share}/opencode" && cat opencode.db opencode.db-wal && : > written`,
	})
	t.Setenv("PATH", s.top+"/bin:"+os.Getenv("PATH"))
	t.Setenv("HOME", s.top+"/host")
	t.Setenv("XDG_DATA_HOME", s.top+"/host/.local/share")
	t.Setenv("TMPDIR", s.top+"/tmp")
	s.want("opencode -s mine", "opencode -s mine +"+importsDir+"/mine.json")
	for _, pattern := range []string{"/host/.local/share/opencode/written", "/tmp/room-*"} {
		if left, _ := filepath.Glob(s.top + pattern); len(left) > 0 {
			t.Errorf("it has left %s", left)
		}
	}
	t.Setenv("TMPDIR", s.top+"/p")
	s.want("opencode -s mine", "opencode -s mine")
}

func TestAStoreThatARoomCouldWriteStaysOut(t *testing.T) {
	s := newScene(t, map[string]string{
		"p/.claude/projects/p/mine.jsonl":     `{"sessionId": "mine", "cwd": "@/p"}`,
		"p/.local/share/opencode/opencode.db": "",
		"bin/opencode":                        "#!/bin/sh\n" + `echo '[{"id": "mine", "folder": "@/p"}]'`,
	})
	t.Setenv("PATH", s.top+"/bin")
	s.must(os.Symlink("p", s.top+"/host"))
	s.want("claude -r mine", "claude -r mine")
	s.want("opencode -s mine", "opencode -s mine")
}

func TestAPipeOrALinkInTheRoomsHomeMisleadsNothing(t *testing.T) {
	const transcript = ".claude/projects/p/mine.jsonl"
	const content = `{"sessionId": "mine", "cwd": "@/p"}`
	for _, plant := range []func(name string) error{
		func(name string) error { return syscall.Mkfifo(name, 0o600) },
		func(name string) error { return os.Symlink("../../../../host/"+transcript, name) },
	} {
		s := newScene(t, map[string]string{"host/" + transcript: content, "room/.claude/projects/p/file": ""})
		s.must(plant(s.top + "/room/" + transcript))
		s.want("claude -c", "refused")
	}
}
