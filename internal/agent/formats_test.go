package agent

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestSettingsAreReadAsPeopleSaveThem(t *testing.T) {
	url := table{"URL": "https://gw"}
	for _, c := range []struct {
		name, content string
		want          table
	}{
		{"a.json", "\ufeff{\r\n// note\r\n\"URL\": \"https://gw\", /* more */\r\n} // end", url},
		{"a.json", "\xff\xfe{\x00}\x00", table{}},
		{"a.json", `{"URL": "old", "URL": "https://gw"}`, url},
		{"a.json", "", table{}},
		{"a.jsonc", "// nothing yet", table{}},
		{"a.toml", "\ufeff# note\r\nURL = 'https://gw'\r\n", url},
		{".env", "\ufeffURL=https://gw\r\n", url},
		{".env", "#URL=old\n  export URL = 'https://gw' # note\nnonsense", url},
		{".env", "URL=old\rURL: `https://gw`", url},
		{".env", "A=\nB=\"one\nURL=two\"", table{"A": "", "B": "one\nURL=two"}},
		{"a.json", `{"key": made-up}`, nil},
		{"a.json", `["made-up"]`, nil},
		{"a.toml", "key = made-up", nil},
		{"a.toml", strings.Repeat("#", maxSettings+1), nil},
	} {
		path := filepath.Join(t.TempDir(), c.name)
		if err := os.WriteFile(path, []byte(c.content), 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := readSettings(path, true)
		if !cmp.Equal(got, c.want) || (err != nil) != (c.want == nil) || err != nil && strings.Contains(err.Error(), "made") {
			t.Errorf("%s %.60q: got %v, %v", c.name, c.content, got, err)
		}
	}
}

func FuzzDotenvFindsTheLastAssignment(f *testing.F) {
	f.Add("A=1\nexport URL='old' # note\nB:")
	f.Fuzz(func(t *testing.T, before string) {
		if got, _ := parseDotenv(before + "\n#\nURL=https://gw\n"); got["URL"] != "https://gw" {
			t.Errorf("got %v", got)
		}
	})
}
