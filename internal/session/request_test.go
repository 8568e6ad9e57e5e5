package session

import (
	"slices"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/policy"
)

func sessionsOf(t testing.TB, agent string) policy.Sessions {
	t.Helper()
	preset, err := policy.LoadPreset(agent)
	if err != nil {
		t.Fatal(err)
	}
	return preset.Sessions
}

func TestWhatACommandAsksToResume(t *testing.T) {
	for line, want := range map[string]string{
		"claude -p resume":                    "",
		"claude -- --continue":                "",
		"claude -r abc -p go":                 "one of abc",
		"claude --resume=abc":                 "one of abc",
		"claude -c --resume abc":              "one of abc",
		"claude -p go -c -- x":                "latest: claude -p go --resume ID -- x",
		"claude --resume --model m":           "picked: claude --resume ID --model m",
		"claude --resume=":                    "picked: claude --resume ID",
		"codex exec --last":                   "",
		"codex -c a=b resume":                 "picked: codex -c a=b resume ID",
		"codex exec resume -m gpt abc go":     "one of gpt abc go",
		"codex exec resume go --last":         "latest: codex exec resume ID go",
		"codex fork --last":                   "latest: codex fork ID",
		"gemini latest":                       "",
		"gemini -r -p go":                     "latest: gemini -r ID -p go",
		"gemini --resume latest -p go":        "latest: gemini --resume ID -p go",
		"opencode run --continue --fork go":   "latest: opencode run --session ID --fork go",
		"opencode run -s ses_1 go --continue": "one of ses_1",
	} {
		command := strings.Fields(line)
		var got string
		switch q, resumes := parse(sessionsOf(t, command[0]), command); {
		case !resumes:
		case len(q.words) > 0:
			got = "one of " + strings.Join(q.words, " ")
		case q.latest:
			got = "latest: " + strings.Join(q.naming("ID"), " ")
		default:
			got = "picked: " + strings.Join(q.naming("ID"), " ")
		}
		if got != want || strings.Join(command, " ") != line {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("-c --resume= latest resume --last -- -s")
	var specs []policy.Sessions
	for _, agent := range policy.PresetNames() {
		specs = append(specs, sessionsOf(f, agent))
	}
	f.Fuzz(func(t *testing.T, line string) {
		command := append([]string{"agent"}, strings.Fields(line)...)
		for _, spec := range specs {
			q, resumes := parse(spec, command)
			if named := q.naming("\n"); resumes && (named[0] != "agent" || !slices.Contains(spec.Resume, named[slices.Index(named, "\n")-1])) {
				t.Errorf("%q became %q", command, named)
			}
		}
	})
}

func FuzzRecord(f *testing.F) {
	f.Add(`{"a": [{"b": "text"}]}`, "x | a.0.b")
	f.Fuzz(func(t *testing.T, line, names string) {
		if value := record(line).field(names); !strings.Contains(line, string(value)) {
			t.Errorf("%q has no %q", line, value)
		}
	})
}
