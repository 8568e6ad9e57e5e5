package policy

import (
	"reflect"
	"strings"
	"testing"
)

const (
	someRoutes = "routes = [\"POST api.example.com/v1/**\"]\n"
	someKey    = "[[keys]]\nvar = \"KEY\"\n"
)

func TestAMistakeInAPresetIsNamed(t *testing.T) {
	for content, want := range map[string]string{
		"":                                 "names no key",
		someKey:                            "number 1: it goes nowhere",
		someRoutes + "[[keys]]\n":          "add var",
		"routes = \"a.com\"\n" + someKey:   "line 1: the value is of the wrong kind",
		"routes = [“a.com”]\n":             "line 1: ",
		someRoutes + someKey + "pass = []": `line 4: there is no key "pass" here; move it`,
		someRoutes + someKey + "heder = 1": "did you mean header?",

		"routes = [\"http://a.com\"]\n" + someKey:                         "only over HTTPS",
		"routes = [\"{endpoint}/v1\"]\n" + someKey:                        "add endpoint",
		someRoutes + "[[keys]]\nvar = \"$KEY\"":                           "cannot name a variable",
		someRoutes + someKey + `header = "X-Key"`:                         "one {}",
		someRoutes + someKey + `header = "Host: {}"`:                      "cannot carry a secret",
		someRoutes + someKey + `login = { file = "a.json", token = "t" }`: "login: write one like",
		someRoutes + "pass = [\"KEY\"]\n" + someKey:                       "KEY is a key",
		someRoutes + "instructions = [\"~/\"]\n" + someKey:                "instructions: ",
		someRoutes + "instructions = [\"~/../other\"]\n" + someKey:        "instructions: ",
		someRoutes + "allow = [\"@a\"]\n" + someKey:                       "allow: bad rule",
		someRoutes + "install = [\"~\"]\n" + someKey:                      "install: ",
		someRoutes + "install = [\"**/*\"]\n" + someKey:                   "install: ",
		someRoutes + someKey + "[[seeds]]\npath = '../a'\njson = '{}'":    "no path from the home folder",
		someRoutes + someKey + "[[seeds]]\npath = 'a'":                    "either json or toml",
		someRoutes + someKey + "[[seeds]]\npath = 'a'\njson = '{a: 1}'":   "not one object",
		someRoutes + someKey + "[[seeds]]\npath = 'a'\ntoml = 'a = {}{}'": "not TOML",
	} {
		if _, err := ParsePreset("a", content); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%q: got %v, want %q", content, err, want)
		}
	}
}

func TestAPresetReadsTheSameAsPeopleSaveIt(t *testing.T) {
	clean, err := ParsePreset("a", someRoutes+someKey)
	if err != nil {
		t.Fatal(err)
	}
	for _, change := range [][2]string{{"\n", "\r\n"}, {"\n", "\r"}, {" ", "\u00a0"}, {`"`, ` " `}} {
		if got, err := ParsePreset("a", strings.ReplaceAll(someRoutes+someKey, change[0], change[1])); !reflect.DeepEqual(got, clean) {
			t.Errorf("%q: got %+v, %v", change, got, err)
		}
	}
}

func TestUnattendedArgumentsYieldToTheUser(t *testing.T) {
	for command, want := range map[string]string{
		"gemini":                                "gemini --yolo",
		"gemini -p mcp":                         "gemini --yolo -p mcp",
		"gemini -- -y":                          "gemini --yolo -- -y",
		"gemini --approval-mode=plan":           "gemini --approval-mode=plan",
		"gemini mcp list":                       "gemini mcp list",
		"gemini -m a --acp":                     "gemini -m a --acp",
		"gemini --acp=false":                    "gemini --yolo --acp=false",
		"opencode --print-logs acp":             "opencode --print-logs acp",
		"opencode run acp":                      "opencode run --auto acp",
		"claude --permission-prompt-tool=stdio": "claude --permission-prompt-tool=stdio",
		"codex app-server":                      "codex -c approval_policy=on-request -c sandbox_mode=read-only app-server",
		"opencode run go":                       "opencode run --auto go",
		"opencode run --auto go":                "opencode run --auto go",
	} {
		argv := strings.Fields(command)
		p, err := LoadPreset(argv[0])
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(p.Command(argv, p.SpeaksACP(argv)), " "); got != want {
			t.Errorf("%s became %s", command, got)
		}
	}
}

func TestBlanksStayText(t *testing.T) {
	got := Blanks{Project: "/a\"\n{account}\x7f", Account: "b"}.Fill("{project} {account}")
	if want := `"/a\"\n{account}\u007f" "b"`; got != want {
		t.Errorf("got %s", got)
	}
}
