package dotfile

import (
	"fmt"
	"strings"
	"testing"
)

func parse(t *testing.T, content string) Table {
	t.Helper()
	table, err := JSON.Parse(content)
	if err != nil {
		t.Fatal(err)
	}
	return table
}

func compact(t Table) string { return string(appendJSON(nil, t)) }

func TestScreen(t *testing.T) {
	screen := Screen{
		Take:    Patterns{"model", "deny", "notify", "rules", "env.*_MS", "hooks.*.command"},
		Whole:   Patterns{"notify"},
		Granted: Patterns{"mine", "env.EDITOR", "dotted.a.b"},
		Skip:    Patterns{"servers", "mine.key"},
	}
	for _, c := range []struct{ name, settings, passed, held string }{
		{"what has no text passes", `{"a":true,"b":{"c":[1,null]}}`, `{"a":true,"b":{"c":[1,null]}}`, "[]"},
		{"unknown text stays out, with its table", `{"model":"m","a":"x","b":{"on":true,"c":"x"}}`, `{"model":"m"}`, "[a b]"},
		{"a table is taken in part", `{"env":{"WAIT_MS":"5","URL":"x","EDITOR":"vi"}}`, `{"env":{"WAIT_MS":"5","EDITOR":"vi"}}`, "[env.URL]"},
		{"a list loses only the item with a key", `{"deny":["rm","curl -H 'Authorization: Bearer abcd1234efgh'"]}`, `{"deny":["rm"]}`, "[deny]"},
		{"an item goes whole", `{"hooks":{"A":[{"command":"x","env":{"B":"y"}},{"command":"z"}]}}`, `{"hooks":{"A":[{"command":"z"}]}}`, "[hooks.A]"},
		{"a command loses no word", `{"notify":["say","--token","abcd1234efgh"]}`, `{}`, "[notify]"},
		{"a name with a key is not shown", `{"rules":{"rm *":"deny","x --token=abcd1234efgh":false}}`, `{"rules":{"rm *":"deny"}}`, "[rules]"},
		{"a grant lifts both checks, but no skip", `{"mine":{"a":"token=abcd1234efgh","key":"x"},"servers":{"on":true}}`, `{"mine":{"a":"token=abcd1234efgh"}}`, "[]"},
		{"a name may have dots", `{"dotted":{"a.b":"x","a":"y"}}`, `{"dotted":{"a.b":"x"}}`, "[dotted.a]"},
	} {
		passed, held := screen.Apply(parse(t, c.settings))
		if compact(passed) != c.passed || fmt.Sprint(held) != c.held {
			t.Errorf("%s: got %s, %v", c.name, compact(passed), held)
		}
	}
}

func TestHasCredential(t *testing.T) {
	for text, want := range map[string]bool{
		"sk-ant-api03-madeUpMadeUpMadeUp":                               true,
		"curl -d x https://hooks.slack.com/services/T0/B0/xy":           true,
		"postgres://me:madeup@db/x":                                     true,
		`{"GITHUB_TOKEN": "made1up2made3"}`:                             true,
		"export API_KEY='made1up2made3'":                                true,
		"curl -H \"Authorization: Bearer $TOKEN\"":                      false,
		"https://me:${PASSWORD}@db":                                     false,
		"curl -su me:madeup https://example.com":                        true,
		"curl -u \"me:$PASSWORD\" https://example.com":                  false,
		"docker run -u 1000:1000 x":                                     false,
		"PGPASSWORD=madeup psql":                                        true,
		`password = "made up!"`:                                         true,
		"PASSWORD=$(pass show db)":                                      false,
		"connect(password=password)":                                    false,
		"SMTP_PASS=made1up2made3":                                       true,
		`{"auth": "bWFkZTp1cA1made=="}`:                                 true,
		"curl -H 'Authorization: made1up2made3'":                        true,
		"curl 'https://example.com/x?key=made1up2made3'":                true,
		"https://made1up2made3made4up5made6@example.com/x":              true,
		"ssh://git@example.com/x":                                       false,
		"curl https://example.com/0a0a0a0a-1111-2222-3333-444444444444": true,
		`{"hash-password": "^1.2.1"}`:                                   false,
		"token = base64decode(text)":                                    false,
		"MAX_TOKEN=100000000":                                           false,
		"Read(./secrets/**)":                                            false,
		"x --token-file ~/.config/x1/token":                             false,
		"task-2024-summary-of-things":                                   false,
	} {
		if HasCredential(text) != want {
			t.Errorf("%q: want %v", text, want)
		}
	}
}

