package git

import (
	"testing"
)

func FuzzIgnoreRules(f *testing.F) {
	f.Add("/a/**/[!b]*\\ \n!c/", "a/b/c")
	f.Fuzz(func(t *testing.T, file, name string) {
		if !(IgnoreRules{}).With(".", file+"\n*").Match(name, false) {
			t.Error("the last rule did not win")
		}
	})
}
