package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"
)

// schema has a key of each kind.
var schema = Schema{
	{"allow", Texts}, {"deny", Texts}, {"private_networks", Texts}, {"hide", SparseTexts}, {"env", Assignments},
	{"publish", Ports}, {"host_ports", Ports}, {"memory", Number}, {"pids", Number}, {"ask", Switch}, {"workspace", Text},
	{SecretsKey, SecretTables},
}

const sample = `allow = ["GET docs.example.com/**"]
private_networks = ["10.1.2.3/8"]

[secrets.billing]
from = "file:~/key"
header = "x-api-key: {}"
routes = ["GET api.example.com/v1/**"]
ttl = "1h 30m"
max_requests = 500

[secrets.forge]
git = { repo = "https://git.example.com/team/app.git", push = ["refs/heads/agent/**"] }
`

func load(t *testing.T, content string) (File, error) {
	t.Helper()
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	if err := errors.Join(os.MkdirAll(filepath.Dir(Path("")), 0o755), os.WriteFile(Path(""), []byte(content), 0o644)); err != nil {
		t.Fatal(err)
	}
	return LoadUser("/home/me", schema)
}

func TestAFileMeansTheSameHoweverItIsSaved(t *testing.T) {
	want, err := load(t, sample)
	billing, forge := want.Secrets["billing"], want.Secrets["forge"]
	if got := fmt.Sprint(want.Entries, billing.From, billing.Key, billing.TTL, billing.MaxRequests, forge.From, forge.Destinations()); err != nil ||
		got != "[{allow GET docs.example.com/** 1} {private_networks 10.1.2.3/8 2} {secrets billing 4} {secrets forge 11}] file:/home/me/key { X-Api-Key   } 1h30m0s 500 keyring:forge [git git.example.com/team/app]" {
		t.Fatalf("got %s, %v", got, err)
	}
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(sample)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for _, saved := range []string{
		"\uFEFF" + sample, string(wide), strings.ReplaceAll(sample, "\n", "\r\n"), strings.ReplaceAll(sample, "\n", "\r"),
		strings.NewReplacer(`= "`, `= " `, `["`, `[" `, `"]`, ` "]`).Replace(sample),
	} {
		if got, err := load(t, saved); err != nil || !reflect.DeepEqual(got.Entries, want.Entries) || !reflect.DeepEqual(got.Secrets, want.Secrets) {
			t.Errorf("%.40q: got %+v, %v", saved, got, err)
		}
	}
}

func TestSpacesAreDroppedUnlessAValueKeepsThem(t *testing.T) {
	f, err := load(t, "hide = [' ', ' a ']\nenv = [' A ', ' B=b ']\npids = 1_000\nallow = ['']")
	want := []Entry{{"hide", "a", 1}, {"env", "A", 2}, {"env", "B=b ", 2}, {"pids", "1000", 3}, {"allow", "", 4}}
	if err != nil || !reflect.DeepEqual(f.Entries, want) {
		t.Errorf("got %#v, %v", f.Entries, err)
	}
}

func TestMistakesAreNamedAndNoValueIsQuoted(t *testing.T) {
	const secret, routed = "[secrets.s]\n", "[secrets.s]\nroutes = ['a.com']\n"
	for content, want := range map[string]string{
		"alow = []":                                             `line 1: there is no key "alow" here; did you mean allow?`,
		routed + "max_request = 1":                              `line 3: there is no key "max_request" here; did you mean max_requests?`,
		routed + "deny = ['a.com']":                             "move it above the first [table]",
		routed + "value = 'made-up'":                            "the keys are aws, env, from,",
		secret + "git = {repo = 'a.com/b', psh = []}":           "did you mean push?",
		secret + "git = {repo = 'a.com/b', force=true}":         "line 2: force must be a list",
		"allow = 'a.com'":                                       "line 1: allow must be a list",
		routed + "max_requests = '5'":                           "line 3: max_requests must be a whole number",
		routed + "ttl = 60":                                     "line 3: ttl must be text",
		"allow = [“a.com”]":                                     "line 1: ",
		routed + "from = made-up":                               "line 3: ",
		"deny = []\ndeny = []":                                  "line 2: key deny is already defined; keep one",
		"host-port = [1]":                                       "did you mean host_ports?",
		"stack = 'daily'":                                       "only the flag --stack",
		"publish = 3000":                                        "publish must be a list of ports",
		"memory = true":                                         "memory must be a number, or text",
		"ask = 'yes'":                                           "ask must be true or false",
		"[env]":                                                 "line 1: a table stands where there must be a list",
		"deny = []\nDeny = []":                                  "did you mean deny?",
		routed + "aws = {services = ['s3', 'sts']}":             "give S3 a secret of its own",
		secret + "routes = ['a.com/v1?key=made-up']":            "do not match a query",
		secret + "git = {repo = 'https://made-up@a.com/b'}":     "takes no user name or password",
		"[secrets.'a b']":                                       "bad secret name",
		secret:                                                  "it goes nowhere",
		secret + "routes = ['http://a.com']":                    "only over HTTPS",
		routed + "from = 'made-up'":                             "a value itself does not belong here",
		routed + "from = ''":                                    "from: write env:VAR",
		routed + "header = 'X-Key: made-up'":                    "one {} where the value goes",
		routed + `header = "X-Key: {}\nX-More: 1"`:              "one {} where the value goes",
		routed + "header = 'host: {}'":                          "Host cannot carry a secret",
		routed + "env = '$KEY'":                                 "with no $",
		routed + "ttl = '0'":                                    "no length of time",
		routed + "ttl = '2 days'":                               "no length of time",
		routed + "max_requests = 0":                             "write 1 or more",
		routed + "aws = {services = []}":                        "name the services",
		routed + "oauth = {token_url = 'http://a.com/t'}":       "not one HTTPS address",
		secret + "git = {repo = 'a.com/*'}":                     "not one HTTPS address",
		secret + "git = {repo = 'https://me:made-up@a.com/b'}":  "takes no user name or password",
		secret + "git = {repo = 'me:made-up@a.com/b'}":          "takes no user name or password",
		secret + "git = {repo = 'a.com/b', push = ['agent/*']}": `write "refs/heads/agent/*"`,
		strings.Repeat("# long\n", maxSize):                     "over 256 KiB",
	} {
		if _, err := load(t, content); !strings.Contains(fmt.Sprint(err), want) || strings.Contains(fmt.Sprint(err), "made-up") {
			t.Errorf("%.100q: got %v", content, err)
		}
	}
}

func TestALinkToNoFileIsNotTakenForNoConfiguration(t *testing.T) {
	if _, err := load(t, ""); err != nil || os.Remove(Path("")) != nil {
		t.Fatal(err)
	}
	if _, err := LoadUser("/", schema); err != nil {
		t.Errorf("with no file: %v", err)
	}
	_ = os.Symlink("moved", Path(""))
	if _, err := LoadUser("/", schema); err == nil {
		t.Error("a dangling link passed")
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Add(`secrets.a = {routes = ["a.com"], oauth = {token_url = "a.com/t"}}` + "\n" + `secrets.b = {routes = ["a.com"], aws = {services = ["s3"]}}`)
	f.Fuzz(func(t *testing.T, content string) {
		c, _ := Parse(content, "/", schema)
		for name, s := range c.Secrets {
			if s.Header == "" || len(s.Destinations()) == 0 || s.From.String() == "" || strings.ContainsAny(s.Header+s.Prefix+s.Suffix, "\r\n") {
				t.Errorf("%s is %+v", name, s)
			}
		}
	})
}
