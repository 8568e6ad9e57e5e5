package git

import (
	"slices"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/workspace/relpath"
)

func FuzzIndexPaths(f *testing.F) {
	for _, version := range "\x02\x04" {
		f.Add([]byte("DIRC\x00\x00\x00" + string(version) + "\xff\xff\xff\xff" + strings.Repeat(strings.Repeat("\x00", 62)+"\x00a\x00", 2)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		IndexEntries(data, 20, func(path, _ []byte) {
			if len(path) > 2*relpath.MaxPath || slices.Contains(path, 0) {
				t.Errorf("yielded %q", path)
			}
		})
	})
}
