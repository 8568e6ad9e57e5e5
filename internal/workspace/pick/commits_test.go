package pick

import (
	"slices"
	"testing"

	"github.com/agent-room/room/internal/workspace/history"
)

func FuzzResolve(f *testing.F) {
	line := []string{"aaaa1", "aaaa2", "bbbb3"}
	h := &history.History{RoomTip: "bbbb3", RoomRefs: map[string]string{"refs/heads/fix": "aaaa2", "refs/heads/old": "cccc0"}}
	for revision, want := range map[string]string{
		"HEAD": "bbbb3", "HEAD~2": "aaaa1", "@^~": "aaaa1", "fix^": "aaaa1", "BBBB": "bbbb3", "bbbb~0": "bbbb3",
		"": "", "aaaa": "", "bbb": "", "old": "", "HEAD~3": "", "HEAD^2": "", "HEAD~x": "", "HEAD~99999999999999999999": "", "fix..HEAD": "",
	} {
		if got := resolve(h, line, revision); got != want {
			f.Errorf("%q names %q, want %q", revision, got, want)
		}
		f.Add(revision)
	}
	f.Fuzz(func(t *testing.T, revision string) {
		if got := resolve(h, line, revision); got != "" && !slices.Contains(line, got) {
			t.Errorf("%q names %q, which is not in the line", revision, got)
		}
	})
}
