//go:build !windows && !aswindows

package console

import (
	"strings"
	"testing"
)

func TestADiffOnATerminalHidesNothing(t *testing.T) {
	const patch = "diff --git a/f b/f\n--- a/f\n@@ -1 +1 @@\n--- old\n+evil\r\x1b[2K\tfine\n"
	for colour, want := range map[bool]string{
		false: "diff --git a/f b/f\n--- a/f\n@@ -1 +1 @@\n--- old\n+evil\\r\\x1b[2K\tfine\n",
		true:  "\x1b[1mdiff --git a/f b/f\x1b[m\n\x1b[1m--- a/f\x1b[m\n\x1b[36m@@ -1 +1 @@\x1b[m\n\x1b[31m--- old\x1b[m\n\x1b[32m+evil\\r\\x1b[2K\tfine\x1b[m\n",
	} {
		var got strings.Builder
		if err := paint(&got, strings.NewReader(patch), colour); err != nil || got.String() != want {
			t.Errorf("got %q (%v), want %q", got.String(), err, want)
		}
	}
}
