package git

import (
	"testing"
)

func FuzzParseRaw(f *testing.F) {
	f.Add("\n:000000 100644 0 1 A\x00: a b c d e\x00")
	f.Fuzz(func(t *testing.T, out string) {
		const first = ":100644 000000 1 0 D\x00"
		if got := ParseRaw(first + ": a b c d\x00" + out); got[0] != (TreeChange{Path: ": a b c d", Old: "100644 1", New: ""}) {
			t.Errorf("got %q", got)
		}
	})
}
