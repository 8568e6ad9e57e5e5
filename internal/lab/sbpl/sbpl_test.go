package sbpl

import "testing"

const sample = `(version 1) (deny default) ; a comment
(allow file-read* (subpath (param "P"))) (deny file-read* (subpath "/a/b")) (allow file-read-metadata (literal "/a/b"))`

func TestTheLastRuleOfTheNearestOperationDecides(t *testing.T) {
	p, _, err := Parse([]string{"-D", "P=/a", "-p", sample})
	if err != nil || !p.Allows("file-read-data", "/a/c") || p.Allows("file-read-data", "/a/b") || !p.Allows("file-read-metadata", "/a/b") || p.Allows("file-read-data", "/ab") {
		t.Errorf("%+v, %v", p, err)
	}
	for _, bad := range []string{"(allow file-reed*)", "(allow signal (aim self))", "(allow signal", ")", `(allow file-read* (literal (param "Q")))`} {
		if _, _, err := Parse([]string{"-D", "P=/a", "-p", sample + bad}); err == nil {
			t.Errorf("took %s", bad)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Fuzz(func(t *testing.T, text string) {
		if p, _, err := Parse([]string{"-D", "P=/a", "-p", text + "\n(deny file-read-data)"}); err == nil && p.Allows("file-read-data", "/a") {
			t.Error("the last rule has lost")
		}
	})
}