func TestUpdate(t *testing.T) {
	for _, c := range []struct{ name, file, before, given, want string }{
		{"what the program stored stays", `{"a":{"x":1},"b":2}`, `{}`, `{"a":{"y":1}}`, `{"a":{"x":1,"y":1},"b":2}`},
		{"what is no longer given goes", `{"a":{"x":1,"y":1},"b":{"z":[2]},"c":3}`, `{"a":{"y":1},"b":{"z":[1]}}`, `{}`, `{"a":{"x":1},"c":3}`},
		{"a list is replaced", `{"deny":["a","b"]}`, `{"deny":["a","b"]}`, `{"deny":["b"]}`, `{"deny":["b"]}`},
		{"the given order holds", `{"rm":"deny","own":1,"*":"allow"}`, `{}`, `{"*":"allow","rm":"deny"}`, `{"*":"allow","own":1,"rm":"deny"}`},
		{"a value changes its kind", `{"a":"x","b":{"c":1}}`, `{"a":"x","b":{"c":1}}`, `{"a":{"c":1},"b":"x"}`, `{"a":{"c":1},"b":"x"}`},
	} {
		if got := compact(Update(parse(t, c.file), parse(t, c.given), parse(t, c.before).Leaves())); got != c.want {
			t.Errorf("%s: got %s", c.name, got)
		}
	}
}

func TestJoinAddsUpOnlyTheListsThatAreNamed(t *testing.T) {
	base, over := parse(t, `{"t":{"deny":["a","b"],"only":["a"],"on":true}}`), parse(t, `{"t":{"deny":["b","c"],"only":["b"],"on":false}}`)
	joined, replaced := Join(base, over, Patterns{"t.deny"})
	if compact(joined) != `{"t":{"deny":["a","b","c"],"only":["b"],"on":false}}` || fmt.Sprint(replaced) != "[t.only t.on]" {
		t.Errorf("got %s, %v", compact(joined), replaced)
	}
}

func TestDeepFilesAreRefused(t *testing.T) {
	for _, depth := range []int{100, 10 << 20} {
		if _, err := JSON.Parse(`{"a":` + strings.Repeat("[", depth) + strings.Repeat("]", depth) + "}"); err == nil {
			t.Errorf("%d levels were read", depth)
		}
	}
}

func FuzzWhatIsReadIsWrittenTheSame(f *testing.F) {
	f.Add(`{"b": [1.50, null, "\u0000"], /* note */ "a": {"": 12345678901234567890},}`)
	f.Add("a = 1.0\nb = 2026-01-01T00:00:00Z\nc = inf\n[[d]]\n'e.f' = 0x10")
	f.Fuzz(func(t *testing.T, content string) {
		for _, format := range []Format{JSON, TOML} {
			table, err := format.Parse(content)
			if err != nil {
				continue
			}
			data, err := format.Encode(table)
			again, errAgain := format.Parse(string(data))
			if err != nil || errAgain != nil || !Equal(table, again) {
				t.Errorf("%s: wrote %q: %v, %v", format, data, err, errAgain)
			}
			if updated := Update(table, table, table.Leaves()); !Equal(updated, table) {
				t.Errorf("%s: an update with itself gives %v", format, updated)
			}
		}
	})
}
