package config

import (
	"slices"
	"strings"
	"testing"
)

var edits = map[string]string{
	"":                                       "allow = [\"n.com\"]\n",
	"# mine":                                 "# mine\nallow = [\"n.com\"]\n",
	"allow = [] # none":                      `allow = ["n.com"] # none`,
	"'allow' = [ 'a.com', ] # ]":             `'allow' = [ 'a.com', "n.com", ] # ]`,
	"allow = ['https://N.com/']":             "allow = ['https://N.com/']",
	"allow = [\n\t'a.com' # why, [1]\n]\n":   "allow = [\n\t'a.com', # why, [1]\n\t\"n.com\",\n]\n",
	"allow = [ # later\n]":                   "allow = [ # later\n  \"n.com\",\n]",
	"\uFEFFallow = [\r\n 'a.com',\r\n]\r\n":  "\uFEFFallow = [\r\n 'a.com',\r\n \"n.com\",\r\n]\r\n",
	"pids\u00a0= 9 # few\r# end\r":           "pids\u00a0= 9 # few\rallow = [\"n.com\"]\r# end\r",
	"env = ['''A=\nallow = []''']":           "env = ['''A=\nallow = []''']\nallow = [\"n.com\"]\n",
	"# a\n\n# b\n[secrets.s]\nroutes=['a']":  "# a\n\nallow = [\"n.com\"]\n# b\n[secrets.s]\nroutes=['a']",
	"deny = ['n.com', 'a.com', 'N.com']\n":   "deny = ['a.com']\nallow = [\"n.com\"]\n",
	"deny = [\r\n 'n.com',\r\n 'a',\r\n]":    "deny = [\r\n 'a',\r\n]\r\nallow = [\"n.com\"]\r\n",
	"deny = [\n 'n.com', # why\n]\nallow=[]": "deny = [\n # why\n]\nallow=[\"n.com\"]",
	"deny = ['n.com' # a, b\n, 'a']\n":       "deny = [# a, b\n'a']\nallow = [\"n.com\"]\n",
	"\xff\xfe#\x00\n\x00":                    "\xff\xfe#\x00\n\x00" + strings.Join(strings.Split("allow = [\"n.com\"]\n", ""), "\x00") + "\x00",
}

func TestAnEditChangesNothingButItsRule(t *testing.T) {
	for before, want := range edits {
		if got, err := (File{Data: []byte(before), schema: schema}).WithRules("allow", "deny", []string{" https://n.com "}); err != nil || string(got) != want {
			t.Errorf("%q became %q, %v", before, got, err)
		}
	}
}

func TestAnEditThatWouldSpoilTheFileIsRefused(t *testing.T) {
	for before, rule := range map[string]string{"": "a.com\"]\nmount = [\"/", strings.Repeat("#", maxSize-5): "a.com", "#": "a.com/\xff"} {
		if got, err := (File{Data: []byte(before), schema: schema}).WithRules("allow", "deny", []string{rule}); err == nil {
			t.Errorf("%q gave %.80q", rule, got)
		}
	}
}

func FuzzEdit(f *testing.F) {
	for before := range edits {
		f.Add(before)
	}
	others := func(c File) (kept []Entry) {
		for _, s := range c.Entries {
			if s.Line = 0; s.Key != "allow" && s.Key != "deny" || Canonical(s.Value) != "n.com" {
				kept = append(kept, s)
			}
		}
		return kept
	}
	f.Fuzz(func(t *testing.T, content string) {
		before, err := Parse(content, "/", schema)
		if err != nil {
			return
		}
		data, err := before.WithRules("allow", "deny", []string{"n.com"})
		if err != nil && strings.Contains(err.Error(), "encoding") {
			return
		}
		after, errAfter := Parse(string(data), "/", schema)
		added := func(s Entry) bool { return s.Key == "allow" && Canonical(s.Value) == "n.com" }
		if err != nil || errAfter != nil || !slices.Equal(others(before), others(after)) || !slices.ContainsFunc(after.Entries, added) {
			t.Errorf("%q became %q, %v", content, data, err)
		}
	})
}
